"""`sorted`, of a constant number of items."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import cast

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import holders
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core import calls, kinds, numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    NONE,
    List,
    Number,
    Record,
    Tuple,
    Value,
    children,
    computed_now,
    is_known,
    is_none,
    leaves,
)
from polykern.transpiler.frontend.operators import members, sequences
from polykern.transpiler.frontend.operators.requirements import refuse_if
from polykern.transpiler.ir import nodes as ir

_MOST_ITEMS = 32  # that vary, since the code grows with their square

Precedes = Callable[[Tuple, Tuple], Number]


@lowers(sorted)
def _sorted(
    frame: Frame, iterable: Value, /, *, key: Value = NONE, reverse: Value | None = None
) -> Value:
    descends = reverse and numbers.constant_integer(reverse, "`reverse`")
    node, entries = frame.call, []  # each is an item, and then its key if that is something else
    for copy, item in enumerate(sequences.all_items(frame, iterable, "sorted()")):
        item = frame.kept(computed_now(item, "sorted()"), "item")
        with frame.repeated(copy):
            frame.call = node
            rank = () if is_none(key) else (frame.kept(calls.call(frame, key, [item], {}), "key"),)
        entries.append(Tuple((item, *rank)))

    def is_less(a: Tuple, b: Tuple) -> Number:
        frame.call = node
        return members.compare(frame, "<", a.items[-1], b.items[-1])

    def precedes(a: Tuple, b: Tuple) -> Number:
        """Strictly, so that equal items keep their order, in either direction."""
        return is_less(b, a) if descends else is_less(a, b)

    if all(is_known(leaf) for entry in entries for leaf in leaves(entry.items[-1])):
        entries.sort(
            key=functools.cmp_to_key(lambda a, b: -_decided(is_less(a, b))), reverse=bool(descends)
        )
    elif len(entries) > 1:
        entries = _exchanged(frame, entries, precedes)
    return List(tuple(entry.items[0] for entry in entries))


def _decided(test: Number) -> int:
    return numbers.constant_integer(test, "the order of these constants")


def _exchanged(frame: Frame, entries: list[Tuple], precedes: Precedes) -> list[Tuple]:
    """An insertion sort with no loop. It swaps only neighbours, so it is stable."""
    if len(entries) > _MOST_ITEMS:
        raise CompileError(
            f"sorted() takes at most {_MOST_ITEMS} items that vary, not {len(entries)}",
            hint="sort them with loops, in an array from pk.private",
        )
    values: list[Value] = [*entries]
    try:
        joined = functools.reduce(lambda a, b: kinds.join(a, b, frame.widths), values)
    except CompileError as error:
        raise CompileError(
            f"sorted() needs items of one type, but {error.message}",
            hint="sort their positions: sorted(range(len(t)), key=...)",
        ) from None
    kind = kinds.runtime_kind(joined)
    assert isinstance(kind, Tuple)

    def place(name: str) -> tuple[Tuple, list[ir.Var]]:
        names = name, f"{name}_key"
        parts = [kinds.instantiate(*pair) for pair in zip(kind.items, names, strict=False)]
        return Tuple(tuple(v for v, _ in parts)), [var for _, held in parts for var in held]

    places = [place(f"sorted_{k}") for k in range(len(entries))]
    values = [holders.conformed(frame, entry, kind) for entry in entries]
    for entry, (_, variables) in zip(values, places, strict=True):
        for pair in zip(variables, kinds.flatten(entry, kind, frame.widths), strict=True):
            frame.emit(ir.Assign, *pair)
    for last in range(1, len(places)):
        for k in range(last, 0, -1):
            (left, firsts), (right, seconds) = places[k - 1], places[k]
            test = precedes(right, left)
            with frame.nested() as swapping:
                for a, b in zip(firsts, seconds, strict=True):
                    spare = ir.Var("swapped", a.type, generated=True)
                    for pair in (spare, a), (a, b), (b, spare):
                        frame.emit(ir.Assign, *pair)
            frame.emit(ir.If, test.expr, tuple(swapping))
    if len(places) > 2 and frame.is_checked:  # two take one comparison, as they do in Python
        for (left, _), (right, _) in itertools.pairwise(places):
            _refuse_nan(frame, left, right, precedes)
    return [cast(Tuple, holders.one_of(entry, values)) for entry, _ in places]


def _refuse_nan(frame: Frame, left: Tuple, right: Tuple, precedes: Precedes) -> None:
    """Of neighbours. If a NaN leaves them in no order, Python's depends on which pairs its sort
    happens to compare, and that differs between its versions."""
    floats = [number for entry in (left, right) for number in _floats(entry.items[-1])]
    if floats:
        tests = (members.compare(frame, "!=", number, number) for number in floats)
        has_nan = functools.reduce(functools.partial(primitives.both, "logical_or"), tests)
        is_open = primitives.both(
            "logical_and", primitives.negation(precedes(left, right)), has_nan
        )
        refuse_if(frame, is_open, "a NaN has no place in a sorted list; np.sort() puts it last")


def _floats(key: Value) -> Iterator[Number]:
    if isinstance(key, Number) and key.type.is_float:
        yield key
    for part in key.items if isinstance(key, Record) else children(key):
        yield from _floats(part)
