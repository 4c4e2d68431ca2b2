"""The kernels of `with_polykern.py`, as four other people might write them."""
