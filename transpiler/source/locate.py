"""Finds a function in the text of its file, and proves that the text is what Python compiled."""

from __future__ import annotations
import __future__

import ast
import contextlib
import functools
import inspect
import marshal
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.source import magics
from polykern.transpiler.source.code_objects import nested_code
from polykern.transpiler.source.excerpts import Extent

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Positioned = ast.stmt | ast.expr | ast.pattern | Extent

_STAND_IN = "__autoreload_class__"
_SUSPENDS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass(frozen=True)
class Located:
    file: str
    lines: list[str]  # of the whole file
    extent: Extent
    class_name: str  # of the innermost class around it, which Python puts into `__private` names

    @staticmethod
    def of(file: str, text: str, node: Definition, class_name: str) -> Located:
        end = node.end_lineno or 0, node.end_col_offset or 0
        extent = Extent(node.lineno, node.col_offset, *end, isinstance(node, ast.Lambda))
        located = Located(file, text.split("\n"), extent, class_name)
        check_depth(node, located.span)
        return located

    def column(self, line: int, offset: int) -> int:
        """In characters, where `ast` counts bytes."""
        return len(self.lines[line - 1].encode()[:offset].decode())

    def span(self, node: Positioned) -> Span:
        text = self.lines[node.lineno - 1]
        end = len(text)
        if node.end_lineno == node.lineno and node.end_col_offset is not None:
            end = self.column(node.lineno, node.end_col_offset)
        return Span(self.file, node.lineno, self.column(node.lineno, node.col_offset), end, text)


Found = tuple[Located, Definition]


def locate(code: CodeType, names: dict[str, Any], file: str, texts: Sequence[str]) -> Found:
    """In the first of its file's texts that compiles to it. `names` are its globals."""
    # `%autoreload` comes first, since it takes a function from the newest text with no import.
    for find, text in [(_autoreloaded, texts[-1]), *((_as_imported, text) for text in texts)]:
        with contextlib.suppress(SyntaxError, ValueError):  # it compiled once, so this is an edit
            if found := find(code, names, file, text):
                _check_plain(code, *found)
                return found
    raise CompileError(
        f"the source of `{code.co_name}` at {file}:{code.co_firstlineno} "
        "has changed since it was imported",
        hint="restart Python, or reload the module; "
        "if an import hook rewrites this module, keep kernels and their helpers out of it",
    )


def defines(text: str, code: CodeType, names: dict[str, Any]) -> bool:
    with contextlib.suppress(SyntaxError, ValueError):
        return _as_imported(code, names, code.co_filename, text) is not None
    return False


def check_depth(root: ast.AST, span: Callable[[Positioned], Span]) -> None:
    """Refuses deep nesting, without recursing: libcst would overflow the machine's stack."""
    pending = [(child, 0, 0, 0) for child in ast.iter_child_nodes(root)]
    while pending:
        node, blocks, depth, links = pending.pop()
        if isinstance(node, ast.Name | ast.Constant):
            continue
        if isinstance(node, ast.expr | ast.pattern):
            if isinstance(node, ast.BoolOp):
                links += len(node.values) - 1
            links += isinstance(node, ast.BinOp)
            depth += 1
            if depth > limits.EXPRESSION_DEPTH or links > limits.CHAIN_LENGTH:
                raise CompileError(
                    (
                        f"this expression is more than {limits.EXPRESSION_DEPTH} operations deep"
                        if links <= limits.CHAIN_LENGTH
                        else f"this expression chains more than {limits.CHAIN_LENGTH} operators"
                    ),
                    span(node),
                    "split it into several assignments, or use a loop",
                )
        elif isinstance(node, ast.stmt) and hasattr(node, "body"):
            blocks += 1
            if blocks > limits.BLOCK_DEPTH:
                raise CompileError(
                    f"statements are nested more than {limits.BLOCK_DEPTH} deep here, "
                    "counting each `elif` as a level",
                    span(node),
                    "move part of it into a helper function, or look the value up in a tuple",
                )
        for child in ast.iter_child_nodes(node):
            is_link = isinstance(node, ast.BinOp) and child is node.left
            is_link &= isinstance(child, ast.BinOp)
            pending.append((child, blocks, depth - is_link, links))


def _check_plain(code: CodeType, located: Located, node: Definition) -> None:
    if code.co_flags & _SUSPENDS:
        raise CompileError(
            f"`{code.co_name}` is an async function, which kernels cannot run",
            located.span(node),
            "write a plain `def`",
        )
    if code.co_flags & inspect.CO_GENERATOR:
        yields = (n for n in ast.walk(node) if isinstance(n, ast.Yield | ast.YieldFrom))
        raise CompileError(
            f"`{code.co_name}` is a generator, which kernels cannot run",
            located.span(next(yields)),
            "return a tuple, or store the values in an array",
        )


@functools.lru_cache(maxsize=4)
def _shared_tree(text: str) -> ast.Module:
    return ast.parse(text)


def _first_line(node: ast.AST) -> int:
    first: ast.stmt = (getattr(node, "decorator_list", None) or [node])[0]
    return first.lineno


