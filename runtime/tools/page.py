"""One HTML page, with a kernel's Python beside what it becomes."""

from __future__ import annotations

import ast
import os
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from markupsafe import Markup
from pygments import lexers
from pygments.token import Token, is_token_subtype

from polykern.targets.emitted import Emitted
from polykern.targets.rendering import ENVIRONMENT
from polykern.transpiler.source.excerpts import Excerpt
from polykern.transpiler.source.texts import excerpts_of_file, file_name, file_text, text_of_file

if TYPE_CHECKING:
    from polykern.runtime.tools.compiled import Compiled

TITLES = {
    "cuda": "CUDA",
    "hip": "HIP",
    "sycl": "SYCL",
    "metal": "Metal",
    "opencl": "OpenCL",
    "cpu": "CPU",
    "python": "Normalised",
}
LEXERS = {"cuda": "cuda", "hip": "cuda", "opencl": "c", "cpu": "c", "python": "python"}

_STYLES = {
    Token.Comment.Preproc: "keyword",
    Token.Comment: "comment",
    Token.String: "string",
    Token.Number: "number",
    Token.Keyword.Type: "type",
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Name.Builtin: "type",
    Token.Name.Decorator: "function",
    Token.Name.Function: "function",
}
_HTML = ENVIRONMENT.overlay(autoescape=True, cache_size=0)


class View(NamedTuple):
    target: str
    emitted: Emitted | None = None
    compiled: Compiled | None = None
    problem: str = ""  # why there is no source


class _Line(NamedTuple):
    number: int
    origin: str  # the same for a line of Python and the lines that come of it
    tokens: list[tuple[str, str]]  # the style and the text of each


def render(function: types.FunctionType, views: Sequence[View], name: str) -> str:
    wanted: dict[str, set[int]] = {file_name(function): {function.__code__.co_firstlineno}}
    for view in views:
        for file, line in filter(None, view.emitted.source_map if view.emitted else ()):
            wanted.setdefault(file, set()).add(line)
    keys = {file: number for number, file in enumerate(wanted)}

    excerpts = []
    for file, numbers in wanted.items():
        for lines, span in _python_to_show(function, file, numbers):
            shown = [_Line(n, f"{keys[file]}:{n}", lines[n - 1]) for n in span]
            excerpts.append((os.path.basename(file), shown))

    def lines_of(view: View) -> Iterator[_Line]:
        if view.emitted:
            lines = _highlighted(view.emitted.text, LEXERS.get(view.target, "cpp"))
            for n, origin in enumerate(view.emitted.source_map, 1):
                yield _Line(n, f"{keys[origin[0]]}:{origin[1]}" if origin else "", lines[n - 1])

    panes = [
        (TITLES.get(v.target, v.target), list(lines_of(v)), _facts(v), v.problem) for v in views
    ]
    page = _HTML.get_template("inspect/page.html.jinja")
    return page.render(name=name, excerpts=excerpts, panes=panes)


def framed(page: str, lines: int) -> str:
    """For a notebook, whose styles and scripts stay apart from the page's."""
    frame = '<iframe title="polykern" style="width: 100%; height: {}px; border: 0" srcdoc="{}">'
    return str(Markup(f"{frame}</iframe>").format(min(200 + 20 * lines, 700), page))


def _facts(view: View) -> Iterable[tuple[str, str]]:
    if view.emitted is None or view.target == "python":
        return ()
    if view.compiled:
        return [("compiled for", str(view.compiled.arch)), *view.compiled._figures()]
    return [("shared", f"{view.emitted.plan.shared_bytes} bytes")]


def _python_to_show(
    function: types.FunctionType, file: str, numbers: set[int]
) -> list[tuple[list[list[tuple[str, str]]], range]]:
    """For each function that has one of these lines, its file's lines and which are its own."""
    arrived = {}  # from another process, without the rest of their file
    for number in sorted(numbers):
        holders = [each for each in excerpts_of_file(file) if number in each.line_numbers]
        if not holders:
            is_whole = file == file_name(function) and not Excerpt.carried_by(function.__code__)
            text = file_text(function) if is_whole else text_of_file(file)
            lines = _highlighted(text, "python")
            return [(lines, span) for span in _functions_around(text, numbers)]
        arrived[holders[0].line_numbers] = holders[0].file_text
    return [(_highlighted(text, "python"), span) for span, text in arrived.items()]


def _functions_around(text: str, numbers: set[int]) -> list[range]:
    """The lines of the innermost `def` that holds each of these, or else of its statement."""
    nodes = list(ast.walk(ast.parse(text)))
    spans = set()
    for number in numbers:
        around = [n for n in nodes if isinstance(n, ast.stmt) and number in _lines_of(n)]
        functions = [n for n in around if isinstance(n, ast.FunctionDef)]
        spans |= set(map(_lines_of, (functions or around)[-1:]))
    outermost = (s for s in spans if not any(s != o and s[0] in o and s[-1] in o for o in spans))
    return sorted(outermost, key=lambda span: span.start)


def _lines_of(node: ast.stmt) -> range:
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
    return range(first, (node.end_lineno or first) + 1)


def _highlighted(text: str, language: str) -> list[list[tuple[str, str]]]:
    lines: list[list[tuple[str, str]]] = [[]]
    for kind, value in lexers.get_lexer_by_name(language, stripnl=False).get_tokens(text):
        style = next((name for known, name in _STYLES.items() if is_token_subtype(kind, known)), "")
        first, *others = value.split("\n")
        lines[-1].append((style, first))
        lines += [[(style, part)] for part in others]
    return lines
