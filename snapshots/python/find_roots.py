"""find_roots(parents: int32[:, :], roots: int32[:, :]),
normalised by polykern from cooperative.py.
"""

import polykern as pk
from numpy import int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def from_end(index: int32, length: int32) -> int32:
    """A negative index counts from the end."""
    return index + length if index < 0 else index


@pk.kernel(group_size=(40,))
def find_roots(
    parents: ConstPointer[int32], parents_shape1: int32, roots: Pointer[int32], roots_shape1: int32
) -> None:
    """Jump along each group's forest until no work-item has moved."""
    links = pk.shared(40, int32)
    moved = pk.shared(1, int32)
    forest: int32 = pk.group_id(0)
    node: int32 = pk.local_id(0)
    links[node] = parents[forest * parents_shape1 + node]
    while True:
        if node == 0:
            moved[0] = 0
        pk.barrier()
        parent: int32 = links[node]
        grandparent: int32 = links[from_end(parent, 40)]
        pk.barrier()
        if grandparent != parent:
            links[node] = grandparent
            pk.atomic_or(moved, 0, 1)
        pk.barrier()
        if moved[0] == 0:  # one load at one index: the same for the whole group
            break
        pk.barrier()
    roots[forest * roots_shape1 + node] = links[node]
