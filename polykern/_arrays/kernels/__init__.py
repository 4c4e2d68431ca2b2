"""The library's kernels, in the public language. Each is typed by polykern, from its arguments."""
