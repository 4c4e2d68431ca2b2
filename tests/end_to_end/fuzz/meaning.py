"""Holds each launch of a `BOUNDS` program to what the same function does as ordinary Python.

Launches are first chosen and prepared, so that all their variants can be compiled at once. Then
they are made as a user makes them, each twice, so that most take the warm path.
"""

import contextlib
import dataclasses
import functools
import os
import random
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from unittest import mock

import polykern as pk
from polykern.runtime.compile import compilations, variants
from polykern.runtime.devices.cpu import compiler
from polykern.runtime.launch.preparing import Launch, compile_together
from polykern.transpiler import pipeline
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar
from tests.end_to_end.fuzz import oracles, relaunching
from tests.end_to_end.fuzz.differential import Failure, Tally
from tests.end_to_end.sanitizers import arena
from tests.support.random_kernels.programs import Memory, Program
from tests.support.random_kernels.verdicts import Judge, TooLong, Verdict

LAUNCHES = 20  # that are tried, for each kernel
VARIANTS = (1, 1, 1, 2, 3)  # a kernel draws how many it may have, since they take most of the time

_MESSAGES = {
    IndexError: "out of bounds|outside an axis|outside a (tuple|list)",
    AssertionError: "assertion failed|this assert fails",
    KeyError: "not a key",
    ZeroDivisionError: "by zero",
    OverflowError: "does not fit",
    NameError: "assigned",
    ValueError: "negative|step|no items|empty|unpacked|lengths|needs a length|reshape"
    "|cannot (be broadcast|multiply|be assigned to|be both .* shape)",
}
# A kernel may refuse what it cannot share as Python does, or what has no one dtype to share in.
_UNSHARED = re.compile(
    "holds the two apart|a view of|may share its elements|shares an array"
    r"|elements on some paths|both a \S+ global array of \w+ and a \S+ global array of"
)

_TWO_INDICES = re.compile(r"of `(cells|grid|view\d+)[.T]*`")


class Oracle(NamedTuple):
    device: str
    options: tuple[str, ...] = ()  # of the C compiler
    check: str = ""  # POLYKERN_CHECK
    rewrites: bool = True  # those of `cpu`, which take a third of the time


ORACLES = {
    "default": Oracle("cpu", ("-O0",)),
    "default-plain": Oracle("cpu", ("-O0",), rewrites=False),
    "default-O3": Oracle("cpu", ("-O3",)),
    "unchecked": Oracle("cpu", ("-O0",), "0"),
    "all-checked": Oracle("cpu", ("-O0",), "1"),
}  # any other name is a device's


class _Enough(Exception):
    """The kernel has as many variants as it may."""


@dataclasses.dataclass
class _Step:
    program: Program
    verdict: Verdict
    launch: Launch | Exception
    other: Verdict | None = None  # that would be right too


@functools.cache
def _arena() -> arena.Arena:
    return arena.Arena()


def compare(programs: list[Program], periods: Mapping[str, int], explore: bool = True) -> Tally:
    """An oracle with a period of 4 runs every fourth program. Without `explore`, only the launches
    that a program lists are made."""
    tally = Tally()
    tally.counts["bounds"] = len(programs)
    for offset, (name, period) in enumerate(periods.items()):
        if chosen := programs[offset % period :: period]:
            with tally.timing(f"bounds:{name}"):
                _Run(name, tally).run(chosen, explore)
    return tally


