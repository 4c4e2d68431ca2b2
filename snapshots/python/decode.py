"""decode(packets: int32[:, :], out: int32[:]), normalised by polykern from functions.py."""

import polykern as pk
from numpy import int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = PrivatePointer = pk.Array1D


def from_end(index: int32, length: int32) -> int32:
    """A negative index counts from the end."""
    return index + length if index < 0 else index


def take(queue: ConstPointer[int32], queue_shape0: int32, cursor: PrivatePointer[int32]) -> int32:
    """Pop the next value. The order of calls matters, and C leaves it open."""
    cursor[0] += 1
    return queue[from_end(cursor[0] - 1, queue_shape0)]


@pk.kernel
def decode(packets: ConstPointer[int32], packets_shape1: int32, out: Pointer[int32]) -> None:
    i: int32 = pk.global_id(0)
    cursor = pk.private(1, int32)
    cursor[0] = 0
    packet: ConstPointer[int32] = packets[i * packets_shape1 :]
    take_result: int32 = take(packet, packets_shape1, cursor)
    take_result_2: int32 = take(packet, packets_shape1, cursor)
    value: int32 = take_result - 10 * take_result_2 + cursor[0]
    condition: bool = value > 0
    if condition:
        take_result_3: int32 = take(packet, packets_shape1, cursor)
        condition = take_result_3 > 4
    if condition:
        value = -value
    take_result_3: int32 = take(packet, packets_shape1, cursor)
    out[i] = 100 * value + take_result_3
