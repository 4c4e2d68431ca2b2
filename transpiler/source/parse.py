"""libcst's tree of one function, turned into `syntax`."""

from __future__ import annotations

import ast
import inspect
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.source import syntax
from polykern.transpiler.source.locate import Located, check_depth
from polykern.transpiler.source.refusals import REFUSALS

_KEYWORD_VALUES = {"True": True, "False": False, "None": None}
_PAGE_BREAK = re.compile(r"[ \t\f]*\f")  # Python counts indentation from after it


def parse(located: Located) -> syntax.Function:
    excerpt = _Excerpt(located)
    function = _Statements(excerpt, located.class_name).outermost(excerpt.definition)
    if isinstance(function, syntax.Unsupported):
        raise CompileError(function.message, function.span, function.hint)
    return function


class _Excerpt:
    """A function's text, parsed alone, and where its nodes are in the file.

    One line before it opens a block or a bracket, so that its own lines can stay as they are.
    """

    def __init__(self, located: Located) -> None:
        self.located = located
        node = located.extent
        self.first_line = node.lineno
        lines = located.lines[node.lineno - 1 : node.end_lineno]
        if node.is_lambda:
            lines[-1] = lines[-1].encode()[: node.end_col_offset].decode()
            margin = located.column(node.lineno, node.col_offset)
            lines = ["(", " " * margin + lines[0][margin:], *lines[1:], ")"]
        else:
            indent = _indentation(lines[0])
            lines = ["if 1:" if indent else "pass", *lines, *self._footer(indent)]
        self.shifts = [found.end() if (found := _PAGE_BREAK.match(line)) else 0 for line in lines]
        text = "".join(line[shift:] + "\n" for line, shift in zip(lines, self.shifts, strict=True))
        try:
            self.module = cst.parse_module(text)
        except (cst.ParserSyntaxError, cst.CSTValidationError):
            raise CompileError(
                "this function is valid Python, but in a form that libcst, the parser, cannot read",
                located.span(node),
                "indent with spaces only, and remove needless `\\` and brackets, as in `(x): int`",
            ) from None
        self.ranges = MetadataWrapper(self.module, unsafe_skip_copy=True).resolve(PositionProvider)
        self.comments = {
            self.line(node): node for node in self.ranges if isinstance(node, cst.Comment)
        }
        found_node: Any = self.module.body[-1]
        while not isinstance(found_node, cst.FunctionDef | cst.Lambda):
            inner = found_node.value if isinstance(found_node, cst.Expr) else found_node.body
            found_node = inner[0] if isinstance(inner, Sequence) else inner
        self.definition = found_node

    def _footer(self, indent: int) -> list[str]:
        """The comments after the last statement that are still indented under the `def`."""
        footer = []
        for line in self.located.lines[self.located.extent.end_lineno :]:
            if line.strip() and not (line.lstrip()[0] == "#" and _indentation(line) > indent):
                break
            footer.append(line)
        return footer

    def line(self, node: cst.CSTNode) -> int:
        return self.ranges[node].start.line + self.first_line - 2

    def span(self, node: cst.CSTNode, last: cst.CSTNode | None = None) -> Span:
        """From the node to the end of `last`, or of the code on its first line."""
        start, end = self.ranges[node].start, self.ranges[last or node].end
        line, shift = self.line(node), self.shifts[start.line - 1]
        text = self.located.lines[line - 1]
        if end.line == start.line:
            end_column = end.column + shift
        else:
            comment = self.comments.get(line)
            end_column = len(text.removesuffix(comment.value if comment else "").rstrip())
        return Span(self.located.file, line, start.column + shift, end_column, text)

    def code(self, node: cst.CSTNode) -> str:
        return self.module.code_for_node(node)


def _indentation(line: str) -> int:
    margin = line[: len(line) - len(line.lstrip())]
    return len(margin.rpartition("\f")[2].expandtabs())


def _comment_text(comment: cst.Comment) -> str:
    return comment.value[1:].removeprefix(" ").rstrip()


