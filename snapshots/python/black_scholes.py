"""black_scholes(spot: float32[:], strike: float32[:], years: float32[:], rate: float, volatility:
float, call: float32[:]),
normalised by polykern from mathematics.py.

Compute these on the host, in 64 bits:
    rate_volatility_term = rate + volatility * volatility / 2.0
"""

import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def normal_cdf(d: float32) -> float32:
    """Abramowitz and Stegun's approximation 26.2.17."""
    k: float32 = 1.0 / (1.0 + 0.2316419 * np.fabs(d))
    series: float32 = 1.7814779 + k * (-1.8212559 + k * 1.3302745)
    series = k * (0.31938154 + k * (-0.35656378 + k * series))
    tail: float32 = np.exp(-d * d / 2.0) / 2.5066283 * series
    return 1.0 - tail if d > 0.0 else tail


@pk.kernel
def black_scholes(
    spot: ConstPointer[float32],
    strike: ConstPointer[float32],
    years: ConstPointer[float32],
    rate: float32,
    volatility: float32,
    call: Pointer[float32],
    rate_volatility_term: float32,
) -> None:
    """The price of a European call option."""
    i: int32 = pk.global_id(0)
    spread: float32 = volatility * np.sqrt(years[i])
    d1: float32 = (np.log(spot[i] / strike[i]) + rate_volatility_term * years[i]) / spread
    discount: float32 = np.exp(-rate * years[i])
    call[i] = spot[i] * normal_cdf(d1) - strike[i] * discount * normal_cdf(d1 - spread)
