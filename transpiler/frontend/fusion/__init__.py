"""Compiling a function of whole arrays as a function of their elements, for `@pk.fuse`.

`survey` follows the arrays through the function's syntax, refuses what has no meaning element by
element, and writes a `Plan`. The host runs one `Stage` for each of the plan's reductions, and one
for its results. `stages` compiles each from the statements that it needs. `rehearsal` follows
one call's own path, where the shape of a result depends on it.

`typing_rules` gives that code NumPy's types where a kernel's differ.

Only `plans` and `bools` are light to import.
"""
