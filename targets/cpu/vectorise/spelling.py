"""Spells registers and primitives in C.

A primitive is an operator, a row of the table here, or a macro of templates/cpu_vectors.jinja. A
macro may ask for `t`, the register of the result, `a`, that of the first operand that has one, `m`,
the type in memory, and `need`, which gives the name of another primitive.
"""

from __future__ import annotations

from typing import NamedTuple

from polykern.targets.c.dialect import C_TYPES, Code, Precedence
from polykern.targets.c.expressions import INFIX, PREFIX, Printer
from polykern.targets.c.halves import bits_of
from polykern.targets.cpu.vectorise.emitter import COMPARISONS
from polykern.targets.cpu.vectorise.registers import REGISTERS, Primitive, Register
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Pointer, Scalar, Type

RESERVED = frozenset(
    {"LANES", "UNALIGNED", "VECTOR", "X86", *(each.name for each in REGISTERS.values())}
)


class _Spelled:
    """A register or a type in memory, as the template needs it."""

    def __init__(self, type: Scalar | Register) -> None:
        self.type = type
        lane = type.lane if isinstance(type, Register) else bits_of(type) if type.is_half else type
        self.scalar, self.bits, self.is_signed = C_TYPES[lane], lane.bits, lane.is_signed
        self.count = "LANES" if self.bits <= 32 else "(LANES / 2)"
        size = lane.itemsize.bit_length() - 1
        self.letter, self.mode = "bwdq"[size], "qhsd"[size] + "i"  # as in the builtins' names
        self.builtin = ("char", "short", "int", "long long")[size]
        self.packed, self.real = ("pd", "double") if self.bits == 64 else ("ps", "float")

    @property
    def mask(self) -> _Spelled:
        assert isinstance(self.type, Register)
        return _Spelled(self.type.mask)

    def __str__(self) -> str:
        return str(self.type)


class _Lanewise(NamedTuple):
    """In its texts `{x}` is "ps" or "pd", `{i}` is "d" or "q", `{f}` is "f" for `float`, and
    `{top}` is the highest bit. A builtin takes integers as signed: `{operand}` is its type."""

    parameters: str
    lane: str = ""  # of the result, with the counter `l`
    whole: str = ""  # or else all of it
    avx512: str = ""
    avx2: str = ""


def _rounding(name: str, mode: int) -> _Lanewise:
    return _Lanewise(
        "a",
        f"__builtin_{name}{{f}}(a[l])",
        avx512=f"rndscale{{x}}_mask(a, {mode}, a, -1, 4)",
        avx2=f"round{{x}}256(a, {mode})",
    )


def _extreme(name: str, symbol: str) -> _Lanewise:
    chosen = f"({{mask}})(a {symbol} b)"
    instruction, operands = f"{{extreme}}{name}{{kind}}", "({operand})a, ({operand})b"
    return _Lanewise(
        "a b",
        whole=f"({{t}})((({{mask}})a & {chosen}) | (({{mask}})b & ~{chosen}))",
        avx512=f"{instruction}512_mask({operands}, ({{operand}})a, -1{{rounding}})",
        avx2=f"{instruction}256({operands})",
    )


_LANEWISE = {
    "splat": _Lanewise("value", whole="value - ({t}){{0}}"),
    "select": _Lanewise("mask a b", whole="({t})((mask & ({mask})a) | (~mask & ({mask})b))"),
    "reverse": _Lanewise("a", whole="{permute}(a, a, {count} - 1 - {iota}())"),
    "min": _extreme("min", "<"),  # of floats, it gives `b` if either is NaN
    "max": _extreme("max", ">"),
    "abs": _Lanewise(
        "a",
        whole="(a ^ a >> {top}) - (a >> {top})",
        avx512="pabs{i}512_mask(a, a, -1)",
        avx2="pabs{i}256(a)",
    ),
    "sqrt": _Lanewise(
        "a", "__builtin_sqrt{f}(a[l])", avx512="sqrt{x}512_mask(a, a, -1, 4)", avx2="sqrt{x}256(a)"
    ),
    "fma": _Lanewise(
        "a b c",
        "__builtin_fma{f}(a[l], b[l], c[l])",
        avx512="vfmadd{x}512_mask(a, b, c, -1, 4)",
        avx2="vfmadd{x}256(a, b, c)",
    ),
    **{
        name: _rounding(name, mode)
        for mode, name in enumerate(("rint", "floor", "ceil", "trunc"), 8)
    },
    "popcount": _Lanewise("a", "__builtin_popcountll(a[l])"),
    "clz": _Lanewise(
        "a",
        "a[l] ? __builtin_clzll(a[l]) + {top} - 63 : {top} + 1",
        avx512="vplzcnt{i}_512_mask(({mask})a, ({mask})a, -1)",
    ),
}
_UNMASKED_OPERANDS = {"load": 1, "store": 2, "load_strided": 1}

_Signature = tuple[str, Type | None, tuple[Type, ...], tuple[tuple[str, int], ...]]


