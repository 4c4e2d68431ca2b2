"""A rule for each function that the compiler knows, from `abs` to `pk.group_scan`.

A rule takes the call's values and gives its result. `rule_table` finds it by the Python object that
the user called, so an alias or another import of that object works too. `intrinsics` has simple
rules to copy.
"""
