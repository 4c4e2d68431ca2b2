"""Prints types and expressions for the C family."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import assert_never

from polykern.targets.c.dialect import Code as Code
from polykern.targets.c.dialect import Dialect, Form, Precedence
from polykern.targets.c.halves import Halves, as_float, bits_of
from polykern.targets.c.implicit_casts import (
    converted_operands,
    is_implicit,
    is_modular,
    is_small,
    may_leave_type,
)
from polykern.targets.c.literals import spell_number
from polykern.targets.c.structs import Structs
from polykern.targets.c.vectors import VectorPrinter
from polykern.targets.comments import inline_comment
from polykern.targets.names import Names
from polykern.targets.rendering import Macros
from polykern.transpiler.errors import InternalError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Data, Pointer, Scalar, Space, Type, Vector, as_struct

INFIX = {
    "logical_or": ("||", Precedence.OR),
    "logical_and": ("&&", Precedence.AND),
    "bit_or": ("|", Precedence.BIT_OR),
    "bit_xor": ("^", Precedence.BIT_XOR),
    "bit_and": ("&", Precedence.BIT_AND),
    "eq": ("==", Precedence.EQUALITY),
    "ne": ("!=", Precedence.EQUALITY),
    "lt": ("<", Precedence.RELATION),
    "le": ("<=", Precedence.RELATION),
    "gt": (">", Precedence.RELATION),
    "ge": (">=", Precedence.RELATION),
    "shl": ("<<", Precedence.SHIFT),
    "shr": (">>", Precedence.SHIFT),
    "add": ("+", Precedence.SUM),
    "sub": ("-", Precedence.SUM),
    "mul": ("*", Precedence.PRODUCT),
    "div": ("/", Precedence.PRODUCT),
    "rem": ("%", Precedence.PRODUCT),
}
PREFIX = {"neg": "-", "bit_not": "~", "logical_not": "!"}

_COMPARISONS = (Precedence.EQUALITY, Precedence.RELATION)
_BITWISE = (Precedence.BIT_OR, Precedence.BIT_XOR, Precedence.BIT_AND)
_CALLS = re.compile(r"[\w>]\(")


class Printer:
    """Prints the expressions of one file, and notes what they need at its top."""

    def __init__(self, dialect: Dialect, names: Names) -> None:
        self.dialect = dialect
        self.names = names
        self.macros = Macros(*dialect.templates)
        self.constants: dict[ir.Constant, str] = {}  # with their values, as text
        self.tables: dict[ir.Table, list[str]] = {}
        self.types: set[Scalar] = set()
        self.non_finite: set[str] = set()  # "infinity", "nan"
        self.support: dict[str, str] = {}  # the text of each function that `require` has named
        self.definitions: dict[Data | str, str] = {}  # of types, each after those that it holds
        self.own_structs: set[Type] = set()  # those that only the kernel itself fills
        self.halves = Halves(self)
        self.structs = Structs(self)
        self.vectors = VectorPrinter(self)
        self._support_names: dict[str, str] = {}
        self._verbatim: dict[ir.Var, Code] = {}

    def require(self, macro: str, hint: str, /, **arguments: object) -> str:
        """The name of a function that a macro writes, once for each hint."""
        if hint not in self._support_names:
            name = self._support_names[hint] = self.names.fresh(hint, file_scope=True)
            self.support[name] = self.macros(macro, name=name, **arguments)
        return self._support_names[hint]

    def verbatim(self, code: Code | str, type: Type) -> ir.Var:
        """An expression that prints as the given code. Mere text is never put in parentheses."""
        var = ir.Var("verbatim", type)
        self._verbatim[var] = Code(code) if isinstance(code, str) else code
        return var

    # Types

    def type(self, type: Type) -> str:
        if isinstance(type, Vector):
            return self.vectors.name(type)
        if struct := as_struct(type):
            return self.structs.name(struct)
        if isinstance(type, Scalar):
            self.types.add(type)
            if not self.halves.is_stored(type):
                return self.dialect.types[type]
            name = f"{type}_bits"
            self.definitions[type] = f"typedef {self.type(bits_of(type))} {name};"
            return name
        assert isinstance(type, Pointer)
        space = self.dialect.spaces.get(type.space)
        words = (space, None if type.writable else "const", self.stored_type(type.element))
        return " ".join(filter(None, words)) + "*"

    def stored_type(self, type: Data) -> str:
        """In memory a bool is a byte, since C's `bool` may hold only 0 or 1 and NumPy's any."""
        return self.dialect.types[Scalar.UINT8] if type is Scalar.BOOL else self.type(type)

    # Expressions

    def text(self, expression: ir.Expr) -> str:
        """An expression whose context converts it to its own type: an initialiser, say."""
        return self.loose(expression).text

    def loose(self, expression: ir.Expr) -> Code:
        match expression:
            case ir.Literal() if not expression.type.is_half:
                return self.literal(expression, loose=True)
            case ir.Cast(operand) if is_implicit(expression):
                return self.code(operand)
            case ir.Id():
                return self.id(expression)
        return self.code(expression)

    def code(self, expression: ir.Expr) -> Code:
        """An expression with its exact value and, up to C's promotion to `int`, its type."""
        if code := self.halves.code(expression):
            return code
        match expression:
            case ir.Var():
                return self._verbatim.get(expression) or self.variable(expression)
            case ir.Literal():
                return self.literal(expression)
            case ir.Constant():
                return self.constant(expression)
            case ir.Op():
                return self.operation(expression)
            case ir.Element() | ir.Field() | ir.Item() if self._is_foreign_bool(expression):
                return self.join("ne", self.place(expression), Code("0"))
            case ir.Element():
                return self.element(expression)
            case ir.Cast(operand, Scalar.BOOL):
                return self.operation(_against_zero("ne", operand))
            case ir.Cast(operand, type):
                return self.cast(self.code(operand), type)
            case ir.Id():
                return self.cast(self.id(expression), expression.type)
            case ir.Lookup():
                return self.lookup(expression)
            case ir.Field() | ir.Item():
                return self.structs.field(expression)
            case ir.Replaced():
                return self.vectors.replaced(expression)
            case ir.Construct(type=Vector()):
                return self.vectors.construct(expression)
            case ir.Construct():
                return self.structs.construct(expression)
            case ir.Bounded() | ir.Valid() | ir.Offset():
                raise InternalError("a pass has left an index unlowered")
            case ir.Select():
                return self.select(expression)
            case ir.Address(element):
                return self.address(element)
            case ir.Call() if code := self.vectors.call(expression):
                return code
            case ir.Call(function, arguments):
                return Code(f"{self.names[function]}({', '.join(map(self.text, arguments))})")
        assert_never(expression)

    def place(self, target: ir.Expr) -> Code:
        """What is assigned to, rather than its value."""
        if isinstance(target, ir.Field | ir.Item):
            return self.structs.place(target)
        return self.element(target) if isinstance(target, ir.Element) else self.code(target)

    def _is_foreign_bool(self, value: ir.Expr) -> bool:
        """Whether this bool may come from the caller's memory, where any byte but 0 is true."""
        if value.type is not Scalar.BOOL:
            return False
        if isinstance(value, ir.Element):
            return isinstance(value.array.type, Pointer) and value.array.type.space is Space.GLOBAL
        return isinstance(value, ir.Field | ir.Item) and value.owner.type not in self.own_structs

    def variable(self, var: ir.Var) -> Code:
        return Code(self.names[var])

    def constant(self, constant: ir.Constant) -> Code:
        self.constants[constant] = self.text(as_float(constant.value))
        return Code(self.names[constant])

    def lookup(self, lookup: ir.Lookup) -> Code:
        table = lookup.table
        if table not in self.tables:
            self.tables[table] = [self.text(as_float(item)) for item in table.items]
        return Code(f"{self.names[table]}[{self.index(lookup.index)}]")

    def id(self, id: ir.Id) -> Code:
        """An id or size, in whatever integer type the vendor gives it."""
        raise InternalError(f"this target has no spelling for {id.kind}")

    def literal(self, literal: ir.Literal, loose: bool = False) -> Code:
        self.types.add(literal.type)
        if math.isfinite(literal.value):
            code = Code(spell_number(literal, self.dialect.long_suffix, loose))
            if code.text.startswith("-"):
                code = Code(code.text, Precedence.UNARY)
        else:
            name = "nan" if math.isnan(literal.value) else "infinity"
            self.non_finite.add(name)
            code = self.fill(self.form(name, literal.type, literal.type, 0), (), literal.type)
            if math.copysign(1, literal.value) < 0:
                code = self.prefix("-", code)
        if literal.origin:
            return Code(f"{code.text} {inline_comment(literal.origin)}", code.precedence)
        return code

    def cast(self, code: Code, type: Scalar) -> Code:
        return Code(f"({self.type(type)}){code.within(Precedence.UNARY)}", Precedence.UNARY)

    def select(self, select: ir.Select) -> Code:
        condition = self.code(select.condition).within(Precedence.OR)
        if_true = self.code(select.if_true).within(Precedence.OR)
        if_false = self.code(select.if_false).text
        return Code(f"{condition} ? {if_true} : {if_false}", Precedence.CONDITIONAL)

    def index(self, index: ir.Expr) -> str:
        if isinstance(index, ir.Cast) and index.operand.type is Scalar.INT8:
            return self.code(index).text  # compilers warn of a `char` subscript
        return self.text(index)

    def element(self, element: ir.Element) -> Code:
        array = self.code(element.array).within(Precedence.POSTFIX)
        return Code(array + "".join(f"[{self.index(index)}]" for index in element.indices))

    def address(self, element: ir.Element) -> Code:
        match element.indices:
            case [ir.Literal(0)]:
                return self.code(element.array)
        return Code(f"&{self.element(element).text}", Precedence.UNARY)

    # Operations

    def operation(self, op: ir.Op) -> Code:
        if op.name == "uniform":
            return self.code(op.operands[0])
        if op.name == "logical_not" and self._is_foreign_bool(byte := op.operands[0]):
            return self.prefix("!", self.place(byte))
        if op.name == "logical_not" and (opposite := _opposite(op.operands[0])):
            return self.code(opposite)
        if self.is_infix(op):
            code = self.infix(op)
        elif op.name in PREFIX:
            code = self.prefix(PREFIX[op.name], self.code(op.operands[0]))
        else:
            code = self.function(op)
        return self.cast(code, op.type) if may_leave_type(op) else code

    def is_infix(self, op: ir.Op) -> bool:
        """Whether C's operator spells this, so that `x += y` and its like do too."""
        return op.name in INFIX and not self.halves.goes_through_float(op)

    def prefix(self, symbol: str, operand: Code) -> Code:
        text = operand.within(Precedence.UNARY)
        doubled = symbol == "-" and text.startswith("-")
        return Code(f"-({text})" if doubled else symbol + text, Precedence.UNARY)

    def infix(self, op: ir.Op) -> Code:
        name = op.name
        left, right = (
            self._converted(operand, op) if loose else self.code(operand)
            for operand, loose in zip(op.operands, converted_operands(op), strict=True)
        )
        if op.type is Scalar.BOOL and name in ("bit_and", "bit_or") and _CALLS.search(right.text):
            name = name.replace("bit", "logical")  # clang takes `f() & g()` for a slip
        elif name == "mul" and op.type is Scalar.UINT16:
            left = self.cast(left, Scalar.UINT32)  # promoted to `int`, the product would overflow
        elif name == "shl" and (known_value(op.operands[0]) or 0) < 0:
            unsigned = Scalar.UINT64 if op.type is Scalar.INT64 else Scalar.UINT32
            shifted = self.join(name, self.cast(left, unsigned), right)
            return shifted if op.type.bits < 32 else self.cast(shifted, op.type)
        return self.join(name, left, right)

    def _converted(self, operand: ir.Expr, op: ir.Op) -> Code:
        """An operand that its operator converts."""
        if isinstance(operand, ir.Cast) and is_modular(operand, op):
            return self.code(operand.operand)
        return self.loose(operand)

    def join(self, name: str, left: Code, right: Code) -> Code:
        symbol, precedence = INFIX[name]
        associative = precedence in (Precedence.AND, Precedence.OR)
        first = _clear(left, precedence, precedence)
        second = _clear(right, precedence, precedence if associative else precedence + 1)
        if first.startswith("!") and precedence in _COMPARISONS + _BITWISE:
            first = f"({first})"
        return Code(f"{first} {symbol} {second}", precedence)

    def function(self, op: ir.Op) -> Code:
        type = op.operands[0].type
        assert isinstance(type, Scalar)
        if op.name == "abs" and type.bits < 32:  # in its own type, the lowest value would overflow
            operands, type = [self.cast(self.code(op.operands[0]), Scalar.INT32)], Scalar.INT32
            return self.fill(self.form("abs", type, type, 1), operands, type)
        operands = [self.exact(operand) for operand in op.operands]
        return self.fill(self.form(op.name, type, op.type, len(operands)), operands, op.type, type)

    def exact(self, expression: ir.Expr) -> Code:
        """An argument of an overloaded function, which must not have been promoted."""
        code, type = self.code(expression), expression.type
        match expression:
            case ir.Op() if may_leave_type(expression):
                return code
            case ir.Literal() | ir.Select() | ir.Op() if is_small(type):
                assert isinstance(type, Scalar)
                return self.cast(code, type)
        return code

    def form(self, name: str, operand: Scalar, result: Scalar, arity: int) -> Form:
        for key in (f"{name}.{operand}.{result}", f"{name}.{operand}", name):
            if key in self.dialect.forms:
                return self.dialect.forms[key]
        function = self.dialect.function.replace("{name}", name)
        return Form(f"{function}({', '.join(f'{{{k}}}' for k in range(arity))})")

    def fill(
        self, form: Form, operands: Sequence[Code], result: Scalar, operand: Scalar | None = None
    ) -> Code:
        text = form.text.format(
            *(code.within(form.operands) for code in operands),
            type=self.type(result),
            f="f" if (operand or result) is Scalar.FLOAT32 else "",
        )
        return Code(text, form.precedence)


def known_value(expression: ir.Expr) -> bool | int | float | None:
    match expression:
        case ir.Literal(value) | ir.Constant(value=ir.Literal(value)):
            return value
    return None


def _clear(operand: Code, outer: Precedence, needed: int) -> str:
    """An operand, also in parentheses where compilers warn that its grouping may surprise."""
    inner = operand.precedence
    surprising = (
        (outer is Precedence.OR and inner is Precedence.AND)
        or (outer in _BITWISE and inner is not outer)
        or outer is Precedence.SHIFT
        or (outer in _COMPARISONS and inner <= Precedence.SHIFT)
    )
    return operand.within(Precedence.UNARY if surprising else needed)


def _against_zero(name: str, value: ir.Expr) -> ir.Op:
    assert isinstance(value.type, Scalar)
    return ir.Op(name, (value, ir.Literal(0, value.type)), Scalar.BOOL)


def _opposite(condition: ir.Expr) -> ir.Op | None:
    """`not condition` as one comparison, where even a NaN leaves that true."""
    match condition:
        case ir.Cast(operand):
            return _against_zero("eq", operand)
        case ir.Op("eq" | "ne" as name, operands):
            return ir.Op("ne" if name == "eq" else "eq", operands, Scalar.BOOL)
    return None
