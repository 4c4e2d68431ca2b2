"""Writes statements, helper functions and files for the C family, through a dialect's macros."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import assert_never, cast

from polykern.targets import comments
from polykern.targets.c import native, printf, swapping, wide
from polykern.targets.c.dialect import Code, Precedence
from polykern.targets.c.expressions import INFIX, Printer, known_value
from polykern.targets.c.halves import as_float
from polykern.targets.c.inline_exchanges import inline_exchanges
from polykern.targets.c.structs import lies_in_packed, own_structs
from polykern.targets.c.unpacking import bind_members
from polykern.targets.c.vendor_collectives import Primitive
from polykern.targets.rendering import mark
from polykern.targets.wrapping import INDENT, WIDTH, indent
from polykern.transpiler.errors import InternalError
from polykern.transpiler.ir import builder, traversal, vectors
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space, Struct, as_struct

Parameter = tuple[ir.Var | None, str]  # its variable, if it has one, and its declaration

_BLANK_LINES = re.compile("\n{3,}")
_COMPOUND = ("add", "sub", "mul", "div", "rem", "bit_and", "bit_or", "bit_xor", "shl", "shr")


class Writer:
    """Writes one file. Its bodies come first, since they decide what goes above them."""

    atomic_bits = 64  # of the widest numbers on which it has every atomic; 0 for none
    narrowest_swap = 32  # the bits in its smallest compare-and-swap
    address_type = "size_t"  # the integer that a pointer converts to

    def __init__(self, printer: Printer) -> None:
        self.printer = printer
        self.dialect = printer.dialect
        self.names = printer.names
        self.macros = printer.macros
        self._function: ir.Function | None = None
        self._includes: dict[str, None] = {}  # those that the user's own code asks for
        self._aligns_shared = False

    # Files and functions

    def file(
        self,
        header: Sequence[str],
        prologue: Sequence[str],
        helpers: Sequence[str],
        entry: str,
    ) -> str:
        """Puts the constants, types and support functions that have been used above the rest."""
        constants = [self.constant(constant) for constant in self.printer.constants]
        tables = [self.table(table) for table in self.printer.tables]
        includes = [line for line in self._includes if line not in prologue]
        # Those of one line need no gaps between them.
        runs = itertools.groupby(self.printer.definitions.values(), lambda text: "\n" in text)
        types = [("\n\n" if is_long else "\n").join(run) for is_long, run in runs]
        return self.macros(
            "file",
            header=header,
            prologue=[*prologue, *includes],
            constants=constants + tables,
            functions=[*types, *self.printer.support.values(), *helpers, entry],
        )

    def constant(self, constant: ir.Constant) -> str:
        return self.macros(
            "constant",
            type=self.printer.type(as_float(constant.value).type),
            name=self.names[constant],
            value=self.printer.constants[constant],
        )

    def table(self, table: ir.Table) -> str:
        # No line breaks inside an item, whose spaces are hidden meanwhile.
        items = [item.replace(" ", "\0") for item in self.printer.tables[table]]
        rows = textwrap.wrap(
            ", ".join(items), WIDTH - len(INDENT), break_long_words=False, break_on_hyphens=False
        )
        text = rows[0]
        if len(rows) > 1 or len(text) > WIDTH // 2:
            text = "".join(f"\n{INDENT}{row}" for row in rows) + "\n"
        return self.macros(
            "table",
            type=self.printer.stored_type(as_float(table.items[0]).type),
            name=self.names[table],
            length=len(items),
            items=text.replace("\0", " "),
        )

    def helpers(self, root: ir.Function) -> list[str]:
        """The definitions of all that a function calls, each before its callers."""
        self._aligns_shared = wide.reaches_shared(root) or swapping.reaches_shared(root)
        self.printer.vectors.survey(root)
        self.printer.own_structs = own_structs(root)
        functions = traversal.functions(root)[:-1]
        return [
            self.helper(each)
            for each in functions
            if not (isinstance(each, Primitive) or self.printer.vectors.is_built_in(each))
        ]

    def helper(self, function: ir.Function) -> str:
        results = function.results
        result = self.printer.type(results[0].type) if len(results) == 1 else "void"
        head = f"{self.dialect.helper} {result} {self.printer.vectors.function_name(function)}"
        text = signature(head, self.helper_parameters(function))
        text = self.definition(function, text, self.helper_body(function))
        return text + self.printer.vectors.compound_definition(function)

    def helper_body(self, function: ir.Function) -> str:
        match function.meaning:
            case ir.Native() as code:
                self._includes |= dict.fromkeys(f"#include {name}" for name in code.includes)
                return native.body(function, code, self.printer)
            case ir.WideAccess() as access if text := wide.body(self, function, access):
                return text
        return self.body(function)

    def helper_parameters(self, function: ir.Function) -> list[Parameter]:
        parameters: list[Parameter] = [(var, self.declarator(var)) for var in function.parameters]
        if len(function.results) > 1:
            parameters += [(var, self.out_parameter(var)) for var in function.results]
        return parameters

    def definition(self, function: ir.Function, signature: str, body: str) -> str:
        return self.macros(
            "function",
            comment=comments.docstring(function),
            signature=("" if function.prelude else mark(function.span)) + signature,
            body=body,
        )

    def out_parameter(self, var: ir.Var) -> str:
        type, private = self.printer.type(var.type), self.dialect.spaces.get(Space.PRIVATE)
        if not self.dialect.references:
            return f"{type}* {self.names[var]}"
        if private:
            type = f"{type} {private}" if isinstance(var.type, Pointer) else f"{private} {type}"
        return f"{type}& {self.names[var]}"

    def declarator(self, var: ir.Var, const: bool = False, restrict: bool = False) -> str:
        type, name = self.printer.type(var.type), self.names[var]
        if isinstance(var.type, Pointer):
            return f"{type} {self.dialect.restrict} {name}" if restrict else f"{type} {name}"
        return f"const {type} {name}" if const else f"{type} {name}"

    def body(self, function: ir.Function) -> str:
        """A function's statements, indented once."""
        self._function = function
        text = self.block(function.body)
        return text.removesuffix(f"\n{INDENT}return;")  # after the last results have gone out

    # Statements

    def block(self, block: ir.Block) -> str:
        """Statements, indented once."""
        lines = []
        block = inline_exchanges(self, bind_members(self.printer, block))
        for type, run in itertools.groupby(block, _plainly_declared):
            if type:
                first, *others = cast(Iterator[ir.Declare], run)
                names = "".join(f", {self.names[other.var]}" for other in others)
                lines.append(f"{self.statement(first).removesuffix(';')}{names};")
            else:
                lines += map(self.statement, run)
        return indent(_BLANK_LINES.sub("\n\n", "\n".join(lines)).strip("\n"))

    def statement(self, statement: ir.Stmt) -> str:
        """A statement's lines; the first has its marker and its comment."""
        if isinstance(statement, ir.Blank):
            return ""
        first, newline, rest = self.bare(statement).partition("\n")
        return self.marker(statement) + first + _remark(statement) + newline + rest

    def marker(self, statement: ir.Stmt) -> str:
        return "" if self._function and self._function.prelude else mark(statement.span)

    def bare(self, statement: ir.Stmt) -> str:
        text = self.printer.text
        match statement:
            case ir.Assign(var, ir.Replaced() as value) if _can_assign_item(var, value):
                return self.assign_item(statement, value)
            case ir.Assign(var, value, None):
                return self.update(var, value)
            case ir.Assign(var, value, declares):
                return self.receive(var, declares, self.printer.vectors.initialiser(value))
            case ir.Store():
                return self.store(statement)
            case ir.If():
                return self.branch(statement)
            case ir.For():
                return self.for_loop(statement)
            case ir.While(condition, body):
                return self.macros("while_loop", condition=text(condition), body=self.block(body))
            case ir.Comment(words):
                return comments.line_comment(words.removeprefix(" "))
            case ir.Blank():
                return ""
            case ir.Allocate():
                return self.allocate(statement)
            case ir.Declare(var, zeroed):
                return self.declarator(var) + (f" = {self._zero(var)};" if zeroed else ";")
            case ir.Atomic(augmented=True):
                return self.augmented(statement)
            case ir.Atomic(result=result, declares=declares):
                call = self.half_atomic if statement.type.is_half else self.atomic
                return self.receive(result, declares, call(statement))
            case ir.Invoke():
                return self.invoke(statement)
            case ir.Exchange(result=result, declares=declares):
                return self.receive(result, declares, self.exchange(statement))
            case ir.Barrier(scope):
                return self.barrier() if scope == "group" else self.subgroup_barrier()
            case ir.Fence():
                return self.fence()
            case ir.Print():
                return self.print(statement)
            case ir.Assert():
                raise InternalError("an assert was not written out")
            case ir.Break():
                return "break;"
            case ir.Continue():
                return "continue;"
            case ir.Return(values):
                return self.leave(values)
        assert_never(statement)

    def barrier(self) -> str:
        return self.macros("barrier")

    def subgroup_barrier(self) -> str:
        return self.macros("subgroup_barrier")

    def fence(self) -> str:
        return self.macros("fence")

    def exchange(self, exchange: ir.Exchange) -> str:
        """An expression for its result: just a call, if that is a 32-bit number."""
        raise InternalError("this target has no subgroups")

    def primitive(self, collective: ir.Collective, type: Scalar, value: str) -> str:
        """An expression for the result of a `Primitive`."""
        raise InternalError("this target has no collectives of its own")

    def print(self, statement: ir.Print) -> str:
        pieces = list(printf.words(statement.text[0]))
        for k, value in enumerate(statement.values):
            specification = dict(statement.specifications).get(k)
            pieces.append(self._shown(value, specification, point=k not in statement.complex_parts))
            pieces += printf.words(statement.text[k + 1])
        calls = printf.calls(pieces, self.dialect.printf_arguments)
        return "\n".join(self.printf(format, arguments) for format, arguments in calls)

    def _shown(self, value: ir.Expr, specification: str | None, *, point: bool) -> printf.Piece:
        type = value.type
        assert isinstance(type, Scalar)
        if type is Scalar.BOOL:
            return self.truth(self.printer.code(value))
        code = self.printer.code(ir.Cast(value, Scalar.FLOAT32) if type.is_half else value)
        if type.is_float and not specification:
            return self.decimal(code.text, type, point=point)
        return printf.conversion(type, self.dialect.long_suffix, specification or "d"), [code.text]

    def decimal(self, value: str, type: Scalar, *, point: bool) -> printf.Piece:
        """The format and arguments that print a float; with `point`, a whole one ends in ".0"."""
        digits = printf.DIGITS[type]
        if not point:
            return f"%.{digits}g", [value]
        wide = type is Scalar.FLOAT64
        held = type if wide else Scalar.FLOAT32
        is_whole = self.printer.require(
            "is_whole",
            f"is_whole_{type}",
            helper=self.dialect.helper,
            bool=self.printer.type(Scalar.BOOL),
            type=self.printer.type(held),
            integer=self.printer.type(Scalar.INT64 if wide else Scalar.INT32),
            limit=f"1e{digits}{'' if wide else 'f'}",
        )
        return f"%.{digits}g%s", [value, f'{is_whole}({value}) ? ".0" : ""']

    def truth(self, condition: Code) -> printf.Piece:
        """The format and arguments that print a bool as Python does."""
        return "%s", [f'{condition.within(Precedence.OR)} ? "True" : "False"']

    def printf(self, format: str, arguments: list[str]) -> str:
        return f"{self.dialect.printf}({', '.join([format, *arguments])});"

    def atomic(self, atomic: ir.Atomic) -> str:
        """A call that gives the old value."""
        raise InternalError("this target has no atomics")

    def half_atomic(self, atomic: ir.Atomic) -> str:
        """The same, for one that adds to a half or subtracts from it."""
        return swapping.call(self, atomic)

    def augmented(self, atomic: ir.Atomic) -> str:
        """The user's `+=` or its like, which is plain only if nothing else will do."""
        if atomic.type.bits <= self.atomic_bits:
            return f"{self.atomic(atomic) if atomic.is_ordinary else swapping.call(self, atomic)};"
        if self.atomic_bits and atomic.is_ordinary and atomic.type.is_integer:
            return f"{swapping.call_by_words(self, atomic)};"
        new = builder.updated(atomic, atomic.place)
        return self.store(ir.Store(atomic.element, new, atomic.members, span=atomic.span))

    def receive(self, var: ir.Var | None, declares: ir.Declares, value: str) -> str:
        if var is None:
            return f"{value};"
        if declares:
            return f"{self.declarator(var, const=declares == 'const')} = {value};"
        return f"{self.printer.code(var).text} = {value};"

    def _zero(self, var: ir.Var) -> str:
        if isinstance(var.type, Struct) and self.printer.vectors.holds_native(var.type):
            return self.printer.vectors.initialiser(builder.zero(var.type))
        if as_struct(var.type):
            return "{}" if self.dialect.references else "{0}"
        return self.printer.text(ir.Literal(0, var.type)) if isinstance(var.type, Scalar) else "0"

    def store(self, store: ir.Store) -> str:
        place: ir.Element | ir.Field = store.element
        for member in store.members:
            place = ir.Field(place, member)
        return self.update(place, store.value)

    def assign_item(self, assign: ir.Assign, replaced: ir.Replaced) -> str:
        var, copy = assign.var, ""
        if replaced.owner is not var:
            declares: ir.Declares = assign.declares and "variable"
            copy = self.receive(var, declares, self.printer.text(replaced.owner)) + "\n"
        return copy + self.update(vectors.at(var, replaced.indices), replaced.value)

    def update(self, target: ir.Expr, value: ir.Expr) -> str:
        place = self.printer.place(target).text
        match value:
            case ir.Op(name, [first, second]) if (
                name in _COMPOUND
                and first == target
                and self.printer.is_infix(value)
                and value.type is not Scalar.BOOL
                and not (value.type.is_half and lies_in_packed(target))
                and (name, value.type) != ("mul", Scalar.UINT16)
            ):
                # An id keeps its cast: unsigned, it would change what division means.
                signed = isinstance(second, ir.Id) and name in ("div", "rem")
                operand = self.printer.code(second) if signed else self.printer.loose(second)
                return f"{place} {INFIX[name][0]}= {operand.text};"
            case ir.Call() if symbol := self.printer.vectors.compound(target, value):
                return f"{place} {symbol} {self.printer.exact(value.arguments[1]).text};"
            case ir.Address(ir.Element(array, [offset])) if array == target:
                return f"{place} += {self.printer.text(offset)};"
        return f"{place} = {self.printer.text(value)};"

    def allocate(self, allocate: ir.Allocate) -> str:
        buffer = allocate.var.type
        assert isinstance(buffer, Buffer)
        qualifier = self.dialect.shared if buffer.space is Space.SHARED else ""
        if buffer.space is Space.SHARED and self._aligns_shared and self.dialect.vectors:
            qualifier = f"{qualifier} {self.dialect.vectors.align}".strip()
        extents = "".join(f"[{extent}]" for extent in self.extents(allocate))
        type = self.printer.stored_type(buffer.element)
        return f"{qualifier} {type} {self.names[allocate.var]}{extents};".lstrip()

    def extents(self, allocate: ir.Allocate) -> list[str]:
        assert isinstance(allocate.var.type, Buffer)
        return [
            self.printer.text(extent) if self._is_constant(extent) else str(length)
            for extent, length in zip(allocate.extents, allocate.var.type.shape, strict=True)
        ]

    def _is_constant(self, extent: ir.Expr) -> bool:
        """Whether even C, whose only named constants are `int`, can fold an expression."""
        return all(
            isinstance(part, ir.Literal)
            or (isinstance(part, ir.Constant) and part.type is Scalar.INT32)
            or (isinstance(part, ir.Op) and self.printer.is_infix(part))
            for part in traversal.expressions(extent)
        )

    def invoke(self, invoke: ir.Invoke) -> str:
        result = invoke.results[0] if len(invoke.results) == 1 else None
        return self.receive(result, invoke.declares, self.call(invoke))

    def call(self, invoke: ir.Invoke) -> str:
        match invoke:
            case ir.Invoke(Primitive(meaning=ir.Collective() as collective), [value]):
                assert isinstance(value.type, Scalar)
                return self.primitive(collective, value.type, self.printer.exact(value).text)
        if code := self.printer.vectors.call(invoke):
            return code.text
        return f"{self.names[invoke.function]}({', '.join(self.arguments(invoke))})"

    def arguments(self, invoke: ir.Invoke) -> list[str]:
        arguments = [self.printer.text(argument) for argument in invoke.arguments]
        if len(invoke.results) > 1:
            prefix = "" if self.dialect.references else "&"
            arguments += [prefix + self.printer.code(var).text for var in invoke.results]
        return arguments

    def leave(self, values: Sequence[ir.Expr]) -> str:
        if len(values) == 1:
            spell = (
                self.printer.vectors.initialiser if self.dialect.references else self.printer.text
            )
            return f"return {spell(values[0])};"
        assert self._function
        prefix = "" if self.dialect.references else "*"
        lines = [
            f"{prefix}{self.names[result]} = {self.printer.text(value)};"
            for result, value in zip(self._function.results, values, strict=False)
        ]
        return "\n".join([*lines, "return;"])

    def branch(self, statement: ir.If) -> str:
        match statement:
            case ir.If(condition, [ir.Return(()) | ir.Break() | ir.Continue() as jump], ()) if (
                jump.comment is None and len(test := self.printer.text(condition)) < WIDTH * 2 // 3
            ):
                return self.macros("jump", condition=test, jump=self.bare(jump))
        clauses = [(self.printer.text(statement.condition), self.block(statement.then), "")]
        while len(statement.otherwise) == 1 and isinstance(statement.otherwise[0], ir.If):
            statement = statement.otherwise[0]
            end = self.marker(statement) + _remark(statement)
            clauses.append(
                (self.printer.text(statement.condition), self.block(statement.then), end)
            )
        return self.macros("branch", clauses=clauses, otherwise=self.block(statement.otherwise))

    def for_loop(self, loop: ir.For) -> str:
        return self.macros(
            "for_loop",
            start=f"{self.declarator(loop.counter)} = {self.printer.text(loop.start)}",
            condition=self.printer.text(_continues(loop)),
            advance=self._advance(loop),
            body=self.block(loop.body),
        )

    def _advance(self, loop: ir.For) -> str:
        name, step = self.names[loop.counter], known_value(loop.step)
        if isinstance(loop.step, ir.Literal) and step in (1, -1):
            return ("++" if step == 1 else "--") + name
        code = self.printer.loose(loop.step)
        if code.precedence is Precedence.UNARY and code.text.startswith("-"):
            return f"{name} -= {code.text[1:]}"
        return f"{name} += {code.text}"


