"""The kernels of `with_polykern.py`, as three other people might write them."""
