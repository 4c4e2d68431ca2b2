"""The untyped syntax of one Python function: the part of Python that kernels may use.

`parse` builds it from libcst's tree. Whatever else the function holds becomes an `Unsupported`
node, which is an error only if it is compiled: the dead branch of a constant `if` is not.
Nodes are known by identity. Names are NFKC-normalised, as Python's are.
"""

from __future__ import annotations

from dataclasses import field
from types import EllipsisType
from typing import Literal as OneOf

from polykern.transpiler.errors import Span
from polykern.transpiler.frozen import Frozen


class Node(Frozen, eq=False):
    span: Span = field(kw_only=True, repr=False)  # of a compound statement, its header


class Unsupported(Node):
    """An expression that kernels cannot have. As a statement it stands in an `Evaluate`."""

    message: str
    hint: str


class Name(Node):
    name: str


class Literal(Node):
    value: bool | int | float | complex | str | EllipsisType | None
    hexadecimal: bool = False


class Formatted(Node):
    """An f-string. Its text stands among its expressions as string literals."""

    parts: tuple[Expr, ...]


class Specified(Node):
    """`{value:specification}` in an f-string."""

    value: Expr
    specification: Formatted


class Tuple(Node):
    """Also the bracketed target of `[a, b] = ...`."""

    items: tuple[Expr, ...]


class List(Node):
    """Also a comprehension, as `[*(item for ...)]`."""

    items: tuple[Expr, ...]


class Starred(Node):
    """In a tuple, a list, a target or a call's arguments."""

    value: Expr


class Attribute(Node):
    value: Expr
    name: str


class Slice(Node):
    start: Expr | None
    stop: Expr | None
    step: Expr | None


class Subscript(Node):
    value: Expr
    index: Expr  # a `Tuple` where there is a comma


class Unary(Node):
    operator: str  # as written: "-", "+", "~", "not"
    operand: Expr


class Binary(Node):
    operator: str  # as written: "+", "//", "<<", "**", ...
    left: Expr
    right: Expr


class Logical(Node):
    operator: OneOf["and", "or"]
    left: Expr
    right: Expr


class Compare(Node):
    operators: tuple[str, ...]  # "<", "==", "is", "is not", "in", "not in", ...
    operands: tuple[Expr, ...]


class Conditional(Node):
    condition: Expr
    if_true: Expr
    if_false: Expr


class Call(Node):
    function: Expr
    arguments: tuple[Expr, ...]
    keywords: tuple[tuple[str, Expr], ...]


class Named(Node):
    """`target := value`. In a pattern it is `value as target`, and a bare name is `_ as name`."""

    target: Name
    value: Expr


class Wildcard(Node):
    """The pattern `_`."""


class Alternatives(Node):
    """Patterns joined by `|`."""

    options: tuple[Expr, ...]


class Clause(Node):
    """`for target in iterable if condition`."""

    target: Expr
    iterable: Expr
    conditions: tuple[Expr, ...]


class Generator(Node):
    item: Expr
    clauses: tuple[Clause, ...]


class Parameter(Node):
    name: str
    kind: OneOf["positional_only", "positional", "variadic", "keyword_only"]
    annotation: Expr | None  # a quoted one is parsed
    default: Expr | None


class Function(Node):
    """A `def`, or a lambda (named "lambda"), whose body is one `Return`. As an expression it is
    a lambda; a nested `def` is an `Assign` of one to its name."""

    name: str
    parameters: tuple[Parameter, ...]
    returns: Expr | None
    docstring: str | None  # cleaned as `inspect.cleandoc` does
    body: Block


Expr = (
    Unsupported
    | Name
    | Literal
    | Formatted
    | Specified
    | Tuple
    | List
    | Starred
    | Attribute
    | Slice
    | Subscript
    | Unary
    | Binary
    | Logical
    | Compare
    | Conditional
    | Call
    | Named
    | Wildcard
    | Alternatives
    | Generator
    | Function
)


class Statement(Node):
    # From the end of the (first) line, without its "# ". Comments inside a statement of several
    # lines, and on an `else:` line, become `Comment` statements beside it.
    comment: str | None = field(default=None, kw_only=True)


class Comment(Statement):
    text: str


class Blank(Statement):
    """One or more empty lines."""


class Pass(Statement):
    """Also `...`, and a string that is not the docstring."""


class Evaluate(Statement):
    value: Expr


class Assign(Statement):
    targets: tuple[Expr, ...]
    value: Expr


class AnnotatedAssign(Statement):
    target: Expr
    annotation: Expr
    value: Expr | None


class AugmentedAssign(Statement):
    target: Expr
    operator: str  # without its "="
    value: Expr


class If(Statement):
    condition: Expr
    then: Block
    otherwise: Block  # an `elif` is an `If` alone in here; comments above it start its `then`


class Case(Statement):
    pattern: Expr  # a sequence is a `Tuple`, and a literal or a dotted name is its expression
    guard: Expr | None
    body: Block


class Match(Statement):
    subject: Expr
    cases: tuple[Case, ...]


class While(Statement):
    condition: Expr
    body: Block
    otherwise: Block = ()


class For(Statement):
    target: Expr
    iterable: Expr
    body: Block
    otherwise: Block = ()


class Break(Statement):
    pass


class Continue(Statement):
    pass


class Return(Statement):
    value: Expr | None


class Assert(Statement):
    condition: Expr
    message: str  # its plain string, or the source of its f-string, or else of its condition
    formatted: Expr | None = None  # its f-string


class Raise(Statement):
    exception: str  # the source of its class
    message: str  # its plain string, or the source of its f-string, or else empty
    formatted: Expr | None = None  # its f-string


Stmt = (
    Comment
    | Blank
    | Pass
    | Evaluate
    | Assign
    | AnnotatedAssign
    | AugmentedAssign
    | If
    | Match
    | While
    | For
    | Break
    | Continue
    | Return
    | Assert
    | Raise
)
Block = tuple[Stmt, ...]