def signature(head: str, parameters: Sequence[Parameter]) -> str:
    """On one line if that fits; else each array that brings lengths or strides has a line."""
    whole = f"{head}({', '.join(text for _, text in parameters)})"
    if len(whole) <= WIDTH:
        return whole
    if len(whole) - len(head) + len(INDENT) <= WIDTH:
        return f"{head}(\n{INDENT}{whole[len(head) + 1:]}"
    groups: list[list[str]] = []
    array = None
    for var, text in parameters:
        if var and array and var.name.startswith(f"{array}_") and not isinstance(var.type, Pointer):
            groups[-1].append(text)
        else:
            groups.append([text])
            array = var.name if var and isinstance(var.type, Pointer) else None
    lines: list[str] = []
    is_open = False  # whether the last line takes further parameters
    for group in groups:
        is_plain = len(group) == 1 and not group[0].endswith("]]")
        is_open &= is_plain
        for text in group:
            if is_open and len(f"{INDENT}{lines[-1]}, {text},") <= WIDTH:
                lines[-1] += f", {text}"
            else:
                lines.append(text)
            is_open = True
        is_open = is_plain
    return f"{head}(\n" + ",\n".join(INDENT + line for line in lines) + ")"


def _can_assign_item(var: ir.Var, replaced: ir.Replaced) -> bool:
    """Whether a copy into the variable may come before the rest is evaluated."""
    rest = (*replaced.indices, replaced.value)
    return replaced.owner is var or all(var not in traversal.expressions(each) for each in rest)


