"""Runs well-typed programs on every oracle, and compares each with `sim`."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polykern as pk
from tests.end_to_end.fuzz import oracles
from tests.end_to_end.fuzz.oracles import COMPILED, Case, Outcome
from tests.support.random_kernels.programs import Program

_SUBGROUPS = re.compile(r"pk\.(subgroup|shuffle|ballot)")
_BEYOND_METAL = re.compile(r"float64|complex128|(?s:int64.*atomic)|(?s:atomic.*int64)")


class Failure(NamedTuple):
    oracle: str
    program: Program
    report: str

    @property
    def symptom(self) -> str:
        """What a smaller program must share."""
        return re.sub(r"`.*?`|\d+", "", re.sub(r" of argument.*", "", self.report.split("\n")[0]))


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    seconds: Counter[str] = field(default_factory=Counter)  # of CPU time, with the compilers'
    failures: list[Failure] = field(default_factory=list)

    def add(self, other: "Tally") -> None:
        self.counts.update(other.counts)
        self.seconds.update(other.seconds)
        self.failures += other.failures

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = sum(os.times()[:4])
        yield
        self.seconds[name] += sum(os.times()[:4]) - start


def compare(programs: list[Program], periods: Mapping[str, int]) -> Tally:
    """An oracle with a period of 4 runs every fourth of the programs that count."""
    tally, expected = Tally(), {}
    with oracles.isolated(), oracles.translating_once():
        with tally.timing("sim"):
            for case in map(Case, programs):
                outcome = oracles.on_sim(case)
                if isinstance(outcome, pk.KernelError):
                    tally.counts["discarded"] += 1
                elif isinstance(outcome, Exception):
                    tally.failures.append(Failure("sim", case.program, oracles.described(outcome)))
                else:
                    tally.counts["sim"] += 1
                    expected[case] = outcome
        for offset, (name, period) in enumerate(periods.items()):
            cases = list(expected)[offset % period :: period]
            with tally.timing(name):
                if name == "python":
                    outcomes = list(map(oracles.as_python, cases))
                else:
                    outcomes = COMPILED[name].run(cases)
                for case, outcome in zip(cases, outcomes, strict=True):
                    _judge(tally, name, case, expected[case], outcome)
    return tally


def _judge(tally: Tally, name: str, case: Case, expected: Outcome, got: Outcome) -> None:
    program = case.program
    is_refusal = name == "metal-emu" and isinstance(got, pk.UnsupportedError)
    if is_refusal and _BEYOND_METAL.search(program.dumps()):
        tally.counts["beyond metal"] += 1
        return
    if name != "python" and _SUBGROUPS.search(program.text):
        width = pk.device(COMPILED[name].device).subgroup_size
        expected = expected if width == 32 else oracles.on_sim(case, width)
        if isinstance(expected, pk.KernelError):
            return
    tally.counts["python, cast" if name == "python" and not program.explicit else name] += 1
    error = next((each for each in (expected, got) if isinstance(each, Exception)), None)
    if report := oracles.described(error) if error else oracles.difference(expected, got):
        tally.failures.append(Failure(name, program, report))
