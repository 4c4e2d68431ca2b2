"""`polykern emit`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from polykern._cli import output, selection
from polykern.targets import EXTENSIONS, available
from polykern.transpiler.errors import Error, UnsupportedError

_ALL = [target for target in EXTENSIONS if target != "python"]


def _parse_target(text: str) -> str:
    if text.lower() in (*EXTENSIONS, "all"):
        return text.lower()
    return click.Choice([*available(), "all"], case_sensitive=False).convert(text, None, None)


@click.command(short_help="Show or save a kernel's source for a target.")
@selection.file
@selection.kernel
@click.option(
    "-t",
    "--target",
    "chosen",
    metavar="TARGET",
    type=_parse_target,
    multiple=True,
    required=True,
    help=f"The language: {', '.join(_ALL)}, `all` for those, `python` for the normalised kernel, "
    "or one that a package adds. May be repeated.",
)
@selection.args
@selection.group_size
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write a file for each kernel and target into this folder.",
)
def emit(
    file: Path,
    kernel: str | None,
    chosen: Sequence[str],
    args: str | None,
    group_size: tuple[int, ...] | None,
    folder: Path | None,
) -> None:
    """Show or save the source of the kernels in FILE. Needs no GPU and no SDK.

    FILE is imported, so its top level runs, but not its `if __name__ == "__main__":` block.
    """
    selected = selection.Selection(file, kernel, args, group_size)
    targets = dict.fromkeys(t for choice in chosen for t in (_ALL if choice == "all" else [choice]))
    several = len(selected.kernels) * len(targets) > 1
    sources, refusals = [], []
    for name, found in selected.kernels.items():
        for target in targets:
            try:
                text = selected.call(name, found.source, target)
            except UnsupportedError as error:  # the other targets still have their source
                refusals.append(f"no {target} source for `{name}`: {error}")
            else:
                sources.append(output.Source(name, target, text))
    if folder is None:
        output.show(sources, titled=several)
    else:
        output.write(sources, folder)
    if refusals:
        raise Error("\n".join(refusals))
