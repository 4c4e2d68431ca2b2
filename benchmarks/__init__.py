"""polykern beside NumPy and numba, on the CPU: `python -m benchmarks`."""
