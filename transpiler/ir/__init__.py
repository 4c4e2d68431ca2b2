"""The intermediate representation, and the toolkit that every pass and target shares.

`nodes`, `types`, `operations` and `effects` define it. `traversal` walks it, `builder` makes nodes,
`folding` simplifies their constants, and `rebuilding` changes a kernel. `verify` checks its rules.
"""
