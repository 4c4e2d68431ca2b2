"""Tuning, profiling and looking at kernels."""
