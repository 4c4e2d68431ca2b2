"""The Jinja environment, and the line markers that become a source map."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping

import jinja2

from polykern.targets.emitted import Emitted, LaunchPlan
from polykern.targets.wrapping import wrap
from polykern.transpiler.errors import Span

_LOADER = jinja2.PackageLoader("polykern", "templates")
ENVIRONMENT = jinja2.Environment(
    loader=_LOADER,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    optimized=False,  # a template renders a few times, so folding its constants does not pay
)

# No user's text can forge one: `comments.printable` spells control characters out.
_MARKER = re.compile("\x01([0-9]+):([0-9a-f]*)\x02")
_MACRO = re.compile(r"{% macro (\w+).*?{%-? endmacro %}", re.DOTALL)

VERBATIM = "\x03"  # marks a line that must not be wrapped

MacroSet = Mapping[str, Callable[..., str]]
Template = str | MacroSet  # a file in templates/, or macros from elsewhere


class Macros:
    """The macros of several templates. A later template's override an earlier one's."""

    def __init__(self, *templates: Template) -> None:
        self._templates = ("halves.jinja", *templates)

    def __call__(self, macro: str, /, **arguments: object) -> str:
        """Renders a macro, with the arguments that it names."""
        sets = (_Template.read(t) if isinstance(t, str) else t for t in reversed(self._templates))
        found = next(macros[macro] for macros in sets if macro in macros)
        named = getattr(found, "arguments", arguments)
        return found(**{k: v for k, v in arguments.items() if k in named}).strip("\n")


class _Template:
    """A file of macros. Jinja compiles slowly and a kernel needs few, so each is compiled alone."""

    @staticmethod
    @functools.cache
    def read(name: str) -> _Template:
        return _Template(_LOADER.get_source(ENVIRONMENT, name)[0])

    def __init__(self, text: str) -> None:
        self._texts = {found[1]: found[0] for found in _MACRO.finditer(text)}
        self._compiled: dict[str, Callable[..., str]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._texts

    def __getitem__(self, name: str) -> Callable[..., str]:
        if name not in self._compiled:
            text = self._texts[name]
            called = {*re.findall(r"(\w+)\(", text)} & self._texts.keys() - {name}
            template = ENVIRONMENT.from_string(text, {other: self[other] for other in called})
            self._compiled[name] = getattr(template.module, name)
        return self._compiled[name]


def mark(span: Span) -> str:
    """Text that ties the line that holds it to a line of Python, until `finish` removes it."""
    return f"\x01{span.line}:{span.file.encode(errors='surrogatepass').hex()}\x02"


def finish(text: str, plan: LaunchPlan, wrap: Callable[[str], list[str]] = wrap) -> Emitted:
    """Turns markers into the source map, and wraps long lines."""
    lines: list[str] = []
    source_map: list[tuple[str, int] | None] = []
    for line in text.strip("\n").split("\n"):
        origin = None
        if marker := _MARKER.search(line):
            origin = bytes.fromhex(marker[2]).decode(errors="surrogatepass"), int(marker[1])
        line = _MARKER.sub("", line).rstrip()
        pieces = [line.replace(VERBATIM, "", 1).rstrip()] if VERBATIM in line else wrap(line)
        lines += pieces
        source_map += [origin] * len(pieces)
    return Emitted("\n".join(lines) + "\n", tuple(source_map), plan)
