"""Functions that are applied at each index: ufuncs, `pk.map` and `@pk.fuse`."""
