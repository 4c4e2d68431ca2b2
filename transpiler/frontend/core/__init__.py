"""Values, scopes, statements, expressions and calls: the evaluator itself.

`statements`, `expressions` and `calls` walk the syntax. They give `values`, and emit IR into a
`frame`. Arithmetic ends in `primitives`, with the types that `numbers` promotes to.
"""
