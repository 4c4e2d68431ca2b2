"""Holds the vectorised C of `SWEEPS` programs, and their plain C, to Python.

The launches are the runtime's own. They run in a child process, so that a lane that touches an
unreadable page is a failure like any other, and can be shrunk.
"""

import contextlib
import ctypes
import faulthandler
import functools
import itertools
import math
import multiprocessing
import os
import random
import re
import struct
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple
from unittest import mock

import polykern as pk
from polykern.runtime.compile import compilations, variants
from polykern.runtime.devices.cpu import loading
from polykern.runtime.devices.cpu.compiler import CCompiler
from polykern.runtime.devices.cpu.driver import CpuProgram, _slot
from tests.end_to_end.fuzz import oracles
from tests.end_to_end.fuzz.differential import Failure, Tally
from tests.end_to_end.fuzz.oracles import Case
from tests.end_to_end.sanitizers import arena
from tests.support.random_kernels import reference
from tests.support.random_kernels.programs import Memory, Program
from tests.support.toolchains import TOOLCHAINS

STAGE = "vectoriser"
# The last has neither AVX-512 nor AVX2, so it gets the generic forms, as NEON does.
_MACHINES = {"native": "native", "avx2": "x86-64-v3", "baseline": "x86-64"}
_SANITIZERS = ["-O1", "-fsanitize=address,undefined,float-cast-overflow"]
_SANITIZERS += ["-fno-sanitize-recover=all"]
# gcc 12's own vectoriser fuses products whatever -ffp-contract says.
_OPTIONS = {"gcc": ["-fno-tree-vectorize"], "clang": []}
# Both use gcc's libraries, since a process can have only one address sanitizer.
_RUNTIMES = {"gcc": [arena.CALLS], "clang": ["-fno-sanitize-link-runtime", "-l:libubsan.so.1"]}


class Build(NamedTuple):
    compiler: str
    options: list[str]
    rewrites: bool = True


PLAIN = Build("gcc", ["-O0"], rewrites=False)
BUILDS = {
    f"{compiler}-{name}{'-sanitized' * sanitized}": Build(
        compiler,
        [f"-march={machine}", *options, *(_SANITIZERS + _RUNTIMES[compiler]) * sanitized],
    )
    for sanitized in (False, True)
    for name, machine in _MACHINES.items()
    for compiler, options in _OPTIONS.items()
}


class Expected(NamedTuple):
    memory: Memory
    faults: set[tuple[int, tuple[int, ...]]]  # the line and the work-item of each


def available() -> list[str]:
    """The builds that this machine can make and run."""
    query = ["gcc", "-march=native", "-dM", "-E", "-x", "c", os.devnull]
    macros = subprocess.run(query, capture_output=True, text=True, check=True).stdout
    needs = {"avx2": "__AVX2__" in macros, "baseline": "__x86_64__" in macros}
    needs |= {"clang": TOOLCHAINS["clang"], "sanitized": TOOLCHAINS["sanitizers"]}
    return [name for name in BUILDS if all(needs.get(part, True) for part in name.split("-"))]


def compare(programs: list[Program], periods: Mapping[str, int]) -> Tally:
    """A build with a period of 4 runs every fourth program. It may be "plain", which also runs
    those that have failed so far, to tell whether the rewrites are at fault."""
    tally, expected = Tally(), {}
    tally.counts[STAGE] = len(programs)
    with tally.timing("python"):
        for program in programs:
            outcome = oracles.attempt("python", program, functools.partial(_in_python, program))
            if isinstance(outcome, Exception):
                tally.failures.append(Failure("python", program, oracles.described(outcome)))
            else:
                expected[Case(program)] = outcome
                tally.counts["kernels that must raise"] += bool(outcome.faults)
    with oracles.translating_once():
        for name, period in periods.items():
            failed = [failure.program for failure in tally.failures]
            chosen = {
                case: outcome
                for number, (case, outcome) in enumerate(expected.items())
                if number % period == 0 or case.program in failed
            }
            with tally.timing(name):
                reports = _Run(f"{STAGE}:{name}", chosen).reports()
            tally.counts[name] += len(reports)
            tally.failures += [
                Failure(f"{STAGE}:{name}", case.program, report)
                for case, report in reports.items()
                if report
            ]
    return tally


def _in_python(program: Program) -> Expected:
    faults = set()
    return Expected(reference.as_python(program, faults=faults), faults)