def _trim(block: Sequence[syntax.Stmt]) -> syntax.Block:
    """With no blank at either end, and no two together."""
    kept: list[syntax.Stmt] = []
    for statement in block:
        if not isinstance(statement, syntax.Blank) or (
            kept and not isinstance(kept[-1], syntax.Blank)
        ):
            kept.append(statement)
    return tuple(kept[:-1] if kept and isinstance(kept[-1], syntax.Blank) else kept)


def _joined(parts: Sequence[str | syntax.Expr], span: Span) -> syntax.Formatted:
    nodes = (syntax.Literal(p, span=span) if isinstance(p, str) else p for p in parts)
    return syntax.Formatted(tuple(nodes), span=span)


class _Expressions:
    def __init__(self, excerpt: _Excerpt, class_name: str, quoted: Span | None = None) -> None:
        self.excerpt = excerpt
        self.class_name = class_name.lstrip("_")
        self.quoted = quoted  # the string that these expressions are parsed from

    def span(self, node: cst.CSTNode, last: cst.CSTNode | None = None) -> Span:
        return self.quoted or self.excerpt.span(node, last)

    def refuse(self, node: cst.CSTNode, kind: str | None = None) -> syntax.Unsupported:
        return syntax.Unsupported(*REFUSALS[kind or type(node).__name__], span=self.span(node))

    def name(self, node: cst.Name) -> str:
        name = unicodedata.normalize("NFKC", node.value)
        private = self.class_name and name.startswith("__") and not name.endswith("__")
        return f"_{self.class_name}{name}" if private else name

    def operator(self, node: cst.CSTNode) -> str:
        if isinstance(node, cst.IsNot | cst.NotIn):
            return "is not" if isinstance(node, cst.IsNot) else "not in"
        return re.sub(r"#.*|[\s\\]", "", self.excerpt.code(node))

    def optional(self, node: cst.BaseExpression | None) -> syntax.Expr | None:
        return None if node is None else self.expression(node)

    def expression(self, node: cst.CSTNode) -> syntax.Expr:
        convert, span = self.expression, self.span(node)
        match node:
            case cst.Name() if node.value in _KEYWORD_VALUES:
                return syntax.Literal(_KEYWORD_VALUES[node.value], span=span)
            case cst.Name():
                return syntax.Name(self.name(node), span=span)
            case cst.Integer():
                return syntax.Literal(int(node.value, 0), node.value[1:2] in ("x", "X"), span=span)
            case cst.Float():
                return syntax.Literal(float(node.value), span=span)
            case cst.Imaginary():
                return syntax.Literal(complex(node.value), span=span)
            case cst.SimpleString() | cst.FormattedString() | cst.ConcatenatedString():
                return self.string(node)
            case cst.Tuple():
                return syntax.Tuple(tuple(convert(item) for item in node.elements), span=span)
            case cst.List():
                return syntax.List(tuple(convert(item) for item in node.elements), span=span)
            case cst.ListComp():
                return syntax.List((syntax.Starred(self.generator(node), span=span),), span=span)
            case cst.Index(value=cst.Ellipsis()):
                return syntax.Literal(..., span=span)
            case cst.Element() | cst.Index(star=None) | cst.Arg(star=""):
                return convert(node.value)
            case cst.StarredElement() | cst.Index() | cst.Arg():
                return syntax.Starred(convert(node.value), span=span)
            case cst.Attribute():
                return syntax.Attribute(convert(node.value), self.name(node.attr), span=span)
            case cst.Slice():
                bounds = map(self.optional, (node.lower, node.upper, node.step))
                return syntax.Slice(*bounds, span=span)
            case cst.Subscript():
                return syntax.Subscript(convert(node.value), self.index(node.slice), span=span)
            case cst.UnaryOperation():
                operand = convert(node.expression)
                return syntax.Unary(self.operator(node.operator), operand, span=span)
            case cst.BinaryOperation():
                left, right = convert(node.left), convert(node.right)
                return syntax.Binary(self.operator(node.operator), left, right, span=span)
            case cst.BooleanOperation():
                left, right = convert(node.left), convert(node.right)
                is_and = isinstance(node.operator, cst.And)
                return syntax.Logical("and" if is_and else "or", left, right, span=span)
            case cst.Comparison():
                return self.comparison(node)
            case cst.IfExp():
                parts = map(convert, (node.test, node.body, node.orelse))
                return syntax.Conditional(*parts, span=span)
            case cst.Call():
                return self.call(node)
            case cst.GeneratorExp():
                return self.generator(node)
            case cst.NamedExpr():
                return self.named(node.target, convert(node.value), span)
            case cst.Lambda():
                result = syntax.Return(convert(node.body), span=self.span(node.body))
                return self.function(node, "lambda", None, None, (result,), span)
        return self.refuse(node)

    def string(self, node: cst.BaseString) -> syntax.Expr:
        pieces: list[cst.BaseExpression] = [node]
        while isinstance(last := pieces[-1], cst.ConcatenatedString):
            pieces[-1:] = last.left, last.right
        parts: list[str | syntax.Expr] = []
        for piece in pieces:
            if isinstance(piece, cst.FormattedString):
                parts += [part for inner in piece.parts for part in self.formatted(piece, inner)]
            elif not isinstance(piece, cst.SimpleString):
                return self.refuse(node, type(piece).__name__)
            elif isinstance(value := piece.evaluated_value, str):
                parts.append(value)
            else:
                return self.refuse(node, "bytes")
        span = self.span(node)
        if all(isinstance(part, str) for part in parts):
            return syntax.Literal("".join(map(str, parts)), span=span)
        return _joined(parts, span)

    def formatted(
        self, string: cst.FormattedString, part: cst.BaseFormattedStringContent
    ) -> list[str | syntax.Expr]:
        if isinstance(part, cst.FormattedStringText):
            # Python reads the escapes. The "." keeps a last backslash or quote from the end.
            tree: Any = ast.parse(f"{string.start}{part.value}.{string.end}", mode="eval")
            return [tree.body.values[0].value[:-1]]
        assert isinstance(part, cst.FormattedStringExpression)
        if part.conversion:
            return [self.refuse(part, "conversion")]
        value, span = self.expression(part.expression), self.span(part)
        if part.format_spec:
            inner = [piece for each in part.format_spec for piece in self.formatted(string, each)]
            value = syntax.Specified(value, _joined(inner, span), span=span)
        if part.equal is None:
            return [value]
        before, after = part.whitespace_before_expression, part.whitespace_after_expression
        return [
            "".join(map(self.excerpt.code, (before, part.expression, after, part.equal))),
            value,
        ]

    def index(self, elements: Sequence[cst.SubscriptElement]) -> syntax.Expr:
        items = tuple(self.expression(element.slice) for element in elements)
        if isinstance(elements[0].comma, cst.Comma) or isinstance(items[0], syntax.Starred):
            return syntax.Tuple(items, span=self.span(elements[0].slice, elements[-1].slice))
        return items[0]

    def comparison(self, node: cst.Comparison) -> syntax.Compare:
        operators = tuple(self.operator(link.operator) for link in node.comparisons)
        operands = [self.expression(node.left)]
        for symbol, link in zip(operators, node.comparisons, strict=True):
            if symbol.endswith("in") and isinstance(choices := link.comparator, cst.Set):
                items = tuple(map(self.expression, choices.elements))
                operands.append(syntax.Tuple(items, span=self.span(choices)))
            else:
                operands.append(self.expression(link.comparator))
        return syntax.Compare(operators, tuple(operands), span=self.span(node))

    def call(self, node: cst.Call) -> syntax.Expr:
        arguments, keywords = [], []
        for argument in node.args:
            if argument.star == "**":
                return self.refuse(argument, "keyword unpacking")
            if argument.keyword is None:
                arguments.append(self.expression(argument))
            else:
                keyword = unicodedata.normalize("NFKC", argument.keyword.value)
                keywords.append((keyword, self.expression(argument)))
        function = self.expression(node.func)
        return syntax.Call(function, tuple(arguments), tuple(keywords), span=self.span(node))

    def generator(self, node: cst.GeneratorExp | cst.ListComp) -> syntax.Expr:
        clauses = []
        loop: cst.CompFor | None = node.for_in
        while loop:
            if loop.asynchronous:
                return self.refuse(node, "async")
            conditions = tuple(self.expression(condition.test) for condition in loop.ifs)
            parts = self.target(loop.target), self.expression(loop.iter), conditions
            clauses.append(syntax.Clause(*parts, span=self.span(loop.target, loop.iter)))
            loop = loop.inner_for_in
        return syntax.Generator(self.expression(node.elt), tuple(clauses), span=self.span(node))

    def named(self, name: cst.BaseExpression, value: syntax.Expr, span: Span) -> syntax.Named:
        assert isinstance(name, cst.Name)
        return syntax.Named(syntax.Name(self.name(name), span=self.span(name)), value, span=span)

    def pattern(self, node: cst.CSTNode) -> syntax.Expr:
        span = self.span(node)
        match node:
            case cst.MatchValue(value=value) | cst.MatchSingleton(value=value):
                return self.expression(value)
            case cst.MatchOr():
                options = tuple(self.pattern(each.pattern) for each in node.patterns)
                return syntax.Alternatives(options, span=span)
            case cst.MatchList() | cst.MatchTuple():
                return syntax.Tuple(tuple(map(self.pattern, node.patterns)), span=span)
            case cst.MatchSequenceElement():
                return self.pattern(node.value)
            case cst.MatchAs(name=name) | cst.MatchStar(name=name):
                inner = node.pattern if isinstance(node, cst.MatchAs) else None
                found = self.pattern(inner) if inner else syntax.Wildcard(span=span)
                found = self.named(name, found, span) if name and name.value != "_" else found
                return found if isinstance(node, cst.MatchAs) else syntax.Starred(found, span=span)
        return self.refuse(node)

    def target(self, node: cst.CSTNode) -> syntax.Expr:
        match node:
            case cst.Tuple() | cst.List():
                return syntax.Tuple(tuple(map(self.target, node.elements)), span=self.span(node))
            case cst.Element():
                return self.target(node.value)
            case cst.StarredElement():
                return syntax.Starred(self.target(node.value), span=self.span(node))
        return self.expression(node)

    def annotation(self, node: cst.Annotation) -> syntax.Expr:
        written = self.expression(node.annotation)
        if not (isinstance(written, syntax.Literal) and isinstance(written.value, str)):
            return written
        try:
            tree = ast.parse(written.value.strip(), mode="eval")
            check_depth(tree, lambda _: written.span)
            inner = cst.parse_expression(ast.unparse(tree))
        except (SyntaxError, ValueError, RecursionError, MemoryError, cst.ParserSyntaxError):
            return self.refuse(node.annotation, "annotation")
        return _Expressions(self.excerpt, self.class_name, written.span).expression(inner)

    def function(
        self,
        node: cst.FunctionDef | cst.Lambda,
        name: str,
        returns: syntax.Expr | None,
        docstring: str | None,
        body: syntax.Block,
        span: Span,
    ) -> syntax.Function | syntax.Unsupported:
        written = node.params
        if written.star_kwarg:
            return self.refuse(written.star_kwarg.name, "keyword parameters")
        kinds: dict[Any, Sequence[cst.Param]] = {
            "positional_only": written.posonly_params,
            "positional": written.params,
            "variadic": [written.star_arg] if isinstance(written.star_arg, cst.Param) else [],
            "keyword_only": written.kwonly_params,
        }
        parameters = tuple(
            syntax.Parameter(
                self.name(parameter.name),
                kind,
                self.annotation(parameter.annotation) if parameter.annotation else None,
                self.optional(parameter.default),
                span=self.span(parameter.name),
            )
            for kind, group in kinds.items()
            for parameter in group
        )
        return syntax.Function(name, parameters, returns, docstring, body, span=span)


