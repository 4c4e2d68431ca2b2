"""Prints types and expressions as Python."""

from __future__ import annotations

import functools
import keyword
import math
import re
from typing import NamedTuple, assert_never, get_args

from polykern.targets.names import Names
from polykern.transpiler import language
from polykern.transpiler.analysis.integers import Integers
from polykern.transpiler.errors import InternalError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal, vectors
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import (
    Buffer,
    Pointer,
    Scalar,
    Space,
    Struct,
    Type,
    Vector,
    as_struct,
)

CONDITIONAL, OR, AND, NOT, COMPARISON, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT = range(11)
UNARY, ATOM = PRODUCT + 1, PRODUCT + 2

_INFIX = {
    "logical_or": ("or", OR),
    "logical_and": ("and", AND),
    "eq": ("==", COMPARISON),
    "ne": ("!=", COMPARISON),
    "lt": ("<", COMPARISON),
    "le": ("<=", COMPARISON),
    "gt": (">", COMPARISON),
    "ge": (">=", COMPARISON),
    "bit_or": ("|", BIT_OR),
    "bit_xor": ("^", BIT_XOR),
    "bit_and": ("&", BIT_AND),
    "shl": ("<<", SHIFT),
    "shr": (">>", SHIFT),
    "add": ("+", SUM),
    "sub": ("-", SUM),
    "mul": ("*", PRODUCT),
    "div": ("/", PRODUCT),
    "rem": ("%", PRODUCT),
}
_PREFIX = {"neg": ("-", UNARY), "bit_not": ("~", UNARY), "logical_not": ("not ", NOT)}
# NumPy has every other function, under C's name.
_FUNCTIONS = {
    **{name: ("builtins", name) for name in ("abs", "min", "max")},
    **{name: ("math", name) for name in ("erf", "erfc", "lgamma", "remainder")},
    **{name: ("polykern", name) for name in OPERATIONS if hasattr(language, name)},
    "tgamma": ("math", "gamma"),
    "rem": ("numpy", "fmod"),
}
_MODULES = {"math": "math", "numpy": "np", "polykern": "pk"}


_TYPE_MODULES = {Scalar.BOOL: "builtins"} | {s: "ml_dtypes" for s in Scalar if s.is_from_ml_dtypes}


def member_names(struct: Struct) -> dict[str, str]:
    """A dtype's fields may have any names, and a `NamedTuple`'s may not."""
    names: dict[str, str] = {}
    for member in struct.members:
        name = _identifier(member.name)
        while name in names.values():
            name += "_"
        names[member.name] = name
    return names


def _identifier(wanted: str) -> str:
    name = wanted if wanted.isidentifier() else re.sub(r"\W", "_", wanted, flags=re.ASCII)
    name = name if name[:1].isalpha() else f"field_{name.lstrip('_')}"
    return f"{name}_" if keyword.iskeyword(name) else name


class _Code(NamedTuple):
    text: str
    precedence: int = ATOM

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


