"""The ways to run a program. Each gives, for each array, all the memory that it views."""

import contextlib
import dataclasses
import functools
import re
import signal
import traceback
from collections.abc import Callable, Iterator, Sequence
from unittest import mock

import numpy as np

import polykern as pk
import tests.emulators  # noqa: F401 (registers the emulators)
from polykern.runtime.compile import compilations
from polykern.runtime.devices import CPU
from polykern.runtime.launch.preparing import Launch, compile_together
from polykern.targets.cpu import writer as cpu
from polykern.targets.cpu.flags import flags
from polykern.transpiler import pipeline
from tests.support.helpers import on_one_thread
from tests.support.random_kernels import reference
from tests.support.random_kernels.programs import Memory, Program

Outcome = Memory | Exception
PATIENCE = 20  # seconds of this process's CPU time, for one step of one kernel

# What emitted C names at file scope: functions, constants and structs.
_FILE_SCOPE = re.compile(
    r"^(?:enum \{|static|int|void|typedef|struct|\})"
    r"(?:__attribute__\(\(.*?\)\)|VECTOR\(.*?\)|[^(=;{\n])*?(\w+)"
    r"(?<!__attribute__)(?<!VECTOR)(?<!struct) ?(?:\[\w*\] ?)*[(=;{]",
    re.MULTILINE,
)


class Hang(Exception):
    pass


@dataclasses.dataclass(eq=False)
class Case:
    """A program that is parsed once, whatever runs it."""

    program: Program

    @functools.cached_property
    def kernel(self):
        return self.program.kernel()


def watch(oracle: str, program: Program) -> None:
    """Hears of each step. A long run replaces it, to know what a crash was doing."""


def attempt(oracle: str, program: Program, step: Callable):
    """What the step gives, or raises. A hang in native code ends the process."""

    def interrupt(*_):
        raise Hang(f"no end after {PATIENCE} s")

    watch(oracle, program)
    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    signal.setitimer(signal.ITIMER_PROF, 4 * PATIENCE)
    try:
        return step()
    except Exception as error:
        return error
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGVTALRM, previous)


def described(error: Exception) -> str:
    frames = [] if isinstance(error, pk.Error) else traceback.format_tb(error.__traceback__)[-4:]
    return f"{type(error).__name__}: {str(error)[:2000]}\n{''.join(frames)}"


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """No compilation is reused or kept: a patch changes the code, and not the cache's key."""
    with (
        mock.patch.object(compilations._loaded, "add"),
        mock.patch.object(compilations.Compilation, "store"),
    ):
        yield


@contextlib.contextmanager
def translating_once() -> Iterator[None]:
    """For the variants of one target."""
    with mock.patch.object(pipeline, "transpile", functools.cache(pipeline.transpile)):
        yield


def on_sim(case: Case, width: int = 32) -> Outcome:
    def run() -> Memory:
        arguments, memory = case.program.data()
        device = "sim" if width == 32 else f"sim:{width}"
        case.kernel(*arguments, **case.program.keywords(), device=device)
        return memory

    return attempt("sim", case.program, run)


def as_python(case: Case) -> Outcome:
    return attempt("python", case.program, lambda: reference.as_python(case.program))


