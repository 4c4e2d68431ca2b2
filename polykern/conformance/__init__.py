"""Kernels with NumPy references, which every target must emit and every device must match."""