class _Run:
    """Of some programs, in one build."""

    def __init__(self, oracle: str, expected: dict[Case, Expected]) -> None:
        name = oracle.partition(":")[2]
        self.oracle, self.expected = oracle, expected
        self.build = PLAIN if name == "plain" else BUILDS[name]
        self.libraries: dict[Case, ctypes.CDLL] = {}

    def reports(self) -> dict[Case, str | None]:
        """What is wrong with each, if anything."""
        with self._setting():
            launches = {
                c: self._attempt(c, self._prepared, c.program.data()[0]) for c in self.expected
            }
            refused = {c: error for c, error in launches.items() if isinstance(error, Exception)}
            ready = {case: launch for case, launch in launches.items() if case not in refused}
            refused |= self._built(ready)
            cases = [case for case in ready if case not in refused]
            reports = dict(zip(cases, _in_children(self._launched, cases), strict=True))
        return reports | {case: self._wrong_error(case, error) for case, error in refused.items()}

    @contextlib.contextmanager
    def _setting(self) -> Iterator[None]:
        """Nothing is kept afterwards, and nothing is compiled but by `_built`."""
        arena.spare_compilers()
        with (
            mock.patch.object(compilations, "_loaded", variants.Variants()),
            mock.patch.object(compilations.Compilation, "store", lambda _: None),
            mock.patch.object(compilations, "build", lambda _: None),
            mock.patch.object(variants, "read", lambda *_: None),
            contextlib.nullcontext() if self.build.rewrites else oracles.without_rewrites(),
        ):
            yield

    def _attempt(self, case: Case, step: Callable, *arguments):
        return oracles.attempt(self.oracle, case.program, lambda: step(case, *arguments))

    def _prepared(self, case: Case, arguments: list):
        return case.kernel._prepare(tuple(arguments), case.program.keywords() | {"device": "cpu"})

    def _built(self, launches: dict) -> dict[Case, Exception]:
        """Those that the C compiler refuses."""
        compiler = CCompiler([TOOLCHAINS[self.build.compiler]])
        try:
            binary = oracles.build_c(list(launches.values()), self.build.options, compiler)
        except pk.Error as error:
            if len(launches) <= 1:
                return dict.fromkeys(launches, error)
            return {c: e for pair in launches.items() for c, e in self._built(dict([pair])).items()}
        self.libraries |= dict.fromkeys(launches, loading.load(binary))
        return {}

    def _launched(self, case: Case) -> str | None:
        """With each end of the arrays against the page: as the pool has it, and in pieces."""
        chooser = random.Random(case.program.seed)
        ways = contextlib.nullcontext(), _in_pieces(self.libraries[case], chooser)
        ends = chooser.sample((True, False), 2)
        reports = [self._wrong(case, *each) for each in zip(ends, ways, strict=True)]
        return next(filter(None, reports), None)

    def _wrong(self, case: Case, at_end: bool, way) -> str | None:
        arguments, memory = case.program.data(arena.fencing(at_end))
        with way:
            error = self._attempt(case, lambda *given: self._prepared(*given).run(), arguments)
        if error:
            return self._wrong_error(case, error)
        if faults := self.expected[case].faults:
            return f"no error\nPython raises at line {min(faults)[0]}"
        return oracles.difference(self.expected[case].memory, memory)

    def _wrong_error(self, case: Case, error: Exception) -> str | None:
        if isinstance(error, pk.KernelError):
            line = int(re.search(r">:(\d+):", str(error))[1])
            item = re.search(r"in work-item (\(.*?\)|\d+)", str(error))[1]
            if (line, tuple(map(int, re.findall(r"\d+", item)))) in self.expected[case].faults:
                return None
        return oracles.described(error)


def _in_pieces(library: ctypes.CDLL, chooser: random.Random):
    """The pool would take a small range whole. Inside this, it is cut anywhere, and the pieces run
    in any order."""

    def launch(program, arguments, groups, group_size, stream) -> None:
        entry, extent = library[program._plan.entry], groups[::-1]
        entry.argtypes = [ctypes.c_char_p] * 2 + [ctypes.c_longlong] * 3
        slots, axes = b"".join(map(_slot, arguments)), struct.pack(f"{len(extent)}q", *extent)
        count = math.prod(extent)
        pieces = list(itertools.pairwise(sorted({0, *chooser.choices(range(count), k=2), count})))
        for begin, end in chooser.sample(pieces, len(pieces)):
            entry(slots, axes, begin, end, 0)

    return mock.patch.object(CpuProgram, "launch", launch)


def _in_children(job: Callable[[Case], str | None], cases: list[Case]) -> list[str | None]:
    """What the job says of each case, or else how it ended its process."""
    context, reports = multiprocessing.get_context("fork"), []

    def work(pipe, log) -> None:
        faulthandler.disable()
        os.dup2(log.fileno(), 2)
        for case in cases[len(reports) :]:
            pipe.send(job(case))

    while len(reports) < len(cases):
        reading, writing = context.Pipe(duplex=False)
        with reading, tempfile.TemporaryFile("w+") as log:
            child = context.Process(target=work, args=(writing, log))
            with writing, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child.start()  # the pool's threads start again after a fork
            with contextlib.suppress(EOFError):
                while True:
                    reports.append(reading.recv())
            child.join()
            if len(reports) < len(cases):
                log.seek(0)
                said = log.read(3000) + arena.last_words(child.pid)
                reports.append(f"the launch crashed or hung\nexit code {child.exitcode}\n{said}")
    return reports
