"""SYCL."""
