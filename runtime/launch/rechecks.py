"""The steps of a route, followed in Python.

They are written out as one function with a line for each, which runs several times as fast as a
loop over them. The function's text holds no user's value: each operand is one of its globals.
"""

from __future__ import annotations

import functools
import keyword
import math
import os
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from polykern.runtime.launch.routes import Held, Instruction, Op
from polykern.transpiler import conditions

Registers = list[Any]
# Given a call's arguments and keywords, the registers; or None if the call fails a test.
Rechecks = Callable[[tuple[Any, ...], dict[str, Any]], Registers | None]

_FETCHES = {
    Op.FIXED: "{a}",
    Op.ITEM: "{source}[{a}]",
    Op.ATTRIBUTE: "getattr({source}, {a})",
    Op.GLOBAL: "{source}[{a}] if {a} in {source} else {b}[{a}]",
}
_TESTS = {
    Op.IS: "{source} is {a}",
    Op.ALIAS: "{source} is r{step.a}",
    Op.SAME: "{source} is {a} or same({a}, {source})",
    Op.TYPE: "type({source}) is {a}",
    Op.LENGTH: "len({source}) == {a}",
    Op.LACKS: "{a} not in {source}",
    Op.SETTING: "environment.get({a}, b'') == {b}",
    Op.INTEGER: "{a} <= int({source}) <= {b}",
    Op.LARGE: "2**63 <= int({source}) < 2**64",
    Op.REAL: "{a} < float({source}) < {b} or ({c} and not isfinite(float({source})))",
}
_INFIX = {"add": " + ", "mul": " * ", "floor_div": " // "}
_FUNCTION = """
def rechecks(r0, r1):
    try:
        {lines}
    except Exception:  # the launch in full raises it again, with its advice
        return None
    return [{registers}]
"""


def rechecks(steps: list[Instruction]) -> Rechecks:
    # `os.environ.get` takes a microsecond to find that a name is not there.
    environment = os.environ._data  # type: ignore[attr-defined]
    names: dict[str, Any] = {"environment": environment, "isfinite": math.isfinite, "same": _same}
    names |= {"holds": _holds, **conditions.OPERATIONS}
    lines, registers = [], ["r0", "r1"]
    for number, step in enumerate(steps):
        if step.op is Op.SETTING:
            step = step._replace(a=os.fsencode(step.a), b=os.fsencode(step.b))
        operands = {operand: f"{operand}{number}" for operand in "abc"}
        names |= {name: getattr(step, operand) for operand, name in operands.items()}
        source = registers[step.source]
        if step.op in _FETCHES:
            registers.append(f"r{len(registers)}")
            lines.append(f"{registers[-1]} = {_fetch(step).format(source=source, **operands)}")
        elif step.op is Op.CALL:
            given = ", ".join([source, *(registers[k] for k in (step.b, step.c) if k)])
            registers.append(f"r{len(registers)}")
            lines.append(f"{registers[-1]} = {operands['a']}({given})")
        elif step.op in _TESTS:
            test = _TESTS[step.op].format(source=source, step=step, **operands)
            lines.append(f"if not ({test}): return None")
        elif step.op is Op.TRUTH:  # from here on the register stands for this
            lines.append(f"{source} = bool({source})")
        elif step.op is Op.TEST and step.a:
            lines.append(f"if {_spelled(step.b)} < 0: return None")
        elif step.op is Op.TEST:  # as the launch in full decides it, overflow and all
            lines.append(f"if holds({operands['b']}, ({', '.join(registers)})): return None")
    text = _FUNCTION.format(lines="\n        ".join(lines), registers=", ".join(registers))
    # Python tunes code to the globals that it runs with, so each route has a copy.
    return types.FunctionType(_compiled(text).replace(), names)


def _fetch(step: Instruction) -> str:
    name = step.a
    if step.op is Op.ATTRIBUTE and name.isascii() and name.isidentifier():
        return _FETCHES[step.op] if keyword.iskeyword(name) else f"{{source}}.{name}"
    return _FETCHES[step.op]


def _spelled(term: Any) -> str:
    """Exactly, however large its parts."""
    match term:
        case conditions.Applied(name, operands) if name in _INFIX:
            return f"({_INFIX[name].join(map(_spelled, operands))})"
        case conditions.Applied(name, operands):
            return f"{name}({', '.join(map(_spelled, operands))})"
        case Held(register):
            return f"int(r{register})"
    return repr(term)


def _holds(condition: conditions.Condition, registers: Registers) -> bool:
    return conditions.holds(condition, lambda held: int(registers[held.register]))


@functools.lru_cache(maxsize=256)
def _compiled(text: str) -> types.CodeType:
    defined: dict[str, types.FunctionType] = {}
    exec(text, defined)
    return defined["rechecks"].__code__


def _same(a: Any, b: Any) -> bool:
    """Equal in type and value, all the way down; the two zeros differ."""
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    is_float = isinstance(a, float | np.floating)
    return a is b or bool(a == b and (not is_float or math.copysign(1, a) == math.copysign(1, b)))
