"""Spells registers and primitives in C.

A primitive is an operator, or the macro `vector_NAME` of one of `TEMPLATES`. With a mask as its
last operand, a load or a store is `vector_NAME_masked`. A macro may ask for the options, and for:

- `t`, the register of the result, and `a`, that of the first operand that has one;
- `m`, the type in memory, and `halves`, which says that its indices take two registers;
- `need(name, result, *operands)`, which gives the name of another primitive;
- any register by its name, `float16`, `uint16` and `int32`;
- `cast(text, source, target)`, which gives a scalar conversion.
"""

from __future__ import annotations

from typing import NamedTuple

from polykern.targets.c.dialect import C_TYPES, Code, Precedence
from polykern.targets.c.expressions import INFIX, PREFIX, Printer
from polykern.targets.c.halves import bits_of
from polykern.targets.cpu.vectorise.emitter import COMPARISONS
from polykern.targets.cpu.vectorise.registers import (
    DOUBLES,
    FLOATS,
    INTS,
    LONGS,
    REGISTERS,
    UINTS,
    Primitive,
    Register,
    primitive,
)
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.types import Pointer, Scalar, Type

TEMPLATES = (
    "cpu_vectors.jinja",
    "cpu_vector_casts.jinja",
    "cpu_vector_memory.jinja",
    "cpu_vector_records.jinja",
)
RESERVED = frozenset(
    {"LANES", "UNALIGNED", "VECTOR", "X86", *(each.name for each in REGISTERS.values())}
)

# These are named by both their registers.
_CASTS = ("widen", "pack", "round_to_odd", "to_double", "truncate", "truncate_pair")
_UNMASKED_OPERANDS = {"load": 1, "store": 2, "load_strided": 1}


class _Spelled:
    """A register or a type in memory, as the templates need it."""

    def __init__(self, type: Scalar | Register) -> None:
        self.type = type
        self.lane = type.lane if isinstance(type, Register) else type
        held = bits_of(self.lane) if self.lane.is_half else self.lane
        self.scalar, self.bits = C_TYPES[held], held.bits
        self.is_signed, self.is_float = held.is_signed, held.is_float
        is_wide, size = self.bits == 64, held.itemsize.bit_length() - 1
        self.count = "(LANES / 2)" if is_wide else "LANES"
        self.all = f"(1u << {self.count}) - 1"  # a bit for each lane
        self.narrow = f"VECTOR({self.scalar}, LANES)" if self.bits < 32 else None
        self.real = DOUBLES if is_wide else FLOATS
        # Parts of the names of instructions and builtins, and the type that those take.
        self.letter, self.sign = "bwdq"[size], "s" if self.is_signed else "u"
        self.x86, self.neon, self.suffix = ("pd", "2d", "") if is_wide else ("ps", "4s", "f")
        self.mode = ("qi128", "hi256", "si512", "di512")[size]
        self.builtin = ("char", "short", "int", "long long")[size]

    @property
    def mask(self) -> _Spelled:
        return _Spelled(LONGS if self.bits == 64 else INTS)

    def numbers(self, lanes: int) -> str:
        """An initialiser that counts its lanes, where `LANES` is this."""
        return f"{{{', '.join(map(str, range(lanes * 32 // self.bits)))}}}"

    def __str__(self) -> str:
        return str(self.type)


_TYPES = {str(each): _Spelled(each) for each in REGISTERS.values()}
_TYPES |= {str(each): _Spelled(each) for each in (Scalar.FLOAT16, Scalar.UINT16, Scalar.INT32)}


class _Signature(NamedTuple):
    name: str
    result: Register | None
    operands: tuple[Type, ...]  # a pointer as its element
    options: tuple[tuple[str, int], ...]


