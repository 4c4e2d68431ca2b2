"""Functions written as text, and their syntax in a form that is easy to compare."""

import dataclasses
import importlib.util
import textwrap

from polykern.transpiler.source import syntax
from polykern.transpiler.source.texts import function_syntax


def load(path, content):
    """Imports a file with exactly these bytes, or this text."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def parse_body(tmp_path, body):
    text = "def f(x, y):\n" + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n"
    return function_syntax(load(tmp_path / "body.py", text).f)


def walk(value):
    if isinstance(value, syntax.Node):
        yield value
        value = tuple(_fields(value))
    if isinstance(value, tuple):
        for item in value:
            yield from walk(item)


def show(value):
    """Such as `Binary('+', x, 1)`."""
    match value:
        case syntax.Name():
            return value.name
        case syntax.Literal():
            return hex(value.value) if value.hexadecimal else repr(value.value)
        case syntax.Node():
            comment = f" # {value.comment}" if getattr(value, "comment", None) else ""
            return f"{type(value).__name__}({', '.join(map(show, _fields(value)))}){comment}"
        case tuple():
            return f"[{', '.join(map(show, value))}]"
    return repr(value)


def underlined(span):
    return span.text[span.column : span.end_column]


def numbers(function):
    nodes = walk(function_syntax(function))
    return [node.value for node in nodes if isinstance(node, syntax.Literal)]


def _fields(node):
    return [getattr(node, field.name) for field in dataclasses.fields(node) if not field.kw_only]
