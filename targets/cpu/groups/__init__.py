"""Running a group on one thread: its body is split at barriers into loops over work-items.

`regions` makes those loops, and `fission` cuts the code that lies around a barrier. A variable that
lives across a cut is computed again if it can be (`settle`), or else kept in an array (`keep`).
"""
