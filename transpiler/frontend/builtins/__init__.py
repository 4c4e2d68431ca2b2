"""A rule for each function that the compiler knows, from `abs` to `pk.group_scan`."""
