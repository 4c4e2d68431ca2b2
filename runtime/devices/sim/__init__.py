"""The `sim` device: an interpreter that checks each thing that a kernel does.

It runs the front end's IR, before the passes and the targets, so it is an oracle for both. Many
work-items take each step together, as the elements of NumPy arrays.
"""