class _Statements(_Expressions):
    def outermost(self, node: cst.FunctionDef | cst.Lambda) -> syntax.Function | syntax.Unsupported:
        if isinstance(node, cst.FunctionDef):
            return self.definition(node)
        comment = "; ".join(map(_comment_text, self.excerpt.comments.values())) or None
        span = self.span(node.body)
        result = syntax.Return(self.expression(node.body), comment=comment, span=span)
        return self.function(node, "lambda", None, None, (result,), self.span(node))

    def definition(self, node: cst.FunctionDef) -> syntax.Function | syntax.Unsupported:
        if node.decorators:
            return self.refuse(node.decorators[0])
        if node.asynchronous:
            return self.refuse(node, "async")
        body = [*self.header_comments(node), *self.block(node.body)]
        docstring = None
        first: cst.CSTNode = node.body.body[0]
        if isinstance(first, cst.SimpleStatementLine):
            first = first.body[0]
        if isinstance(first, cst.Expr) and (text := self.plain_string(first.value)) is not None:
            docstring = inspect.cleandoc(text)
            at = next(n for n, statement in enumerate(body) if isinstance(statement, syntax.Pass))
            comment = body[at].comment
            body[at : at + 1] = [syntax.Comment(comment, span=body[at].span)] if comment else []
        name = unicodedata.normalize("NFKC", node.name.value)
        returns = self.annotation(node.returns) if node.returns else None
        return self.function(
            node, name, returns, docstring, _trim(body), self.span(node, node.name)
        )

    def plain_string(self, node: cst.BaseExpression | None) -> str | None:
        if isinstance(node, cst.SimpleString | cst.ConcatenatedString):
            string = self.string(node)
            if isinstance(string, syntax.Literal):
                return str(string.value)
        return None

    def comments(self, first: cst.CSTNode, last: cst.CSTNode) -> list[syntax.Comment]:
        """Those on the lines from one node to another."""
        lines = range(self.excerpt.line(first), self.excerpt.line(last) + 1)
        found = filter(None, map(self.excerpt.comments.get, lines))
        return [syntax.Comment(_comment_text(node), span=self.span(node)) for node in found]

    def header_comments(
        self, node: cst.FunctionDef | cst.If | cst.Else | cst.For | cst.While | cst.MatchCase
    ) -> list[syntax.Comment]:
        suite: Any = node.body
        indented = isinstance(suite, cst.IndentedBlock)
        return self.comments(node, suite.header if indented else suite.trailing_whitespace)

    def empty_lines(self, lines: Sequence[cst.EmptyLine]) -> list[syntax.Stmt]:
        return [
            (
                syntax.Comment(_comment_text(line.comment), span=self.span(line.comment))
                if line.comment
                else syntax.Blank(span=self.span(line.newline))
            )
            for line in lines
        ]

    def block(self, suite: cst.BaseSuite) -> syntax.Block:
        if not isinstance(suite, cst.IndentedBlock):
            return tuple(map(self.simple, suite.body))
        block: list[syntax.Stmt] = []
        for node in suite.body:
            assert isinstance(node, cst.SimpleStatementLine | cst.BaseCompoundStatement)
            block += self.empty_lines(node.leading_lines)
            block += self.statement(node)
        return _trim(block + self.empty_lines(suite.footer))

    def statement(self, node: cst.CSTNode) -> list[syntax.Stmt]:
        match node:
            case cst.SimpleStatementLine():
                *others, last = map(self.simple, node.body)
                comments = self.comments(node, node.trailing_whitespace)
                return [*others, *_commented(last, comments)]
            case cst.If():
                return _commented(self.branch(node), self.header_comments(node))
            case cst.For(asynchronous=cst.Asynchronous()):
                refusal = self.refuse(node, "async")
            case cst.Match():
                subject, span = self.expression(node.subject), self.span(node, node.subject)
                choice = syntax.Match(subject, tuple(map(self.case, node.cases)), span=span)
                return [*self.comments(node, node.whitespace_after_colon), choice]
            case cst.While():
                condition, span = self.expression(node.test), self.span(node, node.test)
                repeat = syntax.While(
                    condition, self.block(node.body), self.otherwise(node.orelse), span=span
                )
                return _commented(repeat, self.header_comments(node))
            case cst.For():
                target, iterable = self.target(node.target), self.expression(node.iter)
                span = self.span(node, node.iter)
                loop = syntax.For(
                    target, iterable, self.block(node.body), self.otherwise(node.orelse), span=span
                )
                return _commented(loop, self.header_comments(node))
            case cst.FunctionDef():
                function = self.definition(node)
                name = syntax.Name(self.name(node.name), span=self.span(node.name))
                return [syntax.Assign((name,), function, span=function.span)]
            case _:
                refusal = self.refuse(node)
        return [syntax.Evaluate(refusal, span=refusal.span)]

    def otherwise(self, node: cst.Else | None) -> syntax.Block:
        return self.clause_body(node) if node else ()

    def clause_body(self, node: cst.Else | cst.MatchCase) -> syntax.Block:
        """With the comments above and beside its header."""
        above = self.empty_lines(node.leading_lines)
        return _trim([*above, *self.header_comments(node), *self.block(node.body)])

    def case(self, node: cst.MatchCase) -> syntax.Case:
        parts = self.pattern(node.pattern), self.optional(node.guard), self.clause_body(node)
        return syntax.Case(*parts, span=self.span(node.pattern, node.guard))

    def branch(self, node: cst.If) -> syntax.If:
        if not isinstance(rest := node.orelse, cst.If):
            otherwise = self.otherwise(rest)
        else:
            *inside, chained = _commented(self.branch(rest), self.header_comments(rest))
            assert isinstance(chained, syntax.If)
            then = _trim([*self.empty_lines(rest.leading_lines), *inside, *chained.then])
            otherwise = (replace(chained, then=then),)
        condition, span = self.expression(node.test), self.span(node, node.test)
        return syntax.If(condition, self.block(node.body), otherwise, span=span)

    def simple(self, node: cst.CSTNode) -> syntax.Stmt:
        span = self.span(node)
        match node:
            case cst.Pass() | cst.Expr(value=cst.Ellipsis()):
                return syntax.Pass(span=span)
            case cst.Expr() if self.plain_string(node.value) is not None:
                return syntax.Pass(span=span)
            case cst.Expr():
                return syntax.Evaluate(self.expression(node.value), span=span)
            case cst.Assign():
                targets = tuple(self.target(each.target) for each in node.targets)
                return syntax.Assign(targets, self.expression(node.value), span=span)
            case cst.AnnAssign():
                target, value = self.target(node.target), self.optional(node.value)
                annotation = self.annotation(node.annotation)
                return syntax.AnnotatedAssign(target, annotation, value, span=span)
            case cst.AugAssign():
                target, operand = self.target(node.target), self.expression(node.value)
                operator = self.operator(node.operator).removesuffix("=")
                return syntax.AugmentedAssign(target, operator, operand, span=span)
            case cst.Break():
                return syntax.Break(span=span)
            case cst.Continue():
                return syntax.Continue(span=span)
            case cst.Return():
                return syntax.Return(self.optional(node.value), span=span)
            case cst.Assert():
                message, formatted = self.message(node.msg)
                message = message or self.on_one_line(node.test)
                return syntax.Assert(self.expression(node.test), message, formatted, span=span)
            case cst.Raise(exc=cst.Call(func=exception, args=[cst.Arg(value=first), *_])):
                return syntax.Raise(self.on_one_line(exception), *self.message(first), span=span)
            case cst.Raise(exc=raised):
                return syntax.Raise(self.on_one_line(raised) if raised else "again", "", span=span)
        return syntax.Evaluate(self.refuse(node), span=span)

    def message(self, node: cst.BaseExpression | None) -> tuple[str, syntax.Expr | None]:
        """A plain string; or the source of an f-string, and that f-string."""
        plain = self.plain_string(node)
        if plain is None and isinstance(node, cst.FormattedString | cst.ConcatenatedString):
            return self.on_one_line(node), self.expression(node)
        return plain or "", None

    def on_one_line(self, node: cst.BaseExpression) -> str:
        code = self.excerpt.code(node)
        return ast.unparse(ast.parse(f"({code})")) if "\n" in code else code


def _commented(statement: syntax.Stmt, comments: Sequence[syntax.Comment]) -> list[syntax.Stmt]:
    """A lone comment stays on its statement's line. Several go above it, in their order."""
    if len(comments) == 1:
        return [replace(statement, comment=comments[0].text or None)]
    return [*comments, statement]