def _plainly_declared(statement: ir.Stmt) -> Scalar | None:
    """The type of a declaration that can share its line with its neighbours."""
    match statement:
        case ir.Declare(ir.Var(type=Scalar() as type), zeroed=False, comment=None):
            return type
    return None


def _remark(statement: ir.Stmt) -> str:
    if statement.comment is None:
        return ""
    return f"  {comments.line_comment(statement.comment.strip())}"


def _compare(name: str, left: ir.Expr, right: ir.Expr) -> ir.Op:
    return ir.Op(name, (left, right), Scalar.BOOL)


def _unwidened(bound: ir.Expr) -> ir.Expr:
    """C widens an `int` by itself where it meets a 64-bit counter."""
    if isinstance(bound, ir.Cast) and bound.operand.type is Scalar.INT32:
        return bound.operand
    return bound


def _continues(loop: ir.For) -> ir.Expr:
    up, down = (_compare(name, loop.counter, _unwidened(loop.stop)) for name in ("lt", "gt"))
    if loop.direction < 0 and loop.stop == ir.Literal(-1, builder.scalar(loop.stop)):
        return _compare("ge", loop.counter, ir.Literal(0, builder.scalar(loop.stop)))
    if loop.direction:
        return up if loop.direction > 0 else down
    step = _unwidened(loop.step)
    zero = ir.Literal(0, builder.scalar(step))
    # A step of zero, which Python refuses, runs no rounds instead of hanging the device.
    falling = _compare("logical_and", _compare("lt", step, zero), down)
    return ir.Select(_compare("gt", step, zero), up, falling, Scalar.BOOL)
