"""Facts about the IR. Nothing here changes it.

`flow` is the base of `liveness` and `ranges`. `uniformity` decides where a barrier may stand.
"""
