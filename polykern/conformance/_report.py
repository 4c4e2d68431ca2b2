"""The results as a short table, with what failed above it and what was skipped below."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import get_args

from polykern.conformance._suite import Result, Status

MAX_DETAIL = 20  # lines


def failed(results: Mapping[str, Sequence[Result]]) -> bool:
    return any(result.status == "FAILED" for each in results.values() for result in each)


def report(results: Mapping[str, Sequence[Result]]) -> str:
    """`results` is by device."""
    parts = (list(_failures(results)), list(_table(results)), list(_skips(results)))
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _failures(results: Mapping[str, Sequence[Result]]) -> Iterator[str]:
    for device, each in results.items():
        seen = set()
        for topic, name, status, detail in each:
            if status == "FAILED":
                yield f"FAILED on {device}: {topic}: {name}"
                if detail not in seen:  # after a GPU's fault, all that follows says the same
                    yield textwrap.indent("\n".join(detail.splitlines()[:MAX_DETAIL]), "    ")
                seen.add(detail)


def _table(results: Mapping[str, Sequence[Result]]) -> Iterator[str]:
    topics = dict.fromkeys(result.topic for each in results.values() for result in each)
    rows = [["", *results]]
    for topic in topics:
        cells = (_counts(r for r in each if r.topic == topic) for each in results.values())
        rows.append([topic, *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _counts(results: Iterable[Result]) -> str:
    counts = Counter(result.status for result in results)
    order = get_args(Status)
    return ", ".join(f"{counts[status]} {status}" for status in order if counts[status]) or "-"


def _skips(results: Mapping[str, Sequence[Result]]) -> Iterator[str]:
    for device, each in results.items():
        reasons = Counter(result.detail for result in each if result.status == "skipped")
        yield from (f"{count} skipped on {device}: {reason}" for reason, count in reasons.items())
