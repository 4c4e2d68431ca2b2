"""`polykern export`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

import click

from polykern import _export
from polykern._cli import common_options, output
from polykern.runtime.kernel import Kernel
from polykern.targets import extension
from polykern.targets.directives import with_line_directives
from polykern.targets.emitted import Adaptations
from polykern.targets.gpu.workarounds import INTEL_FEATURES
from polykern.transpiler.errors import Error


@click.command(short_help="Save a kernel with a launcher in C, to build with no Python.")
@common_options.file
@common_options.kernel
@click.option(
    "-t",
    "--target",
    type=click.Choice(_export.TARGETS, case_sensitive=False),
    required=True,
    help="The language.",
)
@common_options.args
@common_options.group_size
@common_options.name
@common_options.line_directives
@output.folder(required=True, help="The folder for the files.")
@output.check
def export(
    file: Path,
    kernel: Sequence[str],
    target: str,
    args: str | None,
    group_size: tuple[int, ...] | None,
    renamed: str | None,
    line_directives: bool,
    folder: Path,
    check: bool,
) -> None:
    """Save the kernels in FILE with a launcher, a header and a CMakeLists.txt. For Metal, save the
    source and a header with its bindings.

    FILE is imported, so its top level runs, but not its `if __name__ == "__main__":` block.
    """
    chosen = common_options.Selection(file, kernel, args, group_size, renamed)
    kernels = []
    for name, found in chosen.kernels.items():
        if not isinstance(found, Kernel):
            raise Error(
                f"`{name}` is a fused function, whose launches polykern plans at each call\n"
                "hint: to export it, write it as a @pk.kernel; `polykern emit` shows its source"
            )
        emitted = chosen.emit(name, target)
        intel_text = _intel_text(chosen, name, target, emitted.text)
        if line_directives:
            emitted = with_line_directives(emitted, name + extension(target))
        value_of = functools.partial(chosen.value, name)
        kernels.append(_export.Exported(name, emitted, value_of, intel_text))
    files = list(_export.files(kernels, target))
    for other in sorted(folder.glob(f"*{_export.LAUNCHER}.*")):
        if other.name not in dict(files) and output.is_generated(other):
            raise Error(
                f"{other} is from another export, whose {_export.BUILD_FILE} would be lost\n"
                "hint: give each export its own folder, or export the kernels together"
            )
    (output.compare if check else output.write)(files, folder)


def _intel_text(chosen: common_options.Selection, name: str, target: str, usual: str) -> str | None:
    """None unless Intel's CPU runtime needs another text."""
    if target not in ("sycl", "opencl"):
        return None
    text = chosen.emit(name, target, Adaptations(features=INTEL_FEATURES)).text
    return None if text == usual else text
