"""Prints the floats of 16 and 8 bits, as the language's own types or else as stored bits."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from polykern.targets.c.dialect import Code, Form, Precedence
from polykern.targets.comments import inline_comment
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar, Type

if TYPE_CHECKING:
    from polykern.targets.c.expressions import Printer

FLOAT, UINT = Scalar.FLOAT32, Scalar.UINT32


def is_half(type: Type) -> bool:
    return isinstance(type, Scalar) and type.is_half


def bits_of(type: Scalar) -> Scalar:
    return Scalar(f"uint{type.bits}")


def as_float(literal: ir.Literal) -> ir.Literal:
    """A half as the `float32` that it equals. Not every language has constants of halves."""
    return replace(literal, type=FLOAT) if literal.type.is_half else literal


class Halves:
    """An operation in `float32` that is then rounded gives what the operation on halves would."""

    def __init__(self, printer: Printer) -> None:
        self.printer = printer
        self.dialect = printer.dialect

    def is_stored(self, type: Type) -> bool:
        return is_half(type) and type not in self.dialect.types

    def code(self, expression: ir.Expr) -> Code | None:
        """None if halves make no difference to how this is printed."""
        printer, type = self.printer, expression.type
        match expression:
            case ir.Literal() if self.is_stored(type):
                return self._bits(expression)
            case ir.Literal() | ir.Constant() | ir.Lookup() if is_half(type):
                return self._narrow(self._widened(expression), expression.type)
            case ir.Cast(operand, type) if is_half(operand.type):
                wide = self._widened(operand)
                return printer.code(wide if type is FLOAT else ir.Cast(wide, type))
            case ir.Cast(operand, type) if type.is_half:
                return self._narrow(operand, type)
            case ir.Op("bitcast", [operand], type) if self.is_stored(type):
                return printer.code(_cast(operand, bits_of(type)))
            case ir.Op("bitcast", [operand], type) if self.is_stored(operand.type):
                bits = printer.code(operand)
                return bits if type.is_unsigned else printer.cast(bits, type)
            case ir.Op(name, operands, type) if self.goes_through_float(expression):
                result = ir.Op(name, tuple(map(self._widened, operands)), FLOAT)
                if type.is_half:
                    return self._narrow(result, type)
                return printer.code(replace(result, type=type))
        return None

    def goes_through_float(self, op: ir.Op) -> bool:
        type = op.operands[0].type
        plain = op.name in ("bitcast", "uniform") or type in self.dialect.half_operators
        return is_half(type) and not plain

    def _bits(self, literal: ir.Literal) -> Code:
        self.printer.types.add(literal.type)
        bits = int(np.array(literal.value, literal.type.dtype).view(bits_of(literal.type).dtype))
        shown = f"{literal.value:g}" if math.isfinite(literal.value) else str(literal.value)
        return Code(
            f"0x{bits:0{literal.type.bits // 4}X} {inline_comment(literal.origin or shown)}"
        )

    def _widened(self, half: ir.Expr) -> ir.Expr:
        printer, type = self.printer, half.type
        assert isinstance(type, Scalar)
        match half:
            case ir.Literal():
                return as_float(half)
            case ir.Constant():
                return printer.verbatim(printer.constant(half), FLOAT)
            case ir.Lookup():
                return printer.verbatim(printer.lookup(half), FLOAT)
            case ir.Op("neg", [operand]) if self.goes_through_float(half):
                return ir.Op("neg", (self._widened(operand),), FLOAT)  # which is exact
            case ir.Op(name, operands) if self.is_stored(type) and self.goes_through_float(half):
                return self._rounded(ir.Op(name, tuple(map(self._widened, operands)), FLOAT), type)
            case ir.Cast(operand) if self.is_stored(type) and operand.type is FLOAT:
                return self._rounded(operand, type)
        printer.types.add(type)
        return printer.verbatim(self._convert(printer.code(half), type, FLOAT), FLOAT)

    def _rounded(self, value: ir.Expr, type: Scalar) -> ir.Expr:
        """A float, rounded to a half and still a float."""

        def there_and_back(text: str) -> str:
            return self._convert(self._convert(Code(text), FLOAT, type), type, FLOAT).text

        name = self._require("round_to_half", f"round_to_{type}", there_and_back=there_and_back)
        return self.printer.verbatim(f"{name}({self.printer.text(value)})", FLOAT)

    def _narrow(self, value: ir.Expr, type: Scalar) -> Code:
        printer, source = self.printer, value.type
        assert isinstance(source, Scalar)
        printer.types.add(type)
        if f"cast.{source}.{type}" in self.dialect.forms:
            return self._convert(printer.exact(value), source, type)
        # An integer that a float32 must round is past the largest float16 anyway.
        if source is Scalar.FLOAT64 or (
            type is Scalar.BFLOAT16 and source.is_integer and source.bits >= 32
        ):
            code = Code(f"{self._rounding_to_odd(source)}({printer.text(value)})")
        else:
            code = printer.code(_cast(value, FLOAT))
        return self._convert(code, FLOAT, type)

    def _convert(self, code: Code, source: Scalar, target: Scalar) -> Code:
        half = source if source.is_half else target
        form = self.dialect.forms.get(f"cast.{source}.{target}")
        if not form and not self.is_stored(half):
            return self.printer.cast(code, target)
        form = form or Form(f"{self._converter(half, widens=half is source)}({{0}})")
        return self.printer.fill(form, [code], target)

    def _converter(self, half: Scalar, widens: bool) -> str:
        name = f"{half}_to_float" if widens else f"float_to_{half}"
        macro = name.replace(str(half), "float8") if half.bits == 8 else name
        return self._require(macro, name, half=self.printer.type(half), scalar=half)

    def _rounding_to_odd(self, source: Scalar) -> str:
        type = self.printer.type(source)
        if source.is_float:
            return self._require("double_to_odd_float", "double_to_odd_float", double=type)
        return self._require(
            "integer_to_odd_float",
            f"{source}_to_odd_float",
            type=type,
            unsigned=self.printer.type(Scalar(f"uint{source.bits}")),
            scalar=source,
        )

    def _require(self, macro: str, hint: str, **arguments: object) -> str:
        printer = self.printer

        def bitcast(source: Scalar, target: Scalar, text: str) -> str:
            operand = printer.verbatim(Code(text, Precedence.CONDITIONAL), source)
            return printer.text(ir.Op("bitcast", (operand,), target))

        return printer.require(
            macro,
            hint,
            helper=self.dialect.helper,
            float=printer.type(FLOAT),
            uint=printer.type(UINT),
            to_bits=lambda text: bitcast(FLOAT, UINT, text),
            from_bits=lambda text: bitcast(UINT, FLOAT, text),
            **arguments,
        )


def _cast(value: ir.Expr, type: Scalar) -> ir.Expr:
    return value if value.type is type else ir.Cast(value, type)
