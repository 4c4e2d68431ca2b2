"""The decorator, and the kernel that it makes."""

from __future__ import annotations

import functools
import itertools
import math
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Never

import numpy as np

from polykern.runtime import recording, settings
from polykern.runtime.compile.fingerprints import digest
from polykern.runtime.kernel import Kernel
from polykern.runtime.launch.preparing import Launch
from polykern.runtime.tools.tuning import records
from polykern.runtime.tools.tuning.candidates import Choice, combinations
from polykern.runtime.tools.tuning.records import Trial
from polykern.runtime.tools.tuning.size_classes import SizeClass, shapes_of
from polykern.transpiler.errors import CompileError, LaunchError
from polykern.transpiler.source.texts import file_text
from polykern.transpiler.specialisation import Reference

if TYPE_CHECKING:
    from polykern.runtime.memory.storage import View
    from polykern.runtime.signature import Parameter
    from polykern.transpiler.ir import nodes as ir
    from polykern.transpiler.profile import Profile

MAX_COMBINATIONS = 1024
MAX_SHAPES, MAX_RANGES = 1024, 8  # of recent calls, and of those with the same shapes


class TunedKernel(Kernel):
    """A kernel that chooses some of its arguments by timing. `@pk.autotune` makes one."""

    def __init__(self, kernel: Kernel, candidates: Mapping[str, Any]) -> None:
        super().__init__(kernel.__wrapped__, kernel._options)
        self._annotation_names = kernel._annotation_names
        self._candidates = {k: v for k, v in candidates.items() if not callable(v)}
        self._derived = {k: v for k, v in candidates.items() if callable(v)}
        code, size = self.__wrapped__.__code__, self._options.group_size
        self._positional = code.co_varnames[: code.co_argcount]
        self._defaults = {
            **dict(
                zip(
                    self._positional[::-1],
                    (self.__wrapped__.__defaults__ or ())[::-1],
                    strict=False,
                )
            ),
            **(self.__wrapped__.__kwdefaults__ or {}),
            "group_size": size[0] if size and len(size) == 1 else size,
        }

    def _start(self) -> None:
        super()._start()
        self._rankings: dict[object, list[Choice]] = {}
        self._recent: dict[object, tuple[tuple[Choice, object], ...]] = {}  # with their ranges
        self._measured: dict[str, list[Trial]] = {}  # by a heading
        self._tuning = threading.RLock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        """As for any kernel. A tuned value that is given is not tuned, and `groups`, `ndrange` and
        `group_size` may be functions of the chosen values."""
        if recording.OPEN and recording.skips(args, kwargs):
            return
        call = len(args), *kwargs, shapes_of((*args, *kwargs.values()))
        for choice, extent in () if recording.current() else self._recent.get(call, ()):
            keywords = choice.keywords(args, kwargs)
            if _extent(keywords) == extent and choice.warm.follow(args, keywords):
                return
        choice, keywords = self._run_best(args, kwargs)
        recent = self._recent.get(call, ())
        if choice.warm and (choice, _extent(keywords)) not in recent:
            if len(self._recent) >= MAX_SHAPES:
                self._recent.clear()
            self._recent[call] = (choice, _extent(keywords)), *recent[: MAX_RANGES - 1]

    def report(self) -> str:
        """What was measured, for each device and size class that this process has launched."""
        return "\n\n".join(itertools.starmap(_table, self._measured.items()))

    def _translate(
        self, profile: Profile, args: tuple[Any, ...], launch: Mapping[str, Any]
    ) -> ir.Kernel:
        """The text depends on no timing: it has the first of each value that is not given."""
        return super()._translate(profile, args, self._first(args, launch))

    def _bind(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], partial: bool = False
    ) -> tuple[tuple[Parameter, ...], dict[str, Any]]:
        return super()._bind(args, self._first(args, kwargs) if partial else kwargs, partial)

    def _first(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        firsts = {name: self._candidates[name][0] for name in self._free(args, kwargs)}
        return self._choice(firsts).keywords(args, kwargs)

    def _free(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[str, ...]:
        given = (*kwargs, *self._positional[: len(args)])
        return tuple(name for name in self._candidates if name not in given)

    def _choice(self, values: Mapping[str, Any]) -> Choice:
        return Choice({**self._derived, **values}, self._defaults, self._positional)

    def _run_best(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> tuple[Choice, dict[str, Any]]:
        parameters = (self._signature or self._read_signature()).parameters
        extent = _extent(self._first(args, kwargs))
        key = self._free(args, kwargs), SizeClass.of(parameters, args, kwargs, extent)
        refusal = None
        for choice in self._rankings.get(key) or self._rank(key, args, kwargs):
            keywords = choice.keywords(args, kwargs)
            try:
                if recording.current() or not choice.warm.follow(args, keywords):
                    self._launch(args, keywords, choice.warm)
            except (LaunchError, CompileError) as error:  # the best may not divide this very size
                refusal = refusal or error
            else:
                return choice, keywords
        assert refusal
        raise refusal

    def _rank(self, key: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Choice]:
        free, size_class = key
        labelled = combinations({name: self._candidates[name] for name in free})
        choices = {label: self._choice(values) for label, values in labelled}

        def prepare(label: str, scratch: Mapping[Reference, View]) -> Launch:
            return self._prepare(args, choices[label].keywords(args, kwargs), scratch)

        launch = _first_that_fits(functools.partial(prepare, label, {}) for label in choices)
        device = launch.device
        if 0 in launch.extent:
            return list(choices.values())
        if len(choices) == 1 or device._context.traits.interprets or launch.plan.prints:
            return self._rankings.setdefault(key, list(choices.values()))
        stored = digest(
            (self.__qualname__, file_text(self.__wrapped__), list(choices)),
            (
                device._context.properties.description,
                device.name,
                launch.request.specialisation.tests_all,
            ),
            (str(size_class), size_class.extent),
        )
        heading = f"{self.__name__}({size_class}) on {device}"
        with self._tuning:
            if (trials := records.read(stored)) is None:
                if recording.current():  # the arrays have no values yet for a trial to run on
                    return list(choices.values())
                from polykern.runtime.tools.tuning.timing import measure

                ways = {label: functools.partial(prepare, label) for label in choices}
                trials = measure(self.__name__, ways, device)
                if trials[0].seconds is None:
                    return list(choices.values())  # launching them tells why
                records.write(stored, trials)
                if settings.prints_tuning():
                    print(_table(heading, trials), file=sys.stderr)
            self._measured[heading] = trials
            return self._rankings.setdefault(key, [choices[trial.choice] for trial in trials])


def _extent(keywords: Mapping[str, Any]) -> object:
    extent = keywords.get("ndrange") if keywords.get("groups") is None else keywords["groups"]
    if isinstance(extent, np.ndarray | np.generic):  # whose `==` gives no bool
        return extent.tolist()
    return extent


def _first_that_fits(ways: Iterable[Callable[[], Launch]]) -> Launch:
    refusals = []
    for prepare in ways:
        try:
            return prepare()
        except (LaunchError, CompileError) as error:
            refusals.append(error)
    if len({str(refusal) for refusal in refusals}) > 1:
        refusals[0].add_note(f"none of the {len(refusals)} combinations of @pk.autotune can run")
    raise refusals[0]


def _table(heading: str, trials: list[Trial]) -> str:
    width = max(len(trial.choice) for trial in trials)
    rows = [
        f"  {choice:<{width}}  "
        + (f"skipped: {reason}" if seconds is None else f"{seconds * 1e6:>12,.1f} µs")
        for choice, seconds, reason in trials
    ]
    return "\n".join([heading, f"{rows[0]}  (chosen)", *rows[1:]])


def autotune(*misplaced: Never, **candidates: Any) -> Callable[[Kernel], TunedKernel]:
    """Above `@pk.kernel`, lists values to try: `@pk.autotune(group_size=[64, 256], TILE=[8, 16])`.

    The first launch for each device and size class times every combination, on scratch copies of
    what the kernel writes, and the winner is kept on disk. `group_size` may instead be a function
    of the other values: `group_size=lambda c: (c.TILE, c.TILE)`.
    """
    if misplaced:
        raise CompileError(
            "@pk.autotune takes its lists of values by keyword",
            hint="write @pk.autotune(group_size=[64, 256]) on the line above @pk.kernel",
        )
    candidates = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in candidates.items()}
    for name, values in candidates.items():
        is_derived = name == "group_size" and callable(values)
        if not (is_derived or (isinstance(values, list | tuple | range) and values)):
            raise CompileError(
                f"@pk.autotune needs a list of values for `{name}`, not {values!r}",
                hint=f"write {name}=[...], with at least one",
            )
    count = math.prod(len(values) for values in candidates.values() if not callable(values))
    if count > MAX_COMBINATIONS:
        raise CompileError(
            f"@pk.autotune has {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}",
            hint="list fewer values",
        )

    def decorate(kernel: Kernel) -> TunedKernel:
        if type(kernel) is not Kernel:
            raise CompileError(
                f"@pk.autotune takes a kernel, not {kernel!r}",
                hint="write it once, on the line above @pk.kernel",
            )
        code = kernel.__wrapped__.__code__
        names = code.co_varnames[
            code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount
        ]
        for name in candidates.keys() - {"group_size", *names}:
            raise CompileError(
                f"{kernel.__name__}() has no parameter `{name}` to tune",
                hint=f"tune group_size, or one of {', '.join(names)}",
            )
        return TunedKernel(kernel, candidates)

    return decorate
