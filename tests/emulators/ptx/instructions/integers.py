"""Integer arithmetic, logic and bit fields. The C is compiled with -fwrapv."""

from tests.emulators.ptx.table import BITS, INTEGERS, SIGNED, bounds, meaning, width

OPERATORS = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^"}


def clamped(type: str, value: str) -> str:
    low, high = bounds(type)
    return f"({type})clamp({value}, {low}ll, {high}ull)"


def combined(name: str, type: str, a: str, b: str) -> str:
    """Also for atomics and reductions."""
    a, b = f"({type}){a}", f"({type}){b}"
    if name in ("min", "max"):
        return f"({a} {'<' if name == 'min' else '>'} {b} ? {a} : {b})"
    return f"({type})({a} {OPERATORS[name]} {b})"


def _doubled(type: str) -> str:
    return f"{type[0]}{2 * width(type)}"


def _product(op, a, b) -> tuple[str, str]:
    """The part of it that the opcode asks for, and its type."""
    t, wide, part = op.type, _doubled(op.type), op.require("lo", "hi", "wide")
    if op.name.endswith("24"):
        a, b = (f"(s64)(({t})((u32){x} << 8) >> 8)" for x in (a, b))
        return f"({t})({a} * {b} >> {16 if part == 'hi' else 0})", t
    if part == "lo":
        return f"({t})(({t}){a} * ({t}){b})", t
    whole = f"({wide})({t}){a} * ({wide})({t}){b}"
    return (f"({t})({whole} >> {width(t)})", t) if part == "hi" else (f"({wide})({whole})", wide)


def _sum(op, type, d, a, b) -> str:
    """Or difference, with any carry or saturation."""
    name = "sub" if op.name.startswith("sub") else "add"
    sign, carries_in, carries_out = OPERATORS[name], op.name.endswith("c"), op.take("cc")
    if op.take("sat"):
        return f"{d} = {clamped(type, f'(s64)({type}){a} {sign} ({type}){b}')};"
    if not (carries_in or carries_out):
        return f"{d} = {combined(name, type, a, b)};"
    bits = width(type)
    total = f"(u128)(u{bits}){a} {sign} (u{bits}){b} {sign} {'carry' if carries_in else 0}"
    carry = f"carry = total >> {bits} != 0;" if carries_out else ""
    return f"{{ const u128 total = {total}; {d} = total; {carry} }}"


@meaning("add sub addc subc", INTEGERS)
def _(op, d, a, b):
    return _sum(op, op.type, d, a, b)


@meaning("mul mul24", INTEGERS)
def _(op, d, a, b):
    return f"{d} = {_product(op, a, b)[0]};"


@meaning("mad madc mad24", INTEGERS)
def _(op, d, a, b, c):
    product, type = _product(op, a, b)
    return _sum(op, type, d, product, c)


@meaning("div rem", INTEGERS)
def _(op, d, a, b):
    a, b = f"({op.type}){a}", f"({op.type}){b}"
    result, negated = (f"{a} / {b}", f"-{a}") if op.name == "div" else (f"{a} % {b}", "0")
    if op.type in SIGNED:  # x86 traps on the lowest number over -1
        result = f"{b} == -1 ? {negated} : {result}"
    return f"{d} = {b} == 0 ? -1 : {result};"  # the ISA allows any value


@meaning("min max and or xor", (*INTEGERS, "pred"))
def _(op, d, a, b):
    return f"{d} = {combined(op.name, op.type, a, b)};"


@meaning("abs neg not cnot", (*INTEGERS, "pred"))
def _(op, d, a):
    a, complement = f"({op.type}){a}", "!" if op.type == "pred" else "~"
    forms = {"abs": f"{a} < 0 ? -{a} : {a}", "neg": f"-{a}", "not": complement + a, "cnot": f"!{a}"}
    return f"{d} = {forms[op.name]};"


@meaning("sad", INTEGERS)
def _(op, d, a, b, c):
    return f"{d} = {c} + {combined('max', op.type, a, b)} - {combined('min', op.type, a, b)};"


@meaning("dp2a dp4a", INTEGERS)
def _(op, d, a, b, c):
    count, first = int(op.name[2]), 2 * (op.take("lo", "hi") == "hi")
    step, (left, right) = 32 // count, (type[0] for type in op.types)
    terms = (
        f"({left}{step})({a} >> {step * k}) * ({right}8)({b} >> {8 * (first + k)})"
        for k in range(count)
    )
    return f"{d} = {c} + {' + '.join(terms)};"


@meaning("shl shr", INTEGERS)
def _(op, d, a, b):
    a, b, bits = f"({op.type}){a}", f"(u32){b}", width(op.type)
    beyond = f"{a} >> {bits - 1}" if op.type in SIGNED else "0"
    return f"{d} = {b} < {bits} ? {a} {'<<' if op.name == 'shl' else '>>'} {b} : {beyond};"


@meaning("shf", BITS)
def _(op, d, low, high, count):
    wraps = op.require("wrap", "clamp") == "wrap"
    count = f"({count} & 31)" if wraps else combined("min", "u32", count, "32")
    shift = f"<< {count} >> 32" if op.require("l", "r") == "l" else f">> {count}"
    return f"{d} = ((u64){high} << 32 | (u32){low}) {shift};"


@meaning("popc clz brev", BITS)
def _(op, d, a):
    a, bits = f"({op.type}){a}", width(op.type)
    forms = {
        "popc": f"__builtin_popcountll({a})",
        "clz": f"{bits} - bit_length({a})",
        "brev": f"__builtin_bitreverse{bits}({a})",
    }
    return f"{d} = {forms[op.name]};"


@meaning("bfind", INTEGERS)
def _(op, d, a):
    a = f"({op.type}){a}"
    length = f"bit_length({a} < 0 ? ~{a} : {a})"
    found = f"{width(op.type)} - {length}" if op.take("shiftamt") else f"{length} - 1"
    return f"{d} = {length} ? {found} : -1;"


@meaning("bfe", INTEGERS)
def _(op, d, a, start, length):
    return f"{d} = extract(({op.type}){a}, {start}, {length}, {int(op.type in SIGNED)});"


@meaning("bfi", BITS)
def _(op, d, field, base, start, length):
    return f"{d} = insert({field}, {base}, {start}, {length});"


@meaning("prmt", BITS)
def _(op, d, a, b, selectors):
    return f"{d} = permute({a}, {b}, {selectors});"


@meaning("lop3", BITS)
def _(op, d, a, b, c, table):
    return f"{d} = look_up_bits({a}, {b}, {c}, {table});"
