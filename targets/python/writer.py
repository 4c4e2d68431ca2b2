"""The normalised, typed kernel as Python, for reading."""

from __future__ import annotations

import ast
import functools
import inspect
import os
import textwrap
from typing import assert_never

import black

from polykern.targets.comments import assumed, computed_parameters, printable
from polykern.targets.emitted import Emitted
from polykern.targets.plan import build_plan
from polykern.targets.python.expressions import COMPARISON, PythonPrinter, member_names
from polykern.targets.rendering import Macros, finish, mark
from polykern.targets.wrapping import INDENT, WIDTH
from polykern.transpiler import structs
from polykern.transpiler.errors import UnsupportedError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal, vectors
from polykern.transpiler.ir.builder import zero
from polykern.transpiler.ir.types import Buffer, Data, Scalar, Struct, Vector
from polykern.transpiler.passes.declare import Declaring
from polykern.transpiler.passes.rebindings import merge_rebindings


def emit(kernel: ir.Kernel) -> Emitted:
    kernel = merge_rebindings(kernel)
    printer = PythonPrinter(kernel)
    text = _Writer(kernel, printer).file()
    draft = finish(text, build_plan(kernel, printer.names), wrap=lambda line: [line])
    try:
        ast.parse(draft.text)
    except SyntaxError as error:
        if not error.msg.startswith("too many"):  # parentheses, or levels of indentation
            raise
        raise UnsupportedError(
            f"the normalised form is nested more deeply than Python allows: {error.msg}",
            kernel.function.span,
            hint="split the longest expressions with variables",
        ) from None
    return _formatted(draft)


def _formatted(draft: Emitted) -> Emitted:
    """Runs black, and carries the source map over: the statements stay the same."""
    text = black.format_str(draft.text, mode=black.Mode(line_length=WIDTH))
    source_map: list[tuple[str, int] | None] = [None] * text.count("\n")
    before, after = (
        [node for node in ast.walk(ast.parse(each)) if isinstance(node, ast.stmt)]
        for each in (draft.text, text)
    )
    for old, new in zip(before, after, strict=True):  # outer ones first, so that inner ones win
        for line in range(new.lineno - 1, new.end_lineno or 0):
            source_map[line] = draft.source_map[old.lineno - 1]
    return Emitted(text, tuple(source_map), draft.plan)


def _docstring(text: str) -> str:
    lines = [printable(line) for line in inspect.cleandoc(text).rstrip().split("\n")]
    quoted = "\n".join(lines).replace("\\", "\\\\").replace('"""', r"\"\"\"")
    end = "\n" if len(lines) > 1 else " "  # black removes the space, unless a quote is before it
    return f'"""{quoted}{end}"""'


def _comment(text: str) -> str:
    return f"# {printable(text).removeprefix(' ')}"


