"""Python source to typed, normalised IR. Private, and knows no vendor.

`pipeline.transpile` is the way in. This file imports nothing, so that a launch served from
the cache can use `errors`, `types`, `language` and `specialisation` without loading libcst.
"""