class PythonPrinter:
    """Prints the expressions of one file, and notes what they need at its top."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel, root = kernel, kernel.function
        self.names = Names(root)
        self.constants: dict[ir.Constant | ir.Table, None] = {}
        self.pointers: set[str] = set()
        self.structs: dict[Struct, str] = {}  # each after those that it holds
        self.replaces: str | None = None  # the function for a `Replaced`, if one is called
        self.in_prelude = False
        self._modules: set[str] = set()
        self._imported: set[tuple[str, str]] = set()
        self._taken: set[str] = set()
        for function in traversal.functions(root):
            self._taken.add(self.names[function])
            self._taken.update(self.names[parameter] for parameter in function.parameters)
            for statement in traversal.statements(function.body):
                self._taken.update(self.names[var] for var in traversal.declared(statement))
                for expression in traversal.expressions(statement):
                    if isinstance(expression, ir.Lookup):
                        self._taken.add(self.names[expression.table])
                    elif isinstance(expression, ir.Constant):
                        self._taken.add(self.names[expression])

    # Names from outside

    def _free(self, name: str) -> str:
        """Our names make way for the user's."""
        while name in self._taken:
            name += "_"
        return name

    def imported(self, module: str, name: str) -> str:
        self._imported.add((module, name))
        return self._free(name)

    def member(self, module: str, name: str) -> str:
        if module == "builtins":
            return self.imported(module, name)
        self._modules.add(module)
        return f"{self._free(_MODULES[module])}.{name}"

    def imports(self) -> list[str]:
        def spell(name: str, alias: str) -> str:
            return name if name == alias else f"{name} as {alias}"

        lines = [f"import {spell(m, self._free(_MODULES[m]))}" for m in sorted(self._modules)]
        for module in ("builtins", "typing", "ml_dtypes", "numpy"):
            names = sorted(name for owner, name in self._imported if owner == module)
            if module == "builtins":
                names = [name for name in names if name in self._taken]
            if names:
                spelled = (spell(name, self._free(name)) for name in names)
                lines.append(f"from {module} import {', '.join(spelled)}")
        return lines

    def type(self, type: Type) -> str:
        if isinstance(type, Scalar):
            return self.imported(_TYPE_MODULES.get(type, "numpy"), type.value)
        if isinstance(type, Struct):
            return self._struct(type)
        assert isinstance(type, Pointer)
        space = "" if type.space is Space.GLOBAL else type.space.value.title()
        name = self._free(f"{'' if type.writable else 'Const'}{space}Pointer")
        self.pointers.add(name)
        return f"{name}[{self.type(type.element)}]"

    def _struct(self, struct: Struct) -> str:
        if struct not in self.structs:
            for member in struct.members:
                self.type(member.type)
            self.structs[struct] = self._free(_identifier(struct.name))
            self._taken.add(self.structs[struct])
        return self.structs[struct]

    # Expressions

    def text(self, expression: ir.Expr) -> str:
        return self._code(expression).text

    def call(self, function: str, *arguments: ir.Expr | str) -> str:
        spelled = (each if isinstance(each, str) else self.text(each) for each in arguments)
        return f"{function}({', '.join(spelled)})"

    def infix(self, op: ir.Op) -> tuple[str, int] | None:
        """The operator and its precedence, if Python has one of the same meaning."""
        # Only in the prelude may the operands of these be negative.
        doubtful = op.name in ("div", "rem") and op.type.is_signed and self.in_prelude
        if doubtful and not all(self._integers.is_between(op, k, 0) for k in (0, 1)):
            return None
        return ("//", PRODUCT) if op.name == "div" and op.type.is_integer else _INFIX.get(op.name)

    @functools.cached_property
    def _integers(self) -> Integers:
        return Integers(self._kernel, is_final=True)

    def _code(self, expression: ir.Expr) -> _Code:
        match expression:
            case ir.Var():
                return _Code(self.names[expression])
            case ir.Literal():
                text = self._number(expression)
                return _Code(text, UNARY if text.startswith("-") else ATOM)
            case ir.Constant():
                self.constants[expression] = None
                return _Code(self.names[expression])
            case ir.Lookup(table, index):
                self.constants[table] = None
                return _Code(f"{self.names[table]}[{self.text(index)}]")
            case ir.Id(kind) if kind in get_args(ir.SubgroupIdKind):
                return _Code(self.call(self.member("polykern", kind)))
            case ir.Id(kind, axis):
                return _Code(self.call(self.member("polykern", kind), str(axis)))
            case ir.Op():
                return self._operation(expression)
            case ir.Cast(operand, type):
                return _Code(self.call(self.type(type), operand))
            case ir.Select(condition, if_true, if_false):
                first, test = (self._code(each).within(OR) for each in (if_true, condition))
                return _Code(f"{first} if {test} else {self.text(if_false)}", CONDITIONAL)
            case ir.Element(array, indices):
                subscript = ", ".join(map(self.text, indices))
                return _Code(f"{self._code(array).within(ATOM)}[{subscript}]")
            case ir.Field(owner, name) if isinstance(owner.type, Vector):
                return self._subscript(owner, str(owner.type.positions[name]))
            case ir.Item(owner, index):
                return self._subscript(owner, self.text(index))
            case ir.Replaced(owner, indices, value):
                self.replaces = self._free("replaced")
                place = "".join(f"{self.text(index)}, " for index in indices).strip()
                return _Code(self.call(self.replaces, owner, f"({place})", value))
            case ir.Construct(type=Vector() as type):
                listed, dtype = self._listed(expression), self.type(type.element)
                return _Code(self.call(self.member("numpy", "array"), listed, dtype))
            case ir.Call(function, arguments) if symbol := self.operator(function):
                return self._operator(symbol, arguments)
            case ir.Field(owner, name):
                struct = as_struct(owner.type)
                assert struct
                return _Code(f"{self._code(owner).within(ATOM)}.{member_names(struct)[name]}")
            case ir.Construct(items, Scalar()):
                return _Code(self.call(self.imported("builtins", "complex"), *items))
            case ir.Construct(items, type):
                return _Code(self.call(self.type(type), *items))
            case ir.Bounded() | ir.Valid() | ir.Offset():
                raise InternalError("a pass has left an index unlowered")
            case ir.Address(element):
                return _Code(self._address(element))
            case ir.Call(function, arguments):
                return _Code(self.call(self.names[function], *arguments))
        assert_never(expression)

    def _subscript(self, owner: ir.Expr, index: str) -> _Code:
        return _Code(f"{self._code(owner).within(ATOM)}[{index}]")

    def _listed(self, value: ir.Expr) -> str:
        if isinstance(value, ir.Construct) and isinstance(value.type, Vector):
            return f"[{', '.join(map(self._listed, value.items))}]"
        return self.text(value)

    def operator(self, function: ir.Function) -> tuple[str, int] | None:
        """NumPy's operator and its precedence, if that stands for a function of vectors."""
        match function.meaning:
            case ir.Operator("matmul" | "dot"):
                return "@", PRODUCT
            case ir.Operator("add" | "sub" | "mul" | "neg" as name, itemwise=True):
                return _INFIX.get(name) or _PREFIX[name]
            case ir.Operator("div") if vectors.scalar_of(function.results[0]).is_float:
                return _INFIX["div"]
        return None

    def _operator(self, operator: tuple[str, int], arguments: tuple[ir.Expr, ...]) -> _Code:
        (symbol, precedence), (first, *others) = operator, map(self._code, arguments)
        if not others:
            return _Code(symbol + first.within(precedence), precedence)
        text = f"{first.within(precedence)} {symbol} {others[0].within(precedence + 1)}"
        return _Code(text, precedence)

    def _number(self, literal: ir.Literal) -> str:
        value, type = literal.value, literal.type
        if type is Scalar.BOOL:
            return str(bool(value))
        if type.is_integer:
            return hex(int(value)) if literal.hexadecimal else str(int(value))
        if math.isfinite(value):
            return str(type.dtype.type(value))
        return ("-" if value < 0 else "") + self.member("math", str(abs(value)))

    def _address(self, element: ir.Element) -> str:
        array, type = self._code(element.array).within(ATOM), element.array.type
        shape = type.shape if isinstance(type, Buffer) else (0,)
        terms = []
        for axis, index in enumerate(element.indices):
            if not (isinstance(index, ir.Literal) and index.value == 0):
                code, stride = self._code(index), math.prod(shape[axis + 1 :])
                term = _Code(f"{code.within(PRODUCT)} * {stride}", PRODUCT)
                terms.append(code if stride == 1 else term)
        offset = " + ".join(term.within(SUM if len(terms) > 1 else CONDITIONAL) for term in terms)
        return array + (".ravel()" if len(shape) > 1 else "") + (f"[{offset}:]" if terms else "")

    def _operation(self, op: ir.Op) -> _Code:
        if infix := self.infix(op):
            symbol, precedence = infix
            left, right = map(self._code, op.operands)
            if BIT_OR <= precedence <= SHIFT:  # few remember how these group
                first = left.within(precedence if left.precedence == precedence else UNARY)
                second = right.within(UNARY)
            else:
                first = left.within(precedence + (precedence == COMPARISON))
                second = right.within(precedence + (precedence > AND))
            return _Code(f"{first} {symbol} {second}", precedence)
        if op.name in _PREFIX:
            symbol, precedence = _PREFIX[op.name]
            return _Code(symbol + self._code(op.operands[0]).within(precedence), precedence)
        if op.name == "div":
            quotient = ir.Op("div", op.operands, Scalar.FLOAT64)
            return _Code(self.call(self.member("math", "trunc"), quotient))
        if op.name == "bitcast":
            bitcast = self.member("polykern", "bitcast")
            return _Code(self.call(bitcast, *op.operands, self.type(op.type)))
        function = self.member(*_FUNCTIONS.get(op.name, ("numpy", op.name)))
        return _Code(self.call(function, *op.operands))
