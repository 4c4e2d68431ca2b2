"""Branches, calls and endings."""

from tests.emulators.ptx.parsing import Unknown
from tests.emulators.ptx.table import UNTYPED, meaning


@meaning("bra")
def _(op, label):
    op.take("uni")
    return f"goto {label};"


@meaning("brx")
def _(op, index, targets):
    op.require("idx")
    op.take("uni")
    return f"goto *{targets}[{index}];"


@meaning("call")
def _(op, *operands):
    """A function is given the address of its result, and then those of its arguments."""
    op.take("uni")
    names = [operand for operand in operands if isinstance(operand, str)]
    if len(names) > 1:  # through a pointer, with a prototype
        raise Unknown
    addresses = (f"(u64){name}" for part in operands if isinstance(part, tuple) for name in part)
    return f"{names[0]}({', '.join(addresses)});"


@meaning("ret exit trap")
def _(op):
    op.take("uni")
    return {"ret": "return;", "exit": "emulator_exit();", "trap": "__builtin_trap();"}[op.name]


@meaning("nanosleep", (*UNTYPED, "u32"))
def _(op, duration):
    return "emulator_poll();"
