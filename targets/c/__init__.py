"""The printer that every language of the C family shares. A `Dialect` holds what differs.

`statements` writes a file and its functions, and calls `expressions` for the rest.
"""
