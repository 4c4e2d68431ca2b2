"""OpenCL, through pyopencl."""

from polykern.runtime.vendors.opencl.backend import OpenclBackend

BACKEND = OpenclBackend()
