"""The steps of a route, followed in Python."""

from __future__ import annotations

import builtins
import functools
import math
import operator
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from polykern.runtime.launch.routes import Instruction, Op

_ANY = object()

Test = Callable[[Any], object]
Registers = list[Any]


class Rechecks:
    """Each step is a call of one function of one value.

    A result is right if it is the expected object, or else passes a test.
    """

    def __init__(self, steps: list[Instruction]) -> None:
        self.places = [0, 1]  # where each register is in `values`
        self._fixed: Registers = []
        self._calls: list[tuple[Test, int, object, Test | None]] = []
        self._aliases: list[tuple[int, int]] = []
        self._first = 2 + sum(step.op is Op.FIXED for step in steps)  # of the calls' results
        for step in steps:
            self._add(step)

    def values(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Registers | None:
        values = [args, kwargs, *self._fixed]
        try:
            for call, source, expected, test in self._calls:
                value = call(values[source])
                if value is not expected and test and not test(value):
                    return None
                values.append(value)
        except Exception:  # the launch in full raises it again, with its advice
            return None
        for first, second in self._aliases:
            if values[first] is not values[second]:
                return None
        return values

    def _add(self, step: Instruction) -> None:
        op, source, a, b, c = step
        source = self.places[source]
        match op:
            case Op.FIXED:
                self.places.append(2 + len(self._fixed))
                self._fixed.append(a)
            case Op.ITEM | Op.ATTRIBUTE | Op.GLOBAL:
                self.places.append(self._first + len(self._calls))
                self._calls.append((_fetcher(op, a), source, _ANY, None))
            case Op.ALIAS:
                self._aliases.append((source, self.places[a]))
            case Op.IS:
                self._expect(source, a, _never)
            case Op.SAME:
                self._expect(source, a, functools.partial(_same, a))
            case Op.TYPE:
                self._calls.append((type, source, a, _never))
            case Op.LENGTH:
                self._calls.append((len, source, a, a.__eq__))
            case Op.LACKS:
                self._expect(source, _ANY, lambda names: a not in names)
            case Op.SETTING:
                self._calls.append((_setting(a), 0, _ANY, os.fsencode(b).__eq__))
            case Op.INTEGER | Op.LARGE:
                allowed = range(a, b + 1) if op is Op.INTEGER else range(1 << 63, 1 << 64)
                self._calls.append((int, source, _ANY, allowed.__contains__))
            case Op.TRUTH:  # from here on the register stands for this
                self.places[step.source] = self._first + len(self._calls)
                self._calls.append((bool, source, _ANY, None))
            case Op.REAL:
                self._calls.append(
                    (float, source, _ANY, lambda x: a < x < b or (c and not math.isfinite(x)))
                )

    def _expect(self, source: int, expected: object, test: Test) -> None:
        """With the call that fetches the value, if that has no test yet."""
        k = source - self._first
        if k >= 0 and self._calls[k][3] is None:
            self._calls[k] = (*self._calls[k][:2], expected, test)
        else:
            self._calls.append((lambda value: value, source, expected, test))


def _fetcher(op: Op, key: Any) -> Test:
    if op is Op.GLOBAL and key in vars(builtins):
        return lambda names: names[key] if key in names else vars(builtins)[key]
    return operator.attrgetter(key) if op is Op.ATTRIBUTE else operator.itemgetter(key)


def _setting(name: str) -> Test:
    """`os.environ.get` takes a microsecond to find that a name is not there."""
    read, key = os.environ._data.get, os.fsencode(name)  # type: ignore[attr-defined]
    return lambda _: read(key, b"")


def _never(value: object) -> bool:
    return False


def _same(a: Any, b: Any) -> bool:
    """Equal in type and value, all the way down; the two zeros differ."""
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    is_float = isinstance(a, float | np.floating)
    return a is b or bool(a == b and (not is_float or math.copysign(1, a) == math.copysign(1, b)))