class Spelling:
    def __init__(self, printer: Printer) -> None:
        self._printer = printer
        self._functions: dict[_Signature, str] = {}

    def type(self, register: Register) -> str:
        definitions = self._printer.definitions
        if "lanes" not in definitions:
            definitions["lanes"] = self._printer.macros("vector_prologue")
            for each in REGISTERS.values():
                definitions[each] = (
                    f"typedef {C_TYPES[each.lane]} {each} __attribute__((vector_size(4 * LANES)));"
                )
        return str(register)

    def call(self, function: Primitive, operands: tuple[ir.Expr, ...]) -> Code:
        printer, name = self._printer, function.name
        result = function.results[0].type if function.results else None
        if name in ("has_fma", "end_of_run", "finish_streams"):  # scalars
            hint = "_".join(
                [name, *(str(value).replace("-", "minus") for _, value in function.options)]
            )
            called = printer.require(name, hint, **dict(function.options))
            return Code(f"{called}({', '.join(map(printer.text, operands))})")
        self.type(INTS)
        match name, operands:
            case "LANES", ():
                return Code(name)
            case "table", (ir.Lookup() as item,):
                return Code(printer.lookup(item).text.partition("[")[0])
            case "first_lane", (value,):
                return Code(f"{printer.code(value).within(Precedence.POSTFIX)}[0]")
            case "lowest_bit", (bits,):
                return Code(f"__builtin_ctzll({printer.text(bits)})")
            case "convert", (value,) if result is DOUBLES:
                name = "to_double"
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
                is_long = name in COMPARISONS and result is LONGS
                return self._as(code, result) if is_long else code  # C's may be of `long`
            case "pack", _ if (
                result in (INTS, UINTS)
                and not function.options
                and (whole := _before_shifts(operands))
            ):
                assert result
                return printer.code(primitive(name, result, *whole, upper=1))
            # Between memory and floats, halves need not pass through a register of their bits.
            case "from_float16", (ir.Call(Primitive(name="load"), loaded),) if _has_halves(*loaded):
                name, operands = "load", loaded
            case "store", (at, ir.Call(Primitive(name="to_float16"), (value,)), *mask):
                operands = (at, value, *mask) if _has_halves(at) else operands
        types = (e.type.element if isinstance(e.type, Pointer) else e.type for e in operands)
        result = result if isinstance(result, Register) else None
        called = self._function(_Signature(name, result, tuple(types), function.options))
        return Code(f"{called}({', '.join(map(printer.text, operands))})")

    def _as(self, code: Code, type: Type | None) -> Code:
        return Code(f"({type}){code.within(Precedence.UNARY)}", Precedence.UNARY)

    def _function(self, signature: _Signature) -> str:
        if signature not in self._functions:
            self._functions[signature] = self._write(*signature)
        return self._functions[signature]

    def _write(
        self,
        name: str,
        result: Register | None,
        operands: tuple[Type, ...],
        options: tuple[tuple[str, int], ...],
    ) -> str:
        registers = [each for each in operands if isinstance(each, Register)]
        memory = [each for each in operands if isinstance(each, Scalar) and name != "splat"]
        memory = memory[:1] if name in ("stream", "load_spaced") else memory[-1:]
        own, given = result or registers[0], dict(options)
        unmasked = given["stride"] + 1 if name == "store_records" else _UNMASKED_OPERANDS.get(name)
        masked = ["masked"] * (len(operands) > (unmasked or len(operands)))
        halves = bool(memory) and own.bits == 32 and registers[-2:] == [LONGS, LONGS]
        converts = own is FLOATS and memory == [Scalar.FLOAT16]
        shown = [registers[0], own] if name in _CASTS else [*memory, own] if converts else memory
        words = name, *(shown or [own]), *given.values(), *masked, *["far"] * halves
        macro = [
            "vector",
            name,
            *masked,
            *["float16"] * (converts and name in ("extend", "shorten")),
        ]
        return self._printer.require(
            "_".join(macro),
            "_".join(map(str, words)),
            t=_Spelled(own),
            a=registers and _Spelled(registers[0]),
            m=memory and _Spelled(memory[0]),
            halves=halves,
            need=self._need,
            cast=self._cast,
            **_TYPES,
            **given,
        )

    def _need(self, name: str, result: _Spelled | None, *operands: _Spelled, **options: int) -> str:
        register = result.type if result and isinstance(result.type, Register) else None
        types = tuple(operand.type for operand in operands)
        return self._function(_Signature(name, register, types, tuple(options.items())))

    def _cast(self, text: str, source: _Spelled, target: _Spelled) -> str:
        operand = self._printer.verbatim(text, source.lane)
        return self._printer.text(builder.cast(operand, target.lane))


def _scalar(operand: ir.Expr) -> ir.Expr:
    match operand:
        case ir.Call(Primitive(name="splat"), (value,)):
            return value
    return operand


def _before_shifts(operands: tuple[ir.Expr, ...]) -> list[ir.Expr]:
    """What they were, if each is shifted right by 32."""
    match operands:
        case ir.Call(Primitive(name="shr"), (a, by)), ir.Call(Primitive(name="shr"), (b, other)):
            if integer_value(_scalar(by)) == integer_value(_scalar(other)) == 32:
                return [a, b]
    return []


def _has_halves(pointer: ir.Expr, *_: ir.Expr) -> bool:
    return isinstance(pointer.type, Pointer) and pointer.type.element is Scalar.FLOAT16
