"""The Jinja environment, and the line markers that become a source map."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping

import jinja2

from polykern.targets.emitted import Emitted, LaunchPlan
from polykern.targets.wrapping import wrap
from polykern.transpiler.errors import Span

ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("polykern", "templates"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    optimized=False,  # a template renders a few times, so folding its constants does not pay
)

# No user's text can forge one: `comments.printable` spells control characters out.
_MARKER = re.compile("\x01([0-9]+):([0-9a-f]*)\x02")

VERBATIM = "\x03"  # marks a line that must not be wrapped

MacroSet = Mapping[str, Callable[..., str]]
Template = str | MacroSet  # a file in templates/, or macros from elsewhere


class Macros:
    """The macros of several templates. A later template's override an earlier one's."""

    def __init__(self, *templates: Template) -> None:
        self._templates = ("halves.jinja", *templates)

    def __call__(self, macro: str, /, **arguments: object) -> str:
        """Renders a macro, with the arguments that it names.

        A template is compiled only when the search gets to it.
        """
        sets = (_macros(t) if isinstance(t, str) else t for t in reversed(self._templates))
        found = next(macros[macro] for macros in sets if macro in macros)
        named = getattr(found, "arguments", arguments)
        return found(**{k: v for k, v in arguments.items() if k in named}).strip("\n")


@functools.cache
def _macros(template: str) -> MacroSet:
    return vars(ENVIRONMENT.get_template(template).module)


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
