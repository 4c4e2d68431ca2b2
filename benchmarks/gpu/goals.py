"""Each goal bounds polykern's time over that of the fastest of some contenders."""

from typing import NamedTuple

from benchmarks.gpu.workloads import WORKLOADS
from benchmarks.handwritten import PAIRS

Times = dict[str, dict[str, float]]  # seconds, by workload and contender

_LIBRARIES = ("CuPy", "PyTorch")


class Goal(NamedTuple):
    workload: str
    against: str
    peers: tuple[str, ...]
    limit: float
    copies: float = 0  # if any, the bytes moved as a multiple of a copy's: speeds are compared

    @property
    def title(self) -> str:
        kind = "bandwidth" if self.copies else "time"
        return f"{WORKLOADS[self.workload].title}: {kind} / {self.against}"

    def ratio(self, times: Times) -> float | None:
        """None if either side was not measured."""
        ours = times.get(self.workload, {}).get("polykern")
        theirs = times.get("copy" if self.copies else self.workload, {})
        best = min((theirs[peer] for peer in self.peers if peer in theirs), default=None)
        if not (ours and best):
            return None
        return self.copies * best / ours if self.copies else ours / best

    def is_met(self, ratio: float) -> bool:
        return ratio >= self.limit if self.copies else ratio <= self.limit


GOALS = (
    *(Goal(name, "a copy's", ("polykern", *_LIBRARIES), 0.95, 1.5) for name in ("saxpy", "fused")),
    *(Goal(name, "hand-written", ("hand-written",), 1.03) for name in PAIRS),
    Goal("sum", "CUB's", _LIBRARIES, 1.05),
    Goal("cumsum", "CUB's", _LIBRARIES, 1.6),
    Goal("sort", "CUB's", _LIBRARIES, 1.7),
    Goal("product", "cuBLAS's", _LIBRARIES, 1.5),
    Goal("launch", "numba-cuda's", ("numba-cuda",), 1),
)