@dataclasses.dataclass(frozen=True)
class Compiled:
    """A device. The launches are the runtime's own."""

    name: str
    device: str
    build: Callable[[list[Launch]], None]
    setting: Callable[[], contextlib.AbstractContextManager] = contextlib.nullcontext

    def run(self, cases: list[Case], use: Callable[[Launch], None] = Launch.run) -> list[Outcome]:
        if not cases:
            return []

        def prepare(case: Case) -> tuple[Launch, Memory]:
            arguments, memory = case.program.data()
            keywords = case.program.keywords() | {"device": self.device}
            return case.kernel._prepare(tuple(arguments), keywords), memory

        def finish(launch: Launch, memory: Memory) -> Memory:
            if refusal:  # to find which was refused
                self.build([launch])
            whole = _whole(use, launch, memory) if self.name == "cpu" else memory
            use(launch)
            assert not (found := difference(memory, whole)), f"on one thread, {found}"
            return memory

        def each(case: Case, step: Callable, *arguments):
            return attempt(self.name, case.program, lambda: step(*arguments))

        with self.setting(), mock.patch.object(compilations, "build"):  # `cpu` would not wait
            ready = [each(case, prepare, case) for case in cases]
        refusal = None
        try:
            self.build([pair[0] for pair in ready if isinstance(pair, tuple)])
        except pk.Error as error:
            refusal = error
        outcomes = [
            each(case, finish, *pair) if isinstance(pair, tuple) else pair
            for case, pair in zip(cases, ready, strict=True)
        ]
        if refusal and not any(isinstance(outcome, type(refusal)) for outcome in outcomes):
            raise refusal  # the batch itself is at fault
        return outcomes


def _whole(use: Callable[[Launch], None], launch: Launch, memory: Memory) -> Memory:
    """What a launch leaves when one thread takes all of it. The memory is then as it was."""
    before = {position: array.copy() for position, array in memory.items()}
    with on_one_thread():
        use(launch)
    after = {position: array.copy() for position, array in memory.items()}
    for position, array in memory.items():
        array[...] = before[position]
    return after


def build_c(launches: list[Launch], options: Sequence[str] = (), compiler=None) -> bytes:
    """In one file, where macros keep each kernel's names apart."""
    parts, driver = [], CPU._context.driver
    for number, launch in enumerate(launches):
        text = launch.compilation.source.text
        names = sorted(set(_FILE_SCOPE.findall(text)))
        parts += [f"#define {name} {name}_of_{number}" for name in names]
        parts += [text, *(f"#undef {name}" for name in names)]
    binary = (compiler or driver.compiler).build("\n".join(parts), [*flags(False), *options])
    for number, launch in enumerate(launches):
        plan = launch.compilation.plan
        plan = dataclasses.replace(plan, entry=f"{plan.entry}_of_{number}")
        launch.compilation.program = driver.load(binary, plan)
    return binary


def without_rewrites():
    return mock.patch.object(cpu, "emit", functools.partial(cpu.emit, optimise=False))


def _checked():
    return mock.patch.dict("os.environ", POLYKERN_CHECK="1")


_DEVICES = ("opencl:0", "opencl:1", "cuda-ptx:0", "cuda-ptx:1", "hip-emu", "metal-emu")
COMPILED = {
    oracle.name: oracle
    for oracle in (
        Compiled("cpu", "cpu", build_c),
        Compiled("cpu-plain", "cpu", functools.partial(build_c, options=["-O0"]), without_rewrites),
        Compiled("cpu-checked", "cpu", functools.partial(build_c, options=["-O1"]), _checked),
        *(Compiled(name, name, compile_together) for name in _DEVICES),
        Compiled("cuda-ptx-checked", "cuda-ptx", compile_together, _checked),
    )
}


def difference(expected: Memory, got: Memory) -> str | None:
    """The first elements whose bits differ. All NaNs count as one."""
    for position in expected:
        for (part, a), (_, b) in zip(
            _parts(expected[position]), _parts(got[position]), strict=True
        ):
            bits = f"u{a.itemsize}"
            with np.errstate(all="ignore"):
                differs = (a.view(bits) != b.view(bits)) & ~((a != a) & (b != b))
            if differs.any():
                at = tuple(np.argwhere(differs)[0].tolist())
                return (
                    f"{differs.sum()} of argument {position}{part} differ: "
                    f"at {at} in its memory, {a[at]!r} is due and this has {b[at]!r}"
                )
    return None


def _parts(array: np.ndarray, path: str = "") -> list[tuple[str, np.ndarray]]:
    if array.dtype.names:
        return [p for name in array.dtype.names for p in _parts(array[name], f"{path}.{name}")]
    if array.dtype.kind == "c":
        return [(f"{path}.real", array.real), (f"{path}.imag", array.imag)]
    return [(path, np.asarray(array))]
