"""Puts emitted source on standard output, or in files."""

from __future__ import annotations

import itertools
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from polykern.targets import extension
from polykern.transpiler.errors import Error

_CREDIT = re.compile(r'(//|""").*\), (generated|normalised) by polykern from ')
_LEXERS = {"cuda": "cuda", "hip": "cuda", "opencl": "c", "cpu": "c", "python": "python"}


class Source(NamedTuple):
    kernel: str
    target: str
    text: str

    @property
    def file_name(self) -> str:
        return self.kernel + extension(self.target)


def show(sources: Sequence[Source], titled: bool) -> None:
    for number, source in enumerate(sources):
        text = source.text
        if titled:
            comment = "#" if source.target == "python" else "//"
            title = f"{comment} ==== {source.file_name} ({source.target}) ====\n"
            text = ("\n" if number else "") + title + text
        if sys.stdout.isatty():
            _show_coloured(text, _LEXERS.get(source.target, "cpp"))
        else:
            click.echo(text.encode(), nl=False)  # UTF-8 as in a file, whatever the locale


def _show_coloured(text: str, lexer: str) -> None:
    from rich.console import Console
    from rich.syntax import Syntax

    # The terminal's own palette suits its background. Lines stay whole, to be copied.
    coloured = Syntax(text, lexer, theme="ansi_dark").highlight(text)
    Console().print(coloured, soft_wrap=True, end="")


def write(sources: Sequence[Source], folder: Path) -> None:
    """Writes nothing if that would replace any file but polykern's own."""
    paths = [folder / source.file_name for source in sources]
    for path in paths:
        if paths.count(path) > 1:
            raise Error(f"two of these targets would write {path}: give each its own folder")
        if os.path.lexists(path) and not _is_generated(path):
            raise Error(
                f"{path} exists, and polykern did not write it\n"
                "hint: move it away, or choose another folder with -o"
            )
    for path, source in zip(paths, sources, strict=True):
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source.text.encode())
        click.echo(click.format_filename(path))


def _is_generated(path: Path) -> bool:
    """Whether the comment or docstring that opens the file credits polykern."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as lines:
        opening = "".join(itertools.takewhile(str.strip, lines))
    return _CREDIT.match(" ".join(opening.replace("\n//", " ").split())) is not None
