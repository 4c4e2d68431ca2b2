"""What the functions need to know of each float type. Each takes one as its first argument."""

import math
from fractions import Fraction

import numpy as np

from polykern.transpiler.library.mathematics import polynomials

_LOG_2 = Fraction("0.69314718055994530941723212145817656807550013436")
_LOG_10 = Fraction("2.30258509299404568401799145468436420760110148863")
_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")


class Format:
    def __init__(self, type: type[np.floating], unsigned: type[np.unsignedinteger]) -> None:
        info = np.finfo(type)
        self.float, self.unsigned = type, unsigned
        self.polynomials = polynomials.SINGLE if info.bits == 32 else polynomials.DOUBLE

        self.bits, self.fraction_bits, self.bias = info.bits, info.nmant, info.maxexp - 1
        self.fraction_mask = (1 << info.nmant) - 1
        self.exponent_mask = (2 * self.bias + 1) << info.nmant
        self.one_bits = self.bias << info.nmant
        self.tiny, self.epsilon = float(info.tiny), float(info.eps)
        # Adding it rounds a number to an integer, and leaves that in the sum's low bits.
        self.rounder = 1.5 / self.epsilon

        # Each is the nearest float, and then what that leaves out.
        self.log_2 = self._parts(_LOG_2)
        self.log2_e = self._parts(1 / _LOG_2)
        self.log10_e = self._parts(1 / _LOG_10)
        self.log10_2 = self._parts(_LOG_2 / _LOG_10)
        self.half_pi = 1.5, float(_PI / 2 - Fraction(1.5))
        self.two_thirds = self._parts(Fraction(2, 3))
        self.stirling_constant = 0.41893853320467274  # (log(2 * pi) - 1) / 2
        # These are rounded down, so that taking a multiple of each from -0.0 leaves -0.0.
        self.quarter_turn = self._parts(_PI / 2, count=3, down=True)

        self.three_quarters_bits = int(type(0.75).view(unsigned))
        self.root_half_bits = int(type(math.sqrt(0.5)).view(unsigned))

        is_single = info.bits == 32
        self.largest_angle = 2.0**20 if is_single else 2.0**48  # whose quarter turns can be counted
        self.erf_is_one, self.erfc_is_zero = (4.0, 10.1) if is_single else (6.0, 27.3)
        self.last_exact_gamma = 14 if is_single else 23
        self.erfc_centre = 2.0 if is_single else 4.0

    def _parts(self, exact: Fraction, count: int = 2, down: bool = False) -> tuple[float, ...]:
        parts = []
        for _ in range(count):
            part = self.float(float(exact))
            if down and Fraction(float(part)) > exact:
                part = np.nextafter(part, self.float(0))
            parts.append(float(part))
            exact -= Fraction(parts[-1])
        return tuple(parts)


FORMATS = {32: Format(np.float32, np.uint32), 64: Format(np.float64, np.uint64)}