def _definitions(tree: ast.Module, code: CodeType) -> Iterator[tuple[ast.stmt, Definition, str]]:
    """Each one with the code's name and line, between its top-level statement and its class."""
    line = code.co_firstlineno
    pending: list[tuple[ast.stmt, ast.AST, str]] = [(top, top, "") for top in tree.body]
    while pending:
        top, node, class_name = pending.pop()
        if isinstance(node, ast.stmt) and not _first_line(node) <= line <= (node.end_lineno or 0):
            continue
        if (
            isinstance(node, Definition)
            and _first_line(node) == line
            and getattr(node, "name", "<lambda>") == code.co_name
        ):
            yield top, node, class_name
        for child in ast.iter_child_nodes(node):
            if isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt):
                pending.append((top, child, node.name))
            else:
                pending.append((top, child, class_name))


def _distance(candidate: tuple[ast.stmt, Definition, str], code: CodeType) -> tuple[int, int]:
    """Orders the lambdas of a line: the innermost that holds the code's instructions is first."""
    node = candidate[1]
    if not isinstance(node, ast.Lambda):
        return 0, 0
    start = node.body.lineno, node.body.col_offset
    end = node.body.end_lineno or 0, node.body.end_col_offset or 0
    places = [(line or 0, column or 0) for line, _, column, _ in code.co_positions()]
    return -sum(start <= place < end for place in places), -node.col_offset


def _compiles_to(code: CodeType, names: dict[str, Any], text: str, number: int) -> bool:
    """Whether that one of the `_definitions` gives this code."""
    rewritten = any("@pytest_ar" in inner.co_names for inner in nested_code(code))
    tree = _shared_tree(text)
    candidates = list(_definitions(tree, code))
    line = code.co_firstlineno
    if rewritten or len(candidates) > 1:  # both of which change the tree
        tree = ast.parse(text)
        candidates = list(_definitions(tree, code))
    top, node, _ = candidates[number]
    if len(candidates) > 1:
        # Lines of its own tell its code from that of its neighbours, and of its defaults.
        node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
        line = ast.increment_lineno(node, text.count("\n") + 1).lineno
    if code.co_filename == magics.TIMEIT:
        around: Any = ast.parse(f"def inner({', '.join(code.co_freevars)}): pass").body[0]
        around.body, top = [top], around
    module = ast.Module([top], [])
    if rewritten:
        config = getattr(names.get("__loader__"), "config", None)
        rewriter = names["@pytest_ar"]
        rewriter.rewrite_asserts(module, text.encode(), code.co_filename, config)
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    # Python calls through an imported name differently, and a notebook compiles each statement
    # without sight of the imports.
    for imports in (list(_imports(tree)), []):
        whole = ast.Module(module.body + imports, [])
        compiled = nested_code(compile(whole, "", "exec", flags, dont_inherit=True))
        named = (c for c in compiled if (c.co_name, c.co_firstlineno) == (code.co_name, line))
        if (found := next(named, None)) and _behaviour(found) == _behaviour(code):
            return True
    return False


def _as_imported(code: CodeType, names: dict[str, Any], file: str, text: str) -> Found | None:
    candidates = list(_definitions(_shared_tree(text), code))
    for number in sorted(range(len(candidates)), key=lambda n: _distance(candidates[n], code)):
        _, node, class_name = candidates[number]
        located = Located.of(file, text, node, class_name)
        if _compiles_to(code, names, text, number):
            return located, node
    return None


def _autoreloaded(code: CodeType, names: dict[str, Any], file: str, text: str) -> Found | None:
    """IPython's `%autoreload` compiles a changed function alone, from `ast.unparse`, at line 1.
    A method is on line 2, under a class that stands in for its own."""
    owner = code.co_qualname.rpartition(".")[0]
    is_alone = (owner, code.co_firstlineno) in (("", 1), (_STAND_IN, 2))
    if not (is_alone and "IPython.extensions.autoreload" in sys.modules):
        return None
    for node in ast.walk(_shared_tree(text)):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            located = Located.of(file, text, node, owner)
            alone = ast.unparse(node)
            alone = f"class {owner}:\n{textwrap.indent(alone, '    ')}" if owner else alone
            flags = code.co_flags & __future__.annotations.compiler_flag
            compiled = nested_code(compile(alone, "", "exec", flags, dont_inherit=True))
            same_places = (found for found in compiled if found.co_linetable == code.co_linetable)
            if _behaviour(code) in map(_behaviour, same_places):
                return located, node
    return None


def _imports(parent: ast.AST) -> Iterator[ast.stmt]:
    """Those that bind the module's own names."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.Import | ast.ImportFrom):
            if getattr(node, "module", None) != "__future__":
                yield node
        elif not isinstance(node, Definition | ast.ClassDef | ast.expr):
            yield from _imports(node)


def _behaviour(code: CodeType) -> tuple[object, ...]:
    """All of the code but its positions."""
    return (
        (code.co_name, code.co_flags, code.co_code, code.co_exceptiontable),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        tuple(map(_constant, code.co_consts)),
    )


def _constant(value: Any) -> object:
    """A form in which 1 differs from 1.0, and a NaN equals itself."""
    match value:
        case CodeType():
            return _behaviour(value)
        case tuple():
            return tuple(map(_constant, value))
        case slice():
            return slice, _constant((value.start, value.stop, value.step))
    return marshal.dumps(value, 2)  # later versions mark shared objects
