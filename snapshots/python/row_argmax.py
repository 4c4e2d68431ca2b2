"""row_argmax(scores: float32[:, :], labels: int64[:], best_scores: float32[:]),
normalised by polykern from control_flow.py.
"""

import math
import polykern as pk
from numpy import float32, int32, int64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def row_argmax(
    scores: ConstPointer[float32],
    scores_shape1: int32,
    labels: Pointer[int64],
    best_scores: Pointer[float32],
) -> None:
    i: int32 = pk.global_id(0)
    label: int32 = 0
    best: float32 = -math.inf
    scores_view: ConstPointer[float32] = scores[i * scores_shape1 :]
    for j in range(scores_shape1):
        score: float32 = scores_view[j]
        if score > best:
            label = j
            best = score
    labels[i] = int64(label)
    best_scores[i] = best
