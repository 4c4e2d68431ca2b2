"""Branches and loops, for statements and for the expressions that need them.

`flow` follows variables along paths that part and meet, and `loops` makes loops of what a `for`
iterates over. Neither walks syntax: they are handed functions that lower each body. `generators`,
`folds` and `matching` are built on them.
"""
