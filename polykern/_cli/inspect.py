"""`polykern inspect`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from polykern._cli import common_options, output
from polykern.runtime.tools import page
from polykern.transpiler.errors import DeviceError, UnsupportedError


@click.command(short_help="Write a page that shows a kernel beside every target.")
@common_options.file
@common_options.kernel
@common_options.args
@common_options.group_size
@common_options.name
@click.option(
    "-o",
    "--output",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="FILE",
    help="The page.",
)
def inspect(
    file: Path,
    kernel: Sequence[str],
    args: str | None,
    group_size: tuple[int, ...] | None,
    renamed: str | None,
    path: Path,
) -> None:
    """Write one HTML page that needs no network: a kernel in FILE beside each target's source, with
    its registers and occupancy where CUDA's or HIP's compiler is installed.

    FILE is imported, so its top level runs, but not its `if __name__ == "__main__":` block.
    """
    chosen = common_options.Selection(file, kernel, args, group_size, renamed)
    chosen.require_one("a page shows one kernel")
    ((name, found),) = chosen.kernels.items()
    text = page.render(found.__wrapped__, list(_views(chosen, name)), name)
    output.write([(path.name, text)], path.parent)


def _views(chosen: common_options.Selection, name: str) -> Iterator[page.View]:
    for target in page.TITLES:
        try:
            emitted = chosen.emit(name, target)
        except UnsupportedError as error:
            yield page.View(target, problem=str(error))
            continue
        compiled = None
        if target in ("cuda", "hip"):
            with contextlib.suppress(DeviceError):  # its compiler is not installed
                compiled = chosen.compile(name, target)
        yield page.View(target, emitted, compiled)