class Spelling:
    def __init__(self, printer: Printer) -> None:
        self._printer = printer
        self._hints: dict[_Signature, str] = {}

    def type(self, register: Register) -> str:
        definitions, spelled = self._printer.definitions, _Spelled(register)
        if "lanes" not in definitions:
            definitions["lanes"] = self._printer.macros("vector_prologue")
            for each in map(_Spelled, REGISTERS.values()):
                definitions[each.type] = (
                    f"typedef {each.scalar} {each} __attribute__((vector_size(4 * LANES)));"
                )
        return str(spelled)

    def call(self, function: Primitive, operands: tuple[ir.Expr, ...]) -> Code:
        printer, name = self._printer, function.name
        result = function.results[0].type if function.results else None
        if name in ("has_fma", "end_of_run"):  # scalars
            hint = "_".join(
                [name, *(str(value).replace("-", "minus") for _, value in function.options)]
            )
            called = printer.require(name, hint, **dict(function.options))
            return Code(f"{called}({', '.join(map(printer.text, operands))})")
        self.type(REGISTERS[Scalar.INT32])
        match name, operands:
            case "LANES", ():
                return Code(name)
            case "table", (ir.Lookup() as item,):
                return Code(printer.lookup(item).text.partition("[")[0])
            case "first_lane", (value,):
                return Code(f"{printer.code(value).within(Precedence.POSTFIX)}[0]")
            case "lowest_bit", (bits,):
                return Code(f"__builtin_ctzll({printer.text(bits)})")
            case "convert", (value,):
                return Code(f"__builtin_convertvector({printer.text(value)}, {result})")
            case "reinterpret", (value,):
                return self._as(printer.code(value), result)
            case _, (value,) if name in PREFIX:
                return printer.prefix(PREFIX[name], printer.code(value))
            case _, (left, right) if name in INFIX:
                # An operator spreads a scalar over the lanes by itself.
                second = _scalar(right)
                first = _scalar(left) if second is right and name not in ("shl", "shr") else left
                code = printer.join(name, printer.code(first), printer.code(second))
                is_long = name in COMPARISONS and result is REGISTERS[Scalar.INT64]
                return self._as(code, result) if is_long else code  # C's may be of `long`
        types = (
            each.type.element if isinstance(each.type, Pointer) else each.type for each in operands
        )
        result = result if isinstance(result, Register) else None
        called = self._require(name, result, tuple(types), function.options)
        return Code(f"{called}({', '.join(map(printer.text, operands))})")

    def _as(self, code: Code, type: Type | None) -> Code:
        return Code(f"({type}){code.within(Precedence.UNARY)}", Precedence.UNARY)

    def _need(self, name: str, result: _Spelled | None, *operands: _Spelled, **options: int) -> str:
        types = tuple(operand.type for operand in operands)
        return self._require(name, result.type if result else None, types, tuple(options.items()))

    def _require(
        self,
        name: str,
        result: Type | None,
        types: tuple[Type, ...],
        options: tuple[tuple[str, int], ...],
    ) -> str:
        signature = name, result, types, options
        if signature in self._hints:
            return self._hints[signature]
        registers = [each for each in types if isinstance(each, Register)]
        memory = [each for each in types if isinstance(each, Scalar)][-1:] * (name != "splat")
        first = registers[0] if registers else None
        own = result if isinstance(result, Register) else first
        assert own
        unmasked = (
            dict(options).get("stride", 0) + 1
            if name == "store_records"
            else _UNMASKED_OPERANDS.get(name)
        )
        masked = len(types) > (unmasked or len(types))
        halves = name in ("gather", "load_tile") and registers[-2] is registers[-1] is not own.mask
        shown = memory or dict.fromkeys([first, own] if name in ("widen", "pack") else [own])
        words = (name, *shown, *dict(options).values(), *["masked"] * masked, *["far"] * halves)
        arguments: dict[str, object] = {
            "t": _Spelled(own),
            "a": first and _Spelled(first),
            **dict(options),
        }
        arguments |= {"m": memory and _Spelled(memory[0]), "masked": masked, "halves": halves}
        if name in _LANEWISE:
            name, arguments = "lanewise", arguments | self._lanewise(_LANEWISE[name], _Spelled(own))
        found = self._hints[signature] = self._printer.require(
            f"vector_{name}",
            "_".join(map(str, words)),
            need=self._need,
            scalar=lambda text: self._float16(text, widens=own.lane.is_float),
            **arguments,
        )
        return found

    def _lanewise(self, row: _Lanewise, t: _Spelled) -> dict[str, object]:
        assert isinstance(t.type, Register)
        is_float, sign = t.type.lane.is_float, "s" if t.is_signed else "u"
        fields = {
            "t": t,
            "mask": t.mask,
            "count": t.count,
            "top": t.bits - 1,
            "x": t.packed,
            "i": t.letter,
        }
        fields |= {"f": "f" * (t.bits == 32), "operand": t if is_float else t.mask}
        fields |= {
            "extreme": "p" * (not is_float),
            "kind": t.packed if is_float else sign + t.letter,
        }
        fields |= {"rounding": ", 4" * is_float}
        if "{permute}" in row.whole:
            fields |= {
                "permute": self._need("permute", t, t, t, t.mask),
                "iota": self._need("iota", t.mask),
            }
        forms = [
            (lanes, text.format(**fields))
            for lanes, text in ((16, row.avx512), (8, row.avx2))
            if text
        ]
        types = {"value": t.scalar, "mask": t.mask}
        return {
            "parameters": ", ".join(
                f"{types.get(each, t)} {each}" for each in row.parameters.split()
            ),
            "forms": [
                (lanes, text.partition("(")[0], f"__builtin_ia32_{text}") for lanes, text in forms
            ],
            "lane": row.lane.format(**fields),
            "whole": row.whole.format(**fields),
        }

    def _float16(self, text: str, widens: bool) -> str:
        """The scalar conversion."""
        types = Scalar.FLOAT16, Scalar.FLOAT32
        source, target = types if widens else types[::-1]
        return self._printer.text(builder.cast(self._printer.verbatim(text, source), target))


def _scalar(operand: ir.Expr) -> ir.Expr:
    match operand:
        case ir.Call(Primitive(name="splat"), (value,)):
            return value
    return operand
