"""`mov` and `cvt`."""

from tests.emulators.ptx.instructions.floats import ROUNDINGS, flushed, limited, number
from tests.emulators.ptx.instructions.integers import clamped
from tests.emulators.ptx.parsing import Unknown
from tests.emulators.ptx.table import (
    FLOATS,
    HALVES,
    INTEGERS,
    PAIRS,
    TYPES,
    bounds,
    meaning,
    stored,
    width,
)

_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@meaning("mov", TYPES)
def _(op, d, a):
    if isinstance(a, tuple):
        step = width(op.type) // len(a)
        parts = (f"(u64)(u{step}){part} << {k * step}" for k, part in enumerate(a))
        return f"{d} = {' | '.join(parts)};"
    if isinstance(d, tuple):
        step = width(op.type) // len(d)
        return " ".join(f"{part} = (u{step})({a} >> {k * step});" for k, part in enumerate(d))
    return f"{d} = ({stored(op.type)}){a};"


@meaning("cvt", (*INTEGERS, "f32", "f64", *HALVES))
def _(op, d, *sources):
    if len(op.types) != 2:
        raise Unknown
    wanted, given = op.types
    flushes, whole = op.take("ftz"), op.take(*_TO_WHOLE)

    def value(source):
        if given in INTEGERS:
            return f"({given}){source}"
        value = number(given, source, flushes and given == "f32")
        return f"{_TO_WHOLE[whole]}({value})" if whole else value

    if wanted in INTEGERS:
        return f"{d} = {_integer(op, *map(value, sources))};"
    rounding, limit = op.take(*ROUNDINGS) or "rn", op.take("sat", "relu")
    type = wanted.removesuffix("x2")

    def bits(source):
        result = value(source)
        if rounding != "rn":
            result = f"round_to({result}, {type.upper()}, {ROUNDINGS[rounding]})"
        result = f"from_{type}({limited(limit, result)})"
        return flushed(type, result) if flushes and type == "f32" else result

    results = list(map(bits, sources))
    return f"{d} = {'(u32){} << 16 | {}'.format(*results) if wanted in PAIRS else results[0]};"


def _integer(op, value: str) -> str:
    wanted, given = op.types
    saturates = op.take("sat")
    if given not in FLOATS:
        return clamped(wanted, value) if saturates else f"({wanted}){value}"
    low, high = bounds(wanted)
    of_nan = 1 << width(wanted) - 1 if 64 in map(width, op.types) else 0
    return f"({wanted})saturate({value}, {low}ll, {high}ull, {of_nan}ull)"
