"""The decorator, and the kernel that it makes."""

from __future__ import annotations

import functools
import itertools
import math
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from polykern.runtime import settings
from polykern.runtime.fingerprints import digest
from polykern.runtime.kernel import Kernel
from polykern.runtime.launch import Launch
from polykern.runtime.tuning import records
from polykern.runtime.tuning.classes import SizeClass
from polykern.runtime.tuning.records import Trial
from polykern.targets.emitted import Adaptations, Emitted
from polykern.transpiler.errors import CompileError, LaunchError
from polykern.transpiler.source import file_text
from polykern.transpiler.specialisation import Reference

if TYPE_CHECKING:
    from polykern.runtime.storage import View

MAX_COMBINATIONS = 1024
_GEOMETRY = ("groups", "ndrange", "group_size")
_USUAL = Adaptations()

Choice = dict[str, Any]


class TunedKernel(Kernel):
    """A kernel that chooses some of its arguments by timing. `@pk.autotune` makes one."""

    def __init__(self, kernel: Kernel, candidates: Mapping[str, Any]) -> None:
        super().__init__(kernel.__wrapped__, kernel._options)
        self._annotation_names = kernel._annotation_names
        self._candidates = {k: v for k, v in candidates.items() if not callable(v)}
        self._derived = {k: v for k, v in candidates.items() if callable(v)}
        self._rankings: dict[object, list[Choice]] = {}
        self._measured: dict[str, list[Trial]] = {}  # by a heading
        self._tuning = threading.RLock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        """As for any kernel. A tuned value that is given is not tuned, and `groups`, `ndrange` and
        `group_size` may be functions of the chosen values."""
        free = self._free(args, kwargs)
        parameters = (self._signature or self._read_signature()).parameters
        key = free, SizeClass.of(parameters, args, kwargs)
        ranking = self._rankings.get(key) or self._rank(key, args, kwargs)
        refusal = None
        for choice in ranking:  # the best may not divide this very size
            try:
                return super().__call__(*args, **self._keywords(choice, args, kwargs))
            except (LaunchError, CompileError) as error:
                refusal = refusal or error
        assert refusal
        raise refusal

    def report(self) -> str:
        """What was measured, for each device and size class that this process has launched."""
        return "\n\n".join(itertools.starmap(_table, self._measured.items()))

    def _emit(
        self,
        target: str,
        args: tuple[Any, ...],
        launch: Mapping[str, Any],
        adaptations: Adaptations = _USUAL,
    ) -> Emitted:
        """The text depends on no timing: it has the first of each value that is not given."""
        first = next(self._choices(self._free(args, launch)))
        return super()._emit(target, args, self._keywords(first, args, launch), adaptations)

    def _free(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[str, ...]:
        code = self.__wrapped__.__code__
        positional = code.co_varnames[: min(len(args), code.co_argcount)]
        return tuple(name for name in self._candidates if name not in (*kwargs, *positional))

    def _choices(self, free: Iterable[str]) -> Iterator[Choice]:
        for values in itertools.product(*(self._candidates[name] for name in free)):
            yield dict(zip(free, values, strict=True))

    def _keywords(
        self, choice: Choice, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> dict[str, Any]:
        keywords = {**self._derived, **kwargs, **choice}
        if any(callable(keywords.get(name)) for name in _GEOMETRY):
            size = self._options.group_size
            known = {"group_size": size[0] if size and len(size) == 1 else size}
            known |= dict(zip(self.__wrapped__.__code__.co_varnames, args, strict=False))
            chosen = types.SimpleNamespace(**known | keywords)
            for name in reversed(_GEOMETRY):
                if callable(keywords.get(name)):
                    keywords[name] = vars(chosen)[name] = keywords[name](chosen)
        return keywords

    def _rank(self, key: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Choice]:
        free, size_class = key
        choices = {_label(choice): choice for choice in self._choices(free)}

        def prepare(label: str, scratch: Mapping[Reference, View]) -> Launch:
            keywords = self._keywords(choices[label], args, kwargs)
            return self._prepare(args, keywords, scratch)

        launch = _first_that_fits(functools.partial(prepare, label, {}) for label in choices)
        device = launch.compilation.device
        if len(choices) == 1 or device._context.is_checker or 0 in launch.extent:
            return list(choices.values())
        stored = digest(
            (self.__qualname__, file_text(self.__wrapped__), list(choices)),
            (
                device._context.properties.description,
                device.name,
                launch.request.specialisation.checked,
            ),
            (str(size_class), size_class.extent),
        )
        heading = f"{self.__name__}({size_class}) on {device}"
        with self._tuning:
            if (trials := records.read(stored)) is None:
                from polykern.runtime.tuning.timing import measure

                ways = {label: functools.partial(prepare, label) for label in choices}
                trials = measure(self.__name__, ways, device)
                if trials[0].seconds is None:
                    return list(choices.values())  # launching them tells why
                records.write(stored, trials)
                if settings.prints_tuning():
                    print(_table(heading, trials), file=sys.stderr)
            self._measured[heading] = trials
            self._rankings[key] = [choices[trial.choice] for trial in trials]
        return self._rankings[key]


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


def _label(choice: Choice) -> str:
    def shown(value: Any) -> str:
        code = getattr(value, "__code__", None)
        if code and value.__name__ == "<lambda>":  # told apart by where they are
            return (
                f"<lambda at {code.co_firstlineno}:{max(p[3] or 0 for p in code.co_positions())}>"
            )
        return str(getattr(value, "__name__", None) or repr(value))

    return ", ".join(f"{name}={shown(value)}" for name, value in choice.items())


def _table(heading: str, trials: list[Trial]) -> str:
    width = max(len(trial.choice) for trial in trials)
    rows = [
        f"  {choice:<{width}}  "
        + (f"skipped: {reason}" if seconds is None else f"{seconds * 1e6:>12,.1f} µs")
        for choice, seconds, reason in trials
    ]
    return "\n".join([heading, f"{rows[0]}  (chosen)", *rows[1:]])


def autotune(**candidates: Any) -> Callable[[Kernel], TunedKernel]:
    """Above `@pk.kernel`, lists values to try: `@pk.autotune(group_size=[64, 256], TILE=[8, 16])`.

    The first launch for each device and size class times every combination, on scratch copies of
    what the kernel writes, and the winner is kept on disk. `group_size` may instead be a function
    of the other values: `group_size=lambda c: (c.TILE, c.TILE)`.
    """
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
