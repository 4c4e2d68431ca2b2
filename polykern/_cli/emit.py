"""`polykern emit`."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from pathlib import Path

import click

from polykern._cli import output
from polykern._cli.arguments import EXAMPLE, parse_arguments, parse_group_size
from polykern._cli.loading import find_kernels, run_file
from polykern.runtime.kernel import Kernel
from polykern.targets import EXTENSIONS
from polykern.transpiler.errors import Error, LaunchError, UnsupportedError

_ALL = [target for target in EXTENSIONS if target != "python"]


@click.command(short_help="Show or save a kernel's source for a target.")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-k", "--kernel", metavar="NAME", help="The kernel.  [default: all in FILE]")
@click.option(
    "-t",
    "--target",
    "chosen",
    type=click.Choice([*EXTENSIONS, "all"], case_sensitive=False),
    multiple=True,
    required=True,
    help="The language; may be repeated. `python` is the normalised kernel, `all` the others.",
)
@click.option(
    "--args",
    metavar="TYPES",
    help="The arguments, as in 'float, float32[:], int32[:,:], TILE=16'. "
    "Not needed for annotated parameters.",
)
@click.option(
    "--group-size",
    type=parse_group_size,
    metavar="SIZE",
    help="As in 256 or 16,16.  [default: the decorator's]",
)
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
    names = run_file(file)
    kernels = find_kernels(file, names, kernel)
    if args is not None and len(kernels) > 1:
        raise Error(f"{file} has several kernels: choose with -k among {', '.join(kernels)}")
    positional, keywords = parse_arguments(args or "", names)
    if group_size:
        keywords["group_size"] = group_size
    targets = dict.fromkeys(t for choice in chosen for t in (_ALL if choice == "all" else [choice]))
    several = len(kernels) * len(targets) > 1
    sources, refusals = [], []
    for name, found in kernels.items():
        for target in targets:
            try:
                text = found.source(target, *positional, **keywords)
            except UnsupportedError as error:  # the other targets still have their source
                refusals.append(f"no {target} source for `{name}`: {error}")
            except LaunchError as error:
                raise Error(f"{error}\nhint: {_arguments_hint(name, kernels)}") from None
            else:
                sources.append(output.Source(name, target, text))
    if folder is None:
        output.show(sources, titled=several)
    else:
        output.write(sources, folder)
    if refusals:
        raise Error("\n".join(refusals))


def _arguments_hint(name: str, kernels: dict[str, Kernel]) -> str:
    parameters = ", ".join(inspect.signature(kernels[name]).parameters)
    choose = f"choose with -k among {', '.join(kernels)}, and " if len(kernels) > 1 else ""
    return f"{choose}give the types of ({parameters}) in order, as in {EXAMPLE}"
