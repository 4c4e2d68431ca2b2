"""classify(readings: int32[:], fallback: int, grades: int8[:], values: int32[:]),
normalised by polykern from control_flow.py.
"""

import polykern as pk
from numpy import int32, int8

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def classify(
    readings: ConstPointer[int32], fallback: int32, grades: Pointer[int8], values: Pointer[int32]
) -> None:
    """Grade sensor readings, and replace those that are zero."""
    i: int32 = pk.global_id(0)
    reading: int32 = readings[i]
    grade: int32
    if reading < -50:
        grade = 0
    elif -50 <= reading and reading < 0 and 0 != reading & 1:
        grade = 1
    elif reading == 0:
        grade = 2
    else:
        grade = 3 if reading < 50 else 4
    if grade != 2:
        grades[i] = int8(grade)
    # `and` and `or` give one of their operands, not a bool.
    values[i] = reading if reading != 0 else fallback if i != 0 else i
