"""NumPy's arrays as values: small ones in variables, and expressions of any array.

`forms` says how a `Small` is held, and `places` how it is written. `operands` is the protocol that
small arrays, views of memory and lazy expressions share, and the rest is written once over it.
`functions` finds the rule for one of NumPy's functions or methods. Only `forms` and `places` load
before a kernel uses an array as a value.
"""
