"""Further launches of a `BOUNDS` program: at random, and on both sides of a condition."""

import math
import operator
import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polykern.transpiler.conditions import Applied, Condition, Given, Term
from tests.support.random_kernels.accesses import BY_ROW
from tests.support.random_kernels.indices import LARGE, MODEST, REACH
from tests.support.random_kernels.programs import Program
from tests.support.random_kernels.vectors import SHAPED

Knob = tuple[str, int | None]  # an int argument, or an axis of an array or of the launch
_LONGEST = {"vast": 1 << 34, "ndrange": 24, "groups": 4}
_FLOATS = {"fraction": (0.0, 0.1, 0.3, 0.7, 1.0, -0.6, 1.1), "now": (1e9 + 2, 1e9 + 4.5, 1e9 - 1)}
_CUTS = ([None], [1, None], [None, None, -1], [None, None, 2], [3, None])
_APPLIED = {"add": lambda *terms: sum(terms), "mul": lambda *terms: math.prod(terms)}
_APPLIED |= {"min": min, "max": max, "floor_div": operator.floordiv}
_APPLIED |= {"shl": lambda number, count: number << min(count, 128)}


def knobs(program: Program) -> dict[Knob, int]:
    found: dict[Knob, int] = {}
    grid = {k: {"shape": v} for k, v in program.launch.items() if k != "group_size"}
    for name, given in (dict(zip(program.names, program.arguments, strict=True)) | grid).items():
        if isinstance(given, int):
            found[name, None] = given
        elif isinstance(given, dict) and "value" in given:
            found[name, None] = given["value"]
        elif isinstance(given, dict):
            found |= {(name, axis): size for axis, size in enumerate(given.get("shape", ()))}
    return found


def turned(program: Program, changes: dict[Knob, int]) -> Program:
    """An array with a row for each work-item follows the launch, unless it is itself changed."""

    def sizes(name: str, old: Sequence[int]) -> list[int]:
        return [changes.get((name, axis), size) for axis, size in enumerate(old)]

    launch = {name: sizes(name, old) for name, old in program.launch.items()}
    items = math.prod(map(math.prod, launch.values()))
    changes = {(name, 0): items for name in BY_ROW} | changes

    def changed(name: str, given):
        match given:
            case {"shape": shape}:
                return given | {"shape": sizes(name, shape)}
            case {"value": value}:
                return given | {"value": changes.get((name, None), value)}
        return changes.get((name, None), given)

    arguments = list(map(changed, program.names, program.arguments))
    return replace(program, arguments=arguments, launch=launch)


def _limits(program: Program, name: str) -> tuple[int, int]:
    if name == "scalar":
        limits = np.iinfo(program.arguments[program.names.index(name)]["type"])
        return limits.min, limits.max
    return (-REACH[name], REACH[name]) if name in REACH else (0, _LONGEST.get(name, 2 * MODEST))


def shaken(program: Program, chooser: random.Random) -> Program:
    """With other data, and a few of its numbers changed."""
    pick, changes = chooser.choice, {}
    for (name, axis), value in knobs(program).items():
        if name in BY_ROW or name in SHAPED:
            changes |= {(name, axis): max(value - 1, 0)} if chooser.random() < 0.01 else {}
        elif chooser.random() < 0.4:
            low, high = _limits(program, name)
            values = [value - 1, value + 1, 0, *chooser.choices(range(1, 10), k=5)]
            values += [-1, -chooser.randrange(10)] * (low < 0)
            if high > 2 * MODEST:
                edges = [*LARGE, *LARGE[-4:], 1 << 40, 1 << 62, high]
                values += [pick((1, 1, -1)) * pick(edges) + pick((0, 0, -1, -3)) for _ in range(9)]
            changes[name, axis] = min(max(pick(values), low + (name in program.launch)), high)
    program = turned(program, changes)
    arguments = dict(zip(program.names, program.arguments, strict=True))
    arguments |= {name: pick(values) for name, values in _FLOATS.items() if name in arguments}
    for name in (name for name in ("keys", "hashes") if name in arguments):
        arguments[name] = arguments[name] | {"values": pick(("tame", "near", "wild"))}
    if {"totals", "also"} <= arguments.keys():
        alias = {"same_as": program.names.index("totals"), "cuts": pick(_CUTS)}
        arguments["also"] = pick((alias, arguments["also"], arguments["totals"]))
    return replace(program, arguments=list(arguments.values()), seed=chooser.getrandbits(16))


def around(program: Program, condition: Condition, chooser: random.Random) -> list[Program]:
    """The launches that just meet the condition and just fail it, if one number can decide that."""
    values = knobs(program)
    named = list(dict.fromkeys(_knobs_of(condition)))
    if not named or not values.keys() >= set(named) or any(name in BY_ROW for name, _ in named):
        return []
    knob = chooser.choice(named)

    def holds(value: int) -> bool:
        return _holds(condition, values | {knob: value})

    near, side = values[knob], holds(values[knob])
    for far in chooser.sample(_limits(program, knob[0]), 2):
        if holds(far) != side:
            while abs(far - near) > 1:
                middle = (near + far) // 2
                near, far = (middle, far) if holds(middle) == side else (near, middle)
            return [turned(program, {knob: value}) for value in (near, far)[:: 1 if side else -1]]
    return []


def meeting(program: Program, conditions: list[Condition], chooser: random.Random) -> Program:
    """Moved to just meet each condition that it fails, though that may undo an earlier move."""
    for condition in conditions:
        if not _holds(condition, knobs(program)):
            program = (around(program, condition, chooser) or [program])[0]
    return program


def _holds(condition: Condition, values: dict[Knob, int]) -> bool:
    try:
        return _value(condition, values) >= 0
    except (ZeroDivisionError, ValueError, KeyError):  # the last for a stride
        return False


def _knob(given: Given) -> Knob:
    if given.reference is None:
        return "ndrange" if given.part == "global_size" else "groups", given.axis
    name = str(given.reference)
    return {"value": (name, None), "shape": (name, given.axis)}.get(given.part, ("stride", None))


def _knobs_of(term: Term) -> list[Knob]:
    if isinstance(term, Applied):
        return [knob for operand in term.operands for knob in _knobs_of(operand)]
    return [_knob(term)] if isinstance(term, Given) else []


def _value(term: Term, values: dict[Knob, int]) -> int:
    if isinstance(term, Applied):
        return _APPLIED[term.name](*(_value(operand, values) for operand in term.operands))
    return values[_knob(term)] if isinstance(term, Given) else term
