"""first_peak(signals: float32[:, :], threshold: float, peaks: int32[:]),
normalised by polykern from control_flow.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def first_peak(
    signals: ConstPointer[float32], signals_shape1: int32, threshold: float32, peaks: Pointer[int32]
) -> None:
    """The first sample above both the threshold and the next sample, or else the last one."""
    i: int32 = pk.global_id(0)
    length: int32 = signals_shape1
    t: int32 = -1
    for t_index in range(length):
        t = t_index
        if not signals[i * signals_shape1 + t] > threshold:
            continue
        # The second test would read past the row if the first did not cut it short.
        if (
            t == length - 1
            or signals[i * signals_shape1 + t] > signals[i * signals_shape1 + (t + 1)]
        ):
            break
    peaks[i] = t  # the loop's variable keeps its last value
