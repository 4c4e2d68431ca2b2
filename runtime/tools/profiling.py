"""`pk.profile`, and its report."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import os
from collections.abc import Iterator

from polykern.transpiler.errors import Span

_SHOWN = 10
_NOTICE = "A model of a GPU, not a timing."


@dataclasses.dataclass(kw_only=True)
class Counts:
    sectors: int = 0  # of 32 bytes, in global memory, that each access by a subgroup touched
    fewest_sectors: int = 0  # that could have held the same bytes
    shared_requests: int = 0  # accesses to shared memory by a subgroup
    bank_conflicts: int = 0  # further turns that those took
    lanes: int = 0  # of the subgroups that ran a statement
    idle_lanes: int = 0  # those that did not take part


@dataclasses.dataclass
class Line(Counts):
    file: str
    number: int
    text: str


class Profile(Counts):
    """The counts of the launches on `sim`, in all and for each line. Print it for the worst."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: dict[tuple[str, int], Line] = {}

    @property
    def lines(self) -> list[Line]:
        """Each line of Python that ran, the most wasteful first."""
        return sorted(self._lines.values(), key=lambda x: (-_waste(x), x.file, x.number))

    def __str__(self) -> str:
        if not self._lines:
            return 'Nothing ran on the checker: launch with device="sim" inside pk.profile().'
        worst = [line for line in self.lines if _waste(line)]
        parts = [_NOTICE, f"In all: {'; '.join(_findings(self, everything=True))}."]
        for line in worst[:_SHOWN]:
            parts += ["", f"{os.path.basename(line.file)}:{line.number}: {line.text}"]
            parts += [f"    {finding}" for finding in _findings(line)]
        if len(worst) > _SHOWN:
            parts += ["", f"{len(worst) - _SHOWN} more are in `.lines`."]
        if not worst:
            parts.append("No line has uncoalesced accesses, bank conflicts or divergence.")
        return "\n".join(parts)

    __repr__ = __str__

    def _count(self, span: Span, **counts: int) -> None:
        key = span.file, span.line
        if key not in self._lines:
            self._lines[key] = Line(*key, span.text.strip())
        for total in (self, self._lines[key]):
            for name, count in counts.items():
                setattr(total, name, getattr(total, name) + count)


def _waste(counts: Counts) -> float:
    """Roughly, in turns of a subgroup."""
    extra_sectors = counts.sectors - counts.fewest_sectors
    return extra_sectors + counts.bank_conflicts + counts.idle_lanes / 32


def _findings(counts: Counts, everything: bool = False) -> Iterator[str]:
    if counts.sectors > counts.fewest_sectors or (everything and counts.sectors):
        yield (
            f"{'' if everything else 'uncoalesced: '}{counts.sectors:,} sectors where "
            f"{counts.fewest_sectors:,} would do ({counts.sectors / counts.fewest_sectors:.1f}x)"
        )
    if counts.bank_conflicts or (everything and counts.shared_requests):
        ways = 1 + counts.bank_conflicts / counts.shared_requests
        yield (
            f"{counts.bank_conflicts:,} bank conflicts in {counts.shared_requests:,} "
            f"requests to shared memory ({ways:.1f}x)"
        )
    if counts.idle_lanes or everything:
        share = counts.idle_lanes / max(counts.lanes, 1)
        yield f"{'' if everything else 'divergence: '}{share:.0%} of lanes idle"


active: contextvars.ContextVar[Profile | None] = contextvars.ContextVar("profile", default=None)


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Counts, for each line of the kernels that this thread launches on `sim`, what a GPU would
    waste: uncoalesced accesses, bank conflicts and idle lanes. It is a model, not a timing."""
    report = Profile()
    token = active.set(report)
    try:
        yield report
    finally:
        active.reset(token)