class _Writer:
    def __init__(self, kernel: ir.Kernel, printer: PythonPrinter) -> None:
        self._kernel = kernel
        self._printer = printer
        self._names = printer.names
        self._macros = Macros("python.jinja")

    def file(self) -> str:
        kernel, printer = self._kernel, self._printer
        called = traversal.functions(kernel.function)
        functions = [self._function(each) for each in called if not printer.operator(each)]
        if printer.replaces:
            functions.insert(0, self._macros("replaced", name=printer.replaces))
        constants = [self._constant(each) for each in printer.constants]
        definitions = [self._struct(each) for each in printer.structs]
        aliases = []
        if printer.pointers:
            array = printer.member("polykern", "Array1D")
            aliases = [self._macros("aliases", names=sorted(printer.pointers), array=array)]
        source = os.path.basename(kernel.function.span.file)
        signature = textwrap.fill(printable(kernel.signature), WIDTH - 4, break_long_words=False)
        credit = printable(f"normalised by polykern from {source}.")
        fits = len(f'"""{signature}, {credit}"""') <= WIDTH
        summary = signature + (", " if fits else ",\n") + credit
        if notes := assumed(kernel) + computed_parameters(kernel):
            summary = "\n".join([summary, "", *map(printable, notes)])
        return self._macros(
            "file",
            docstring=_docstring(summary),
            imports=printer.imports(),
            aliases=aliases,
            constants=constants,
            definitions=[*definitions, *functions],
        )

    def _constant(self, constant: ir.Constant | ir.Table) -> str:
        printer, name = self._printer, self._names[constant]
        if isinstance(constant, ir.Constant):
            return f"{name}: {printer.type(constant.type)} = {printer.text(constant.value)}"
        type = (
            f"{printer.imported('builtins', 'tuple')}[{printer.type(constant.items[0].type)}, ...]"
        )
        return f"{name}: {type} = {_tuple([printer.text(item) for item in constant.items])}"

    def _struct(self, struct: Struct) -> str:
        printer, names = self._printer, member_names(struct)
        if isinstance(struct, Vector):
            return f"{printer.type(struct)} = {printer.member('numpy', 'ndarray')}"
        usual = structs.laid_out(struct.name, (each[:2] for each in struct.members), struct.origin)
        return self._macros(
            "struct",
            name=printer.type(struct),
            base=printer.imported("typing", "NamedTuple"),
            members=[(names[name], printer.type(type), at) for name, type, at in struct.members],
            size=None if struct == usual else struct.itemsize,
        )

    def _function(self, function: ir.Function) -> str:
        printer = self._printer
        printer.in_prelude = function.prelude
        results = [printer.type(var.type) for var in function.results]
        if len(results) > 1:
            results = [f"{printer.imported('builtins', 'tuple')}[{', '.join(results)}]"]
        return self._macros(
            "function",
            decorator=self._decorator() if function is self._kernel.function else None,
            name=self._names[function],
            parameters=[self._annotated(var) for var in function.parameters],
            result=results[0] if results else "None",
            end="" if function.prelude else mark(function.span),
            docstring=_docstring(function.docstring) if function.docstring else None,
            body=self._body(function),
        )

    def _body(self, function: ir.Function) -> str:
        if not isinstance(function.meaning, ir.Native):
            return self._block(function.body)
        code = "".join(
            part if isinstance(part, str) else self._names[part] for part in function.meaning.code
        )
        lines = [_comment(f" {line}") for line in code.strip().splitlines()]
        return textwrap.indent(self._macros("native", lines=lines), INDENT)

    def _decorator(self) -> str:
        kernel = self._kernel
        options = {
            "group_size": kernel.group_size,
            "fast_math": kernel.fast_math,
            "index_type": kernel.index_type is Scalar.INT64 and self._printer.type(Scalar.INT64),
        }
        given = [f"{name}={value}" for name, value in options.items() if value]
        if not kernel.fma:
            given.append("fma=False")
        decorator = self._printer.member("polykern", "kernel")
        return self._printer.call(decorator, *given) if given else decorator

    def _annotated(self, var: ir.Var) -> str:
        return f"{self._names[var]}: {self._printer.type(var.type)}"

    def _block(self, block: ir.Block) -> str:
        lines = [self._statement(statement) for statement in block]
        if all(isinstance(statement, ir.Comment | ir.Blank) for statement in block):
            lines.append("pass")
        return textwrap.indent("\n".join(lines), INDENT)

    def _end(self, statement: ir.Stmt) -> str:
        """What follows the first line of a statement."""
        marker = "" if self._printer.in_prelude else mark(statement.span)
        remark = "" if statement.comment is None else f"  {_comment(statement.comment.strip())}"
        return marker + remark

    def _statement(self, statement: ir.Stmt) -> str:
        printer, end = self._printer, self._end(statement)
        match statement:
            case ir.Comment(text):
                return _comment(text)
            case ir.Blank():
                return ""
            case ir.If():
                return self._branch(statement)
            case ir.While(condition, body):
                test = printer.text(condition)
                return self._macros("while_loop", condition=test, end=end, body=self._block(body))
            case ir.For(counter, body=body):
                return self._macros(
                    "for_loop",
                    counter=self._names[counter],
                    values=self._range(statement),
                    end=end,
                    body=self._block(body),
                )
            case ir.Allocate(var, extents):
                assert isinstance(var.type, Buffer)
                shape = [printer.text(extent) for extent in extents]
                allocate = printer.member("polykern", var.type.space.value)
                size = _tuple(shape) if len(shape) > 1 else shape[0]
                line = f"{self._names[var]} = {allocate}({size}, {printer.type(var.type.element)})"
            case ir.Declare(var, zeroed):
                line = self._annotated(var)
                if zeroed:
                    first = printer.text(zero(var.type)) if isinstance(var.type, Data) else "None"
                    line += f" = {first}"
            case ir.Assign(var, ir.Replaced(owner, indices, value)) if owner is var:
                line = self._update(vectors.at(var, indices), value)
            case ir.Assign(ir.Var(type=Vector()), ir.Var() | ir.Field() | ir.Item() as value):
                line = self._receive(statement, f"{printer.text(value)}.copy()")
            case ir.Assign(target, value, None):
                line = self._update(target, value)
            case ir.Store(element, value, members):
                line = self._update(_member(element, members), value)
            case ir.Assign(_, value):
                line = self._receive(statement, printer.text(value))
            case ir.Atomic(augmented=True):
                symbol = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^"}[statement.kind]
                place, operand = map(printer.text, (statement.place, *statement.operands))
                line = f"{place} {symbol}= {operand}  # atomic"
            case ir.Atomic(kind, ir.Element(array, indices), operands):
                index = _tuple([*map(printer.text, indices)]) if indices[1:] else indices[0]
                atomic = printer.member("polykern", f"atomic_{kind}")
                path = (f".{n}" if n in ("real", "imag") else f"[{n!r}]" for n in statement.members)
                field = printer.text(array) + "".join(path)
                line = self._receive(statement, printer.call(atomic, field, index, *operands))
            case ir.Invoke(function, arguments):
                line = self._receive(statement, printer.call(self._names[function], *arguments))
            case ir.Exchange(kind, operands):
                exchange = printer.member("polykern", kind)
                line = self._receive(statement, printer.call(exchange, *operands))
            case ir.Barrier(scope):
                name = "barrier" if scope == "group" else "subgroup_barrier"
                line = printer.call(printer.member("polykern", name))
            case ir.Fence():
                line = printer.call(printer.member("polykern", "fence"))
            case ir.Print():
                line = self._print(statement)
            case ir.Assert(condition, message):
                line = f"assert {printer.text(condition)}" + (f", {message!r}" if message else "")
            case ir.Break():
                line = "break"
            case ir.Continue():
                line = "continue"
            case ir.Return(values):
                line = f"return {', '.join(map(printer.text, values))}"
            case _:
                assert_never(statement)
        return line + end

    def _print(self, statement: ir.Print) -> str:
        *before, last = statement.text
        parts: list[ir.Expr | str] = []
        specifications = dict(statement.specifications)
        for k, (text, value) in enumerate(zip(before, statement.values, strict=True)):
            shown: ir.Expr | str = value
            if k in specifications:
                function = self._printer.imported("builtins", "format")
                shown = self._printer.call(function, value, repr(specifications[k]))
            parts += [repr(text), shown] if text else [shown]
        if rest := last.removesuffix("\n"):
            parts.append(repr(rest))
        parts += ['sep=""'] * (len(parts) > 1) + ['end=""'] * (rest == last)
        return self._printer.call(self._printer.imported("builtins", "print"), *parts)

    def _update(self, target: ir.Expr, value: ir.Expr) -> str:
        text = self._printer.text
        if isinstance(value, ir.Op) and value.operands[0] == target:
            infix = self._printer.infix(value)
            if infix and infix[1] > COMPARISON:
                return f"{text(target)} {infix[0]}= {text(value.operands[1])}"
        return f"{text(target)} = {text(value)}"

    def _receive(self, statement: Declaring, value: str) -> str:
        spell = self._annotated if statement.declares else self._printer.text
        targets = ", ".join(map(spell, traversal.assigned(statement)))
        return f"{targets} = {value}" if targets else value

    def _range(self, loop: ir.For) -> str:
        bounds = [self._printer.text(each) for each in (loop.start, loop.stop, loop.step)]
        if bounds[2] == "1":
            bounds = bounds[1:2] if bounds[0] == "0" else bounds[:2]
        values = self._printer.call(self._printer.imported("builtins", "range"), *bounds)
        unroll = isinstance(loop.hint, ir.Unroll) and self._printer.member("polykern", "unroll")
        return self._printer.call(unroll, values) if unroll else values

    def _branch(self, branch: ir.If) -> str:
        chain = [branch]
        while len(rest := chain[-1].otherwise) == 1 and isinstance(rest[0], ir.If):
            chain.append(rest[0])
        clauses = [
            (self._printer.text(each.condition), self._end(each), self._block(each.then))
            for each in chain
        ]
        return self._macros("branch", clauses=clauses, otherwise=rest and self._block(rest))


def _member(owner: ir.Expr, path: tuple[str, ...]) -> ir.Expr:
    return functools.reduce(ir.Field, path, owner)


def _tuple(items: list[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
