"""hash_insert(keys: int32[:], slots: int32[:]), normalised by polykern from atomics.py."""

import numpy as np
import polykern as pk
from numpy import int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

EMPTY: int32 = -1


def floor_mod(a: int32, b: int32) -> int32:
    """Python's a % b, which has the sign of b."""
    rest: int32 = np.fmod(a, b)
    return rest + b if rest != 0 and (rest < 0) != (b < 0) else rest


@pk.kernel
def hash_insert(keys: ConstPointer[int32], slots: Pointer[int32], slots_shape0: int32) -> None:
    """Insert into a set with open addressing."""
    key: int32 = keys[pk.global_id(0)]
    slot: int32 = floor_mod(key * 31, slots_shape0)
    while True:
        previous: int32 = pk.atomic_cas(slots, slot, EMPTY, key)
        if previous == EMPTY or previous == key:
            return
        slot = (slot + 1) % slots_shape0
