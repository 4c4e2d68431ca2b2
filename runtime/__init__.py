"""Specialises a kernel for its arguments, and caches, compiles and launches it. Private.

Start at `kernel.py`. A call goes to `launch/`, which gets its program from `compile/`, its arrays
from `memory/` and its driver from `devices/`. `graphs/` and `tools/` are built on those.
"""
