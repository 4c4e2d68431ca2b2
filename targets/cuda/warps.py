"""How a block of CUDA or HIP falls into warps."""

from __future__ import annotations

import math
from typing import NamedTuple

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar

# CUDA's own `warpSize` is no constant, so loops over it would not unroll.
WARP_SIZE = ir.Constant("WARP_SIZE", ir.Literal(32, Scalar.INT32))


class Block(NamedTuple):
    shape: tuple[int, ...]  # x last
    widest: int  # warp, of any device

    @property
    def threads(self) -> int:
        return math.prod(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether every warp has all its lanes."""
        return self.threads % self.widest == 0

    @property
    def fewest_lanes(self) -> int:
        """In any of its warps, at any width."""
        return self.threads % 32 or 32

    def thread(self, for_lane: bool = False) -> str:
        """The thread's place in the block. A lane does not depend on rows of whole warps."""
        terms, stride = [], 1
        for axis, extent in zip("xyz", reversed(self.shape), strict=False):
            if extent > 1 and not (for_lane and stride % self.widest == 0):
                terms.append(f"threadIdx.{axis}" + (f" * {stride}" if stride > 1 else ""))
            stride *= extent
        text = " + ".join(reversed(terms)) or "threadIdx.x"
        return f"({text})" if len(terms) > 1 else text
