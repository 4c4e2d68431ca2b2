"""What the five GPU targets share.

Start at `writer`, whose `GpuWriter` each of them extends.
"""
