"""`polykern compile`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from polykern._cli import common_options
from polykern.targets import available
from polykern.transpiler.errors import Error


def _parse_target(text: str) -> str:
    names = [name for name in available() if name != "python"]
    return click.Choice(names, case_sensitive=False).convert(text, None, None)


@click.command(short_help="Compile a kernel, and show its registers, spills and memory.")
@common_options.file
@common_options.kernel
@click.option(
    "-t",
    "--target",
    metavar="TARGET",
    type=_parse_target,
    required=True,
    help="cuda, hip, sycl, metal, opencl, cpu, or one that a package adds.",
)
@common_options.args
@common_options.group_size
@common_options.name
@click.option(
    "--arch",
    metavar="NAME",
    help="A GPU's architecture: sm_90 for cuda, gfx942 for hip, or Intel's dg2 for sycl and "
    "opencl.  [default: for cuda and hip the first GPU's, or else those two]",
)
@click.option("--asm", is_flag=True, help="Show the machine's instructions too.")
@click.option("--ptx", is_flag=True, help="Show CUDA's PTX too.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Save the binary of one kernel.",
)
def compile(
    file: Path,
    kernel: Sequence[str],
    target: str,
    args: str | None,
    group_size: tuple[int, ...] | None,
    renamed: str | None,
    arch: str | None,
    asm: bool,
    ptx: bool,
    output: Path | None,
) -> None:
    """Run the vendor's compiler on the kernels in FILE. With --arch, needs no GPU.

    For cpu, it lists each line that runs lane by lane or gathers, and why.

    FILE is imported, so its top level runs, but not its `if __name__ == "__main__":` block.
    """
    if ptx and target != "cuda":
        raise click.UsageError("--ptx is only for -t cuda")
    if output and output.exists() and output.samefile(file):
        raise click.UsageError(f"-o would replace {file}, which has the kernels")
    chosen = common_options.Selection(file, kernel, args, group_size, renamed)
    if output:
        chosen.require_one("-o saves one binary")
    for number, name in enumerate(chosen.kernels):
        compiled = chosen.compile(name, target, arch)
        if asm and compiled.assembly is None:
            raise Error(f"the {target} compiler shows no assembly: {_without_assembly(target)}")
        if output:
            output.write_bytes(compiled.binary)
        parts = [f"{name} for {compiled}"]
        parts += [compiled.ptx or ""] if ptx else []
        parts += [compiled.assembly or ""] if asm else []
        click.echo(("\n" if number else "") + "\n\n".join(part.strip("\n") for part in parts))


def _without_assembly(target: str) -> str:
    intel = ", or name an Intel GPU, as in --arch dg2" if target in ("sycl", "opencl") else ""
    return f"leave out --asm{intel}"
