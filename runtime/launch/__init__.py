"""From a call of a kernel to the driver.

`call.py` checks a call's arguments and range, `preparing.py` makes an immutable `Launch` of it, and
`queuing.py` adds the grid and the transfers that a GPU needs. `warm.py` repeats a launch without
preparing it again.
"""
