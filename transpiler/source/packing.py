"""Makes a copy of a function that carries its source, for cloudpickle to send in its place."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import itertools
import os
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from polykern.transpiler import structs
from polykern.transpiler.adapters import adapted
from polykern.transpiler.errors import CompileError
from polykern.transpiler.source import texts
from polykern.transpiler.source.excerpts import Excerpt
from polykern.transpiler.source.locate import Located, locate

Dotted = tuple[str, ...]  # as ("np", "float32")

_COPIED = (*functools.WRAPPER_ASSIGNMENTS, "__defaults__", "__kwdefaults__", "__dict__")
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_HOMES_OF_TYPES = ("builtins", "types", "typing", "numpy", "ml_dtypes", "polykern")


class _Source(NamedTuple):
    excerpt: tuple[object, ...]  # as a constant
    in_annotations: tuple[Dotted, ...]


_sources: dict[int, _Source | None] = {}  # by the id of a code object, while that lives


def with_source(function: FunctionType) -> FunctionType:
    code = _packed(function.__code__, function.__globals__)
    copy = FunctionType(code, function.__globals__, closure=function.__closure__)
    for name in _COPIED:
        setattr(copy, name, getattr(function, name))
    return copy


def _packed(code: CodeType, names: dict[str, Any]) -> CodeType:
    """Likewise the functions that it defines, which the worker may make kernels of."""
    if Excerpt.carried_by(code):
        return code
    constants = [_packed(c, names) if isinstance(c, CodeType) else c for c in code.co_consts]
    if id(code) not in _sources:
        _sources[id(code)] = _find(code, names)
        weakref.finalize(code, _sources.pop, id(code), None).atexit = False
    if source := _sources[id(code)]:
        needed = {dotted[0] for dotted in source.in_annotations if _is_for_kernels(dotted, names)}
        if needed:
            constants.append(_reading(*sorted(needed)))
        constants.append(source.excerpt)
    return code.replace(co_consts=tuple(constants))


def _find(code: CodeType, names: dict[str, Any]) -> _Source | None:
    """It never fails, since most functions are never compiled. The worker raises if one is."""
    if not code.co_flags & inspect.CO_OPTIMIZED or code.co_name in _COMPREHENSIONS:
        return None
    known = texts.known_of(code, names)
    if not known.texts[0]:
        return None
    # A notebook's cell has a folder that differs in each run, and its pickle should not.
    file = known.file if os.path.exists(known.file) else os.path.basename(known.file)
    try:
        with texts.parsing():
            located, node = locate(code, names, known.file, known.texts)
    except CompileError as error:
        refused = Excerpt(file, code.co_firstlineno, refusal=(error.message, error.hint))
        return _Source(refused.as_constant(), ())
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
    text = "\n".join(located.lines[first - 1 : _last_line(located)])
    extent: Any = tuple(located.extent)
    excerpt = Excerpt(file, first, text, extent, located.class_name)
    return _Source(excerpt.as_constant(), tuple(_in_annotations(node)))


def _last_line(located: Located) -> int:
    """A `def` may end with comments."""

    def is_comment(line: str) -> bool:
        return not line[:1].strip() and line.lstrip()[:1] in ("", "#")

    end = located.extent.end_lineno
    return end + len(list(itertools.takewhile(is_comment, located.lines[end:])))


def _in_annotations(function: ast.AST) -> Iterator[Dotted]:
    """Python evaluates no annotation of a variable, so cloudpickle would leave these behind."""
    for node in ast.walk(function):
        if annotation := getattr(node, "annotation", None) or getattr(node, "returns", None):
            yield from _dotted_names(annotation)


def _dotted_names(node: ast.AST, attributes: Dotted = ()) -> Iterator[Dotted]:
    match node:
        case ast.Name(name):
            yield name, *attributes
        case ast.Attribute(owner, name):
            yield from _dotted_names(owner, (name, *attributes))
        case ast.Constant(str(quoted)):
            with contextlib.suppress(SyntaxError, ValueError), texts.parsing():
                yield from list(_dotted_names(ast.parse(quoted, mode="eval")))
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _dotted_names(child)


def _is_for_kernels(dotted: Dotted, names: dict[str, Any]) -> bool:
    """Other annotations stay behind: the worker may lack their libraries."""
    try:
        value = adapted(functools.reduce(getattr, dotted[1:], names[dotted[0]]))
    except Exception:  # whatever a property raises
        return False
    home = str((value if isinstance(value, type) else type(value)).__module__)
    return home.partition(".")[0] in _HOMES_OF_TYPES or structs.is_struct_class(value)


@functools.lru_cache(maxsize=256)
def _reading(*names: str) -> CodeType:
    """Code that reads these globals. It never runs, but cloudpickle sends what it would need."""
    return compile(f"lambda: [{', '.join(names)}]", "<annotations>", "eval")
