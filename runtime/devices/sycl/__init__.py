"""SYCL, through Intel's DPC++."""
