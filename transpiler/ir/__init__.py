"""The intermediate representation, and the toolkit that every pass and target shares.

`nodes` gathers its `expressions`, `statements` and `functions`, which with `types`, `operations`
and `effects` define it. `traversal` walks it, `builder` and `vectors` make nodes, `folding`
simplifies their constants, and `rebuilding` changes a kernel. `verify` checks its rules.
"""
