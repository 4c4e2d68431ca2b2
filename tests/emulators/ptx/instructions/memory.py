"""Loads, stores, atomics and addresses.

A shared address is an offset in `shared_window`. Every other address is the host's own.
"""

from tests.emulators.ptx.instructions.floats import computed, flushed
from tests.emulators.ptx.instructions.integers import combined
from tests.emulators.ptx.parsing import Unknown
from tests.emulators.ptx.table import FLOATS, NUMBERS, meaning, stored, width

_SPACES = ("global", "shared", "shared::cta", "local", "const", "param")
# One thread runs at a time, so every access is as strongly ordered as it can ask to be.
_ORDERS = ("weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc")
_SCOPES = ("cta", "gpu", "gl", "sys")
_CACHE_HINTS = (
    *("nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1", "L2", "L1::no_allocate"),
    *(f"L1::evict_{when}" for when in ("normal", "unchanged", "first", "last")),
    *(f"L2::{size}B" for size in (64, 128, 256)),
)


def _space(op) -> str:
    return (op.take(*_SPACES) or "generic").removesuffix("::cta")


def cells(op, address: str, count: int = 1) -> str:
    """Declares `cell`, which points at so many values. A bad address is a fault."""
    space, type = _space(op), stored(op.type)
    reach = f"reach_{space}" if space in ("shared", "generic") else "emulator_reach"
    op.ignore(*_ORDERS, *_SCOPES, *_CACHE_HINTS)
    return f"{type}* const cell = {reach}({address}, {count * width(type) // 8});"


def _vector(op, operand) -> tuple[str, ...]:
    op.take("v2", "v4", "v8")
    return operand if isinstance(operand, tuple) else (operand,)


@meaning("ld ldu", NUMBERS)
def _(op, d, address):
    poll = "emulator_poll();" if op.take("volatile", "relaxed", "acquire") else ""
    parts = _vector(op, d)
    loads = " ".join(f"{part} = cell[{k}];" for k, part in enumerate(parts))
    return f"{{ {poll} {cells(op, address, len(parts))} {loads} }}"


@meaning("st", NUMBERS)
def _(op, address, a):
    parts = _vector(op, a)
    stores = " ".join(f"cell[{k}] = {part};" for k, part in enumerate(parts))
    return f"{{ {cells(op, address, len(parts))} {stores} }}"


@meaning("atom", NUMBERS)
def _atomic(op, d, address, b, c=None):
    name = op.require("add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas")
    type = stored(op.type)
    if op.type in FLOATS:
        new = _float_sum(op, b)
    else:
        b = f"({type}){b}"
        new = {
            "inc": f"old >= {b} ? 0 : old + 1",
            "dec": f"old == 0 || old > {b} ? {b} : old - 1",
            "exch": b,
            "cas": f"old == {b} ? {c} : old",
        }.get(name) or combined(name, type, "old", b)
    wait = "emulator_poll();" + " emulator_contend();" * (name == "cas")
    return f"{{ {wait} {cells(op, address)} const {type} old = *cell; *cell = {new}; {d} = old; }}"


def _float_sum(op, b) -> str:
    if isinstance(b, tuple):
        raise Unknown
    op.take("noftz")
    exact = computed(op, "{0} + {1}", "old", b)
    if op.type != "f32":
        return exact
    # In global memory, this one flushes subnormal numbers whatever the compiler's options.
    rough = flushed("f32", computed(op, "{0} + {1}", flushed("f32", "old"), flushed("f32", b)))
    return f"is_shared((u64)cell) ? {exact} : {rough}"


@meaning("red", NUMBERS)
def _(op, address, b):
    return _atomic(op, "sink", address, b)


@meaning("cvta", ("u64",))
def _(op, d, a):
    sign = "-" if op.take("to") else "+"
    return f"{d} = (u64){a} {sign} {'(u64)shared_window' if _space(op) == 'shared' else 0};"


@meaning("isspacep")
def _(op, d, a):
    shared, local = f"is_shared({a})", f"emulator_is_private({a})"
    tests = {"shared": shared, "local": local, "global": f"!{shared} && !{local}"}
    return f"{d} = {tests[op.require(*tests)]};"


@meaning("membar fence prefetch prefetchu")
def _(op, address=None):
    op.ignore(*_SPACES, *_ORDERS, *_SCOPES, *_CACHE_HINTS)
    return ";"
