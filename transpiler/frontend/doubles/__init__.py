"""Python's floats that are fixed for a launch are doubles, which the host computes.

The front end holds each Python float in the default float. That suits one that varies, such as
`i * dt`, but `now - start` may need all of a double's bits, on a device that has no doubles too.
So the last step of lowering runs the IR symbolically. Where Python's numbers meet only one another
it builds a formula (`transpiler.formulas`), and the kernel takes that as a parameter, rounded once.

Three marks tell Python's floats from typed ones of the same width: `Binding.weak`, `Literal.exact`,
and the `Cast` to its own type that `numbers.typed` puts around an explicit conversion.

`fixed` says what each operation makes of fixed values, and `lifting` follows them through
statements and helpers, and through the rounds of the `loops` that compute nothing else.
`comparisons` turns `i < limit` into a comparison of integers.
`decompositions` leaves `np.linalg` of fixed matrices to NumPy. `shared_shapes` takes the shape of a
shared array to the host in the same way.
"""
