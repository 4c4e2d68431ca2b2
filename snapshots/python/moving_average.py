"""moving_average(signals: float32[:, :], width: int, out: float32[:, :]),
normalised by polykern from arrays.py.

Assumes width < 2**30.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def moving_average(
    signals: ConstPointer[float32],
    signals_shape1: int32,
    width: int32,
    out: Pointer[float32],
    out_shape1: int32,
) -> None:
    """Average each sample with those after it, relative to its signal's last sample."""
    channel: int32 = pk.global_id(0)
    t: int32 = pk.global_id(1)
    signal: ConstPointer[float32] = signals[channel * signals_shape1 :]
    signals_start: int32 = min(t, signals_shape1)
    signals_stop: int32 = (
        max(signals_shape1 + (t + width), 0) if t + width < 0 else min(t + width, signals_shape1)
    )
    window: ConstPointer[float32] = signals[
        channel * signals_shape1 + signals_start :
    ]  # shorter near the end, as in NumPy
    window_shape0: int32 = max(signals_stop - signals_start, 0)
    total: float32 = 0.0
    for sample_index in range(window_shape0):
        sample: float32 = window[sample_index]
        total += sample
    out[channel * out_shape1 + t] = total / float32(window_shape0) - signal[signals_shape1 - 1]
