"""Syntax to typed IR, by partial evaluation.

Evaluating an expression gives a `values.Value`: what is known while compiling (functions, dtypes,
constants, the structure of tuples and views), with IR expressions for the rest. A function's body
is lowered again until the types of its variables settle. `kernel.lower_kernel` is the way in.
"""
