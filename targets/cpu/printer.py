"""Prints GNU C in which no operation traps or is undefined, whatever its operands."""

from __future__ import annotations

from polykern.targets.c import printf
from polykern.targets.c.dialect import Dialect, Form, Precedence
from polykern.targets.c.expressions import INFIX, Code, Printer
from polykern.targets.c.statements import Writer
from polykern.targets.cpu.contraction import Contracted
from polykern.targets.cpu.locality.prefetch import Prefetch
from polykern.targets.cpu.outline import Piece
from polykern.targets.cpu.shortcuts import RARELY
from polykern.targets.cpu.vectorise.registers import Primitive, Register
from polykern.targets.cpu.vectorise.spelling import RESERVED, TEMPLATES, Spelling
from polykern.targets.cpu.zeros import Zeros
from polykern.targets.names import Names
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Type
from polykern.transpiler.passes.checks.reports import Report

DIALECT = Dialect(
    templates=("c.jinja", "cpu.jinja", *TEMPLATES),
    reserved=RESERVED | {"vprintf"},  # which the runtime's guards.h declares
    shared="_Alignas(64)",
    forms={
        "infinity": Form("__builtin_inf{f}()"),
        "nan": Form('__builtin_nan{f}("")'),
        "rsqrt": Form("1 / __builtin_sqrt{f}({0})", Precedence.PRODUCT),
        "popcount.uint32": Form("__builtin_popcount({0})"),
        "popcount.uint64": Form("__builtin_popcountll({0})"),
        "isnan": Form("(bool)__builtin_isnan({0})", Precedence.UNARY),
        "isinf": Form("(bool)__builtin_isinf({0})", Precedence.UNARY),
        "isfinite": Form("(bool)__builtin_isfinite({0})", Precedence.UNARY),
        "signbit": Form("(bool)__builtin_signbit{f}({0})", Precedence.UNARY),
    },
)

# The operations that the template writes as functions, each with a macro of its name.
_SUPPORTED = ("div", "rem", "min", "max", "abs", "clz", "bitcast", "lgamma")


class CpuPrinter(Printer):
    def __init__(self, names: Names, root: ir.Function) -> None:
        super().__init__(DIALECT, names)
        self.spelling = Spelling(self)
        self._zeros = Zeros(root)

    def type(self, type: Type) -> str:
        return self.spelling.type(type) if isinstance(type, Register) else super().type(type)

    def loose(self, expression: ir.Expr) -> Code:
        match expression:  # a kept pointer is cast to its bits and back
            case ir.Cast(operand) if any(
                isinstance(e.type, Pointer) for e in (expression, operand)
            ):
                return self.code(expression)
        return super().loose(expression)

    def code(self, expression: ir.Expr) -> Code:
        match expression:
            case ir.Call(Primitive() as function, arguments):
                return self.spelling.call(function, arguments)
            case ir.Construct(type=Register()):
                return Code(f"({self.type(expression.type)}){{0}}")
            case ir.Cast(operand, type) if isinstance(expression.type, Pointer):
                return self.cast(self.code(operand), type)
            case ir.Cast(operand, Scalar(is_integer=True) as type) if _is_float(operand):
                return self._truncate(operand, type)
        return super().code(expression)

    def is_infix(self, op: ir.Op) -> bool:
        last = integer_value(op.operands[-1])
        if op.name in ("div", "rem") and op.type.is_integer:
            return last not in (None, 0, -1)
        if op.name in ("shl", "shr"):
            return last is not None and 0 <= last < _promoted_bits(op.type)
        return super().is_infix(op) and not self._zeros.may_lose_sign(op)

    def function(self, op: ir.Op) -> Code:
        source = builder.scalar(op.operands[0])
        if op.name in ("shl", "shr"):
            mask = ir.Literal(_promoted_bits(op.type) - 1, Scalar.INT32)
            count = builder.op("bit_and", builder.cast(op.operands[1], Scalar.INT32), mask)
            return self.infix(ir.Op(op.name, (op.operands[0], count), op.type))
        if isinstance(op, Contracted):
            suffix = "f" * (op.type.bits == 32)
            name = self.require(
                "mul_add", f"mul_add_{op.type}", type=self.type(op.type), suffix=suffix
            )
        elif self._zeros.may_lose_sign(op):
            spelling = {"type": self.type(op.type), "symbol": INFIX[op.name][0]}
            name = self.require("sum", f"{op.name}_{op.type}", **spelling)
        elif op.name in _SUPPORTED:
            hint = f"{op.name}_{source}" + (f"_{op.type}" if op.name == "bitcast" else "")
            name = self.require(
                op.name, hint, scalar=source, type=self.type(source), result=self.type(op.type)
            )
        else:
            return super().function(op)
        return Code(f"{name}({', '.join(map(self.text, op.operands))})")

    def _truncate(self, operand: ir.Expr, type: Scalar) -> Code:
        source, through = builder.scalar(operand), type if type.bits >= 32 else Scalar.INT32
        limit = 2.0 ** (through.bits - through.is_signed)
        name = self.require(
            "truncate",
            f"{source}_to_{through}",
            type=self.type(source),
            result=self.type(through),
            signed=through.is_signed,
            limit=self.text(ir.Literal(limit, source)),
        )
        code = Code(f"{name}({self.text(operand)})")
        return code if through is type else self.cast(code, type)