class _Run:
    """Of some programs, on one oracle."""

    def __init__(self, name: str, tally: Tally) -> None:
        self.name, self.tally = f"bounds:{name}", tally
        self.oracle = ORACLES.get(name, Oracle(name))
        self.options = [*self.oracle.options, *arena.FLAGS * _arena().is_sanitized]
        self.atomic_lines: dict[compilations.Compilation, set[int]] = {}
        self.variants_left = 0

    def run(self, programs: list[Program], explore: bool) -> None:
        with self._setting():
            chosen = []
            with self._only_translating():
                for program in programs:
                    job = functools.partial(self._choose, program, explore)
                    chosen.append(self._attempt(program, job))
            chosen = [each for each in chosen if each and each[1]]
            self._build([step.launch for _, steps in chosen for step in steps])
            for kernel, steps in chosen:
                programs = [step.program for step in steps]
                job = functools.partial(self._launch_all, kernel, steps)
                self._attempt(programs[-1].after(programs[:-1]), job)
                self.tally.counts[self.name] += 1

    def _attempt(self, program: Program, job):
        if not isinstance(result := oracles.attempt(self.name, program, job), Exception):
            return result
        self.tally.failures.append(Failure(self.name, program, oracles.described(result)))

    @contextlib.contextmanager
    def _setting(self) -> Iterator[None]:
        """Nothing is kept afterwards: a planted fault changes the code, and not the cache's key."""
        flags = compiler.flags
        pk.device("cpu")._context.driver.compiler  # noqa: B018 (its identity has the usual flags)
        with (
            mock.patch.dict(os.environ, POLYKERN_CHECK=self.oracle.check),
            mock.patch.object(compilations, "_loaded", variants.Variants()),
            mock.patch.object(compilations.Compilation, "store", lambda _: None),
            mock.patch.object(oracles, "PATIENCE", 5),
            mock.patch.object(variants, "read", lambda *_: None),
            mock.patch.object(compiler, "flags", lambda *given: flags(*given) + self.options),
            contextlib.nullcontext() if self.oracle.rewrites else oracles.without_rewrites(),
        ):
            yield

    @contextlib.contextmanager
    def _only_translating(self) -> Iterator[None]:
        obtain, transpile, latest = compilations._obtain, pipeline.transpile, [None]

        def transpiled(*given):
            latest[0] = transpile(*given)
            return latest[0]

        def obtained(*given):
            if self.variants_left <= 0:
                raise _Enough
            self.variants_left -= 1
            compilation = obtain(*given)
            self.atomic_lines[compilation] = _atomic_lines(latest[0].kernel)
            return compilation

        with (
            mock.patch.object(compilations, "_obtain", obtained),
            mock.patch.object(compilations, "build", lambda _: None),
            mock.patch.object(pipeline, "transpile", transpiled),
        ):
            yield

    def _choose(self, program: Program, explore: bool) -> tuple[pk.Kernel, list[_Step]]:
        kernel, judge, chooser = program.kernel(), Judge(program), random.Random(program.text)
        steps, waiting, known = [], program.launches(), len(self.atomic_lines)
        self.variants_left = chooser.choice(VARIANTS) if explore else 99
        for turn in range(LAUNCHES if explore else len(waiting)):
            if not waiting:
                made = list(self.atomic_lines)[known:]
                conditions = [each for compilation in made for each in compilation.plan.conditions]
                waiting = self._next(steps, program, conditions, chooser)
            self.variants_left += not steps and turn in (3, 4)  # if no launch meets the conditions
            with contextlib.suppress(TooLong, _Enough):
                steps += self._prepare(kernel, judge, program := waiting.pop(0))
            if steps and isinstance(steps[-1].launch, pk.CompileError):
                break
        return kernel, steps

    def _next(
        self, steps: list[_Step], latest: Program, conditions: list, chooser: random.Random
    ) -> list[Program]:
        """Most is learnt from launches that only just meet all their conditions."""
        base = chooser.choice(steps).program if steps else latest
        if not steps or chooser.random() < 0.3:
            base = relaunching.shaken(base, chooser) if steps else base
            return [relaunching.meeting(base, conditions, chooser)]
        for condition in chooser.sample(conditions, len(conditions) * (chooser.random() < 0.5)):
            if pair := relaunching.around(base, condition, chooser):
                self.tally.counts["edges"] += 1
                return pair
        return [relaunching.shaken(base, chooser)]

    def _prepare(self, kernel: pk.Kernel, judge: Judge, program: Program) -> list[_Step]:
        try:
            launch = kernel._prepare(tuple(program.data()[0]), self._keywords(program))
        except pk.Error as error:
            launch = error
        verdict = judge.verdict(program)
        if self.oracle.check == "0" and (verdict.faults or verdict.overflows):
            return []
        is_wide = isinstance(launch, Launch) and launch.plan.index_type is Scalar.INT64
        other = judge.verdict(program, is_wide=True) if is_wide else None
        return [_Step(program, verdict, launch, other if other and other.widened else None)]

    def _keywords(self, program: Program) -> dict:
        return program.keywords() | {"device": self.oracle.device}

    def _build(self, launches: list[Launch | Exception]) -> None:
        distinct = list({x.compilation: x for x in launches if isinstance(x, Launch)}.values())
        self.tally.counts["variants"] += len(distinct)
        with contextlib.suppress(pk.Error):  # then each is built at its launch, and one is blamed
            if self.oracle.device == "cpu":
                oracles.build_c(distinct, self.options)
            else:
                compile_together(distinct)

    def _launch_all(self, kernel: pk.Kernel, steps: list[_Step]) -> None:
        made: list[Program] = []
        for step in steps:
            for _ in range(1 if self.oracle.device == "sim" else 2):
                if report := self._launch(kernel, step):
                    self.tally.failures.append(Failure(self.name, step.program.after(made), report))
                    return
                made.append(step.program)
            self.tally.counts["launches"] += 1
            self.tally.counts["launches that must raise"] += bool(step.verdict.faults)
            self.tally.counts["launches that overflow"] += step.verdict.overflows

    def _launch(self, kernel: pk.Kernel, step: _Step) -> str | None:
        """What is wrong, if anything."""
        program, memory = step.program, _arena()
        memory.clear()
        arguments, results = program.data(memory.copy)
        error = step.launch if isinstance(step.launch, Exception) else None
        if error is None:
            try:
                with memory.allowing(arguments):
                    kernel(*arguments, **self._keywords(program))
                    pk.synchronize(self.oracle.device)
            except pk.Error as raised:
                error = raised
        if findings := memory.findings():
            return f"the address sanitizer has a finding\n{findings}"
        wrong = self._wrong(step, step.verdict, error, results)
        return wrong and (self._wrong(step, step.other, error, results) if step.other else wrong)

    def _wrong(self, step: _Step, verdict: Verdict, error, results: Memory) -> str | None:
        if error:
            return self._wrong_error(error, step.program, verdict)
        if verdict.overflows:
            return None
        if verdict.faults:
            return f"no error\nPython raises {_shown(verdict)}"
        plain = verdict.contended - self.atomic_lines[step.launch.compilation]
        if plain and self.oracle.device != "sim":
            return f"work-items update one element, and line {min(plain)} is not atomic"
        return oracles.difference(verdict.memory, results)

    def _wrong_error(self, error: pk.Error, program: Program, verdict: Verdict) -> str | None:
        problem, place = str(error).split("\n")[0], re.search(r">:(\d+):", str(error))
        kinds = {kind for kind, words in _MESSAGES.items() if re.search(words, problem)}
        is_known_early = isinstance(error, pk.CompileError | pk.LaunchError)
        # Of a constant or an argument, even if no work-item gets there.
        if is_known_early and kinds:
            self.tally.counts["refusals"] += 1
            return None
        if isinstance(error, pk.CompileError) and _UNSHARED.search(problem):
            self.tally.counts["refusals to share"] += 1
            return None
        if isinstance(error, pk.KernelError):
            is_sim = self.oracle.device == "sim"
            if verdict.overflows or (verdict.wraps and is_sim):
                return None
            if OverflowError in kinds and "implied_" in program.text:
                return None
            if OverflowError in kinds and int(place[1]) in verdict.widened:
                return None
            # Of two faults on a line, these may be found sooner than in Python.
            is_early = kinds & {NameError, OverflowError} or (
                "axis 0" in problem and _TWO_INDICES.search(problem)
            )
            for kind, line in verdict.faults:
                matches = kind in kinds and isinstance(error, IndexError) == (kind is IndexError)
                if line == int(place[1]) and (matches or (is_early and kind not in kinds)):
                    return None
        said = f"raises {_shown(verdict)}" if verdict.faults else "does not raise"
        return f"{'another' if verdict.faults else 'a needless'} error: {error}\nPython {said}"


def _shown(verdict: Verdict) -> str:
    return " or ".join(sorted(f"{kind.__name__} at line {line}" for kind, line in verdict.faults))


def _atomic_lines(kernel: ir.Kernel) -> set[int]:
    return {
        statement.span.line
        for function in traversal.functions(kernel.function)
        for statement in traversal.statements(function.body)
        if isinstance(statement, ir.Atomic)
    }
