"""SYCL, through Intel's DPC++."""

from polykern.runtime.vendors.sycl.backend import SyclBackend

BACKEND = SyclBackend()
