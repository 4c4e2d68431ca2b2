"""claim_cells(cells: int32[:], taken: uint32[:], prices: float32[:], claims: uint32[:]),
normalised by polykern from atomics.py.
"""

import polykern as pk
from numpy import float32, int32, uint32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def from_end(index: int32, length: int32) -> int32:
    """A negative index counts from the end."""
    return index + length if index < 0 else index


@pk.kernel
def claim_cells(
    cells: ConstPointer[int32],
    taken: Pointer[uint32],
    taken_shape0: int32,
    prices: Pointer[float32],
    prices_shape0: int32,
    claims: Pointer[uint32],
) -> None:
    """The first work-item to reach a cell counts it, and halves a price of exactly 8."""
    cell: int32 = cells[pk.global_id(0)]
    old: uint32 = pk.atomic_exchange(taken, from_end(cell, taken_shape0), 1)
    if old == 0:
        pk.atomic_add(claims, 0, 1)
        old_2: float32 = pk.atomic_cas(prices, from_end(cell, prices_shape0), 8.0, 4.0)
        if old_2 < 0.0:
            pk.atomic_exchange(
                prices, from_end(cell, prices_shape0), 0.5
            )  # a negative price is reset
