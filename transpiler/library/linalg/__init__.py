"""`np.linalg` of small matrices, in the kernel language. It is also plain Python.

Every index is a constant once the loops are unrolled, so a small matrix stays in registers. Each
function takes arrays of one float type, and leaves them unchanged.
"""
