"""`@pk.autotune`: the fastest of several ways to launch a kernel, found by timing them."""