def _is_float(expression: ir.Expr) -> bool:
    return expression.type in (Scalar.FLOAT32, Scalar.FLOAT64)


def _promoted_bits(type: Scalar) -> int:
    return max(32, type.bits)


class CpuWriter(Writer):
    printer: CpuPrinter
    narrowest_swap = 8

    def statement(self, statement: ir.Stmt) -> str:
        text = super().statement(statement)
        match statement:
            case ir.For(hint=ir.Unroll(count)) | ir.While(hint=ir.Unroll(count)):
                return f"#pragma GCC unroll {count}\n{text}"
        return text

    def declarator(self, var: ir.Var, const: bool = False, restrict: bool = False) -> str:
        if not isinstance(var.type, Buffer):
            return super().declarator(var, const, restrict)
        extents = "restrict " * restrict + "][".join(map(str, var.type.shape))
        return f"{self.printer.stored_type(var.type.element)} {self.names[var]}[{extents}]"

    def call(self, invoke: ir.Invoke) -> str:
        if isinstance(invoke.function, Primitive):
            return self.printer.spelling.call(invoke.function, invoke.arguments).text
        return super().call(invoke)

    def helper(self, function: ir.Function) -> str:
        if isinstance(function, Primitive):
            return ""
        if isinstance(function, Prefetch):
            return self.macros("prefetch", name=self.names[function])
        if function.prelude and function.name == RARELY.name:
            return self.macros("rarely", name=self.names[function])
        return super().helper(function)

    def definition(self, function: ir.Function, signature: str, body: str) -> str:
        if isinstance(function, Piece):
            signature = signature.replace("inline", "__attribute__((noinline))", 1)
        elif isinstance(function, Report):
            signature = signature.replace("inline", "__attribute__((cold, noinline))", 1)
        return super().definition(function, signature, body)

    def decimal(self, value: str, type: Scalar, *, point: bool) -> printf.Piece:
        name = self.printer.require("float_text", "float_text")
        type = Scalar.FLOAT32 if type.bits == 8 else type  # as in `showing.shown`
        return "%s", [f"{name}((char[32]){{0}}, {value}, {type.fraction_bits + 1}, {int(point)})"]

    def augmented(self, atomic: ir.Atomic) -> str:
        is_native = atomic.type.is_integer and atomic.operands[0].type is atomic.type
        return f"{self.atomic(atomic)};" if is_native else super().augmented(atomic)

    def atomic(self, atomic: ir.Atomic) -> str:
        printer, type, kind = self.printer, atomic.type, atomic.kind
        address = printer.address(atomic.element).text
        if atomic.members:
            address = f"&{printer.text(atomic.place)}"
        arguments = [address, *map(printer.text, atomic.operands)]
        if type.is_integer and kind in ("add", "sub", "and", "or", "xor"):
            return f"__atomic_fetch_{kind}({', '.join(arguments)}, __ATOMIC_RELAXED)"
        if type.is_integer and kind in ("load", "store"):
            return f"__atomic_{kind}_n({', '.join(arguments)}, __ATOMIC_RELAXED)"
        name = printer.require(
            "atomic", f"atomic_{kind}_{type}", kind=kind, scalar=type, type=printer.type(type)
        )
        return f"{name}({', '.join(arguments)})"
