"""Compiling for Intel's GPUs without one. They run kernels as `sycl` or `opencl` devices."""
