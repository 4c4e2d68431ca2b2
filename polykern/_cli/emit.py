"""`polykern emit`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from polykern._cli import common_options, output
from polykern.targets import EXTENSIONS, available, extension
from polykern.targets.directives import with_line_directives
from polykern.transpiler.errors import Error, UnsupportedError

_ALL = [target for target in EXTENSIONS if target != "python"]


def _parse_target(text: str) -> str:
    if text.lower() in (*EXTENSIONS, "all"):
        return text.lower()
    return click.Choice([*available(), "all"], case_sensitive=False).convert(text, None, None)


@click.command(short_help="Show or save a kernel's source for a target.")
@common_options.file
@common_options.kernel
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
@common_options.args
@common_options.group_size
@common_options.name
@common_options.line_directives
@output.folder(help="Write a file for each kernel and target into this folder.")
@output.check
def emit(
    file: Path,
    kernel: Sequence[str],
    chosen: Sequence[str],
    args: str | None,
    group_size: tuple[int, ...] | None,
    renamed: str | None,
    line_directives: bool,
    folder: Path | None,
    check: bool,
) -> None:
    """Show or save the source of the kernels in FILE. Needs no GPU and no SDK.

    FILE is imported, so its top level runs, but not its `if __name__ == "__main__":` block.
    """
    if check and folder is None:
        raise click.UsageError("--check needs -o, the folder to compare with")
    selected = common_options.Selection(file, kernel, args, group_size, renamed)
    targets = dict.fromkeys(t for choice in chosen for t in (_ALL if choice == "all" else [choice]))
    several = len(selected.kernels) * len(targets) > 1
    sources, refusals = [], []
    for name in selected.kernels:
        for target in targets:
            try:
                emitted = selected.emit(name, target)
            except UnsupportedError as error:  # the other targets still have their source
                refusals.append(f"no {target} source for `{name}`: {error}")
            else:
                if line_directives and target != "python":
                    emitted = with_line_directives(emitted, name + extension(target))
                sources.append(output.Source(name, target, emitted.text))
    if folder is None:
        output.show(sources, titled=several)
    else:
        files = [(source.file_name, source.text) for source in sources]
        (output.compare if check else output.write)(files, folder)
    if refusals:
        raise Error("\n".join(refusals))
