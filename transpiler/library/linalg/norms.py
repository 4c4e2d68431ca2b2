"""The length of a vector, as a function so that the text names its operand once."""

from typing import Any

import numpy as np


def norm(v: Any) -> Any:
    return np.sqrt(v @ v)
