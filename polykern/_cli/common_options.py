"""The options that choose a file's kernels and their arguments."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from polykern import targets
from polykern._cli.option_values import EXAMPLE, parse_arguments, parse_group_size, parse_name
from polykern._cli.user_files import find_kernels, run_file
from polykern.runtime.kernel import Kernel
from polykern.runtime.tools import inspection
from polykern.targets.emitted import USUAL, Adaptations, Emitted
from polykern.transpiler.errors import ArrayTypeError, Error, LaunchError
from polykern.transpiler.specialisation import Reference

if TYPE_CHECKING:
    from polykern.runtime.tools.compiled import Compiled
    from polykern.transpiler.ir import nodes as ir
    from polykern.transpiler.profile import Profile


file = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
kernel = click.option(
    "-k",
    "--kernel",
    metavar="NAME",
    multiple=True,
    help="The kernel. May be repeated.  [default: all in FILE]",
)
args = click.option(
    "--args",
    metavar="TYPES",
    help="The arguments, as in 'float, float32[:], int32[:,:], TILE=16'. "
    "Not needed for annotated parameters.",
)
group_size = click.option(
    "--group-size",
    type=parse_group_size,
    metavar="SIZE",
    help="As in 256 or 16,16.  [default: the decorator's]",
)
name = click.option(
    "--name",
    "renamed",
    type=parse_name,
    metavar="NAME",
    help="The symbol of one kernel, and the name of its files.  [default: its name in FILE]",
)
line_directives = click.option(
    "--line-directives",
    is_flag=True,
    help="Add #line directives, so that debuggers and profilers show the Python.",
)


class Selection:
    """Each kernel goes by its name in the file, which several made from one `def` do not share."""

    def __init__(
        self,
        file: Path,
        wanted: Sequence[str],
        args: str | None,
        group_size: tuple[int, ...] | None,
        renamed: str | None,
    ) -> None:
        names = run_file(file)
        self._file, self._wanted, self._renamed = file, wanted, renamed
        self.kernels = {} if wanted else find_kernels(file, names, None)
        for name in wanted:
            self.kernels |= find_kernels(file, names, name)
        if args is not None:
            self.require_one("`--args` describes one kernel")
        if renamed is not None:
            self.require_one("`--name` names one kernel")
            self.kernels = dict.fromkeys([renamed], *self.kernels.values())
        self._symbols = _symbols(self.kernels)
        self._positional, self._keywords = parse_arguments(args or "", names)
        if group_size:
            self._keywords["group_size"] = group_size

    def require_one(self, reason: str) -> None:
        if len(self.kernels) == 1:
            return
        names = ", ".join(self.kernels)
        if self._wanted:
            raise Error(f"{reason}, and -k names {names}\nhint: run this once for each")
        raise Error(f"{reason}, and {self._file} has several kernels: choose with -k among {names}")

    def emit(self, name: str, target: str, adaptations: Adaptations = USUAL) -> Emitted:
        kernel = self._translate(name, targets.profile(target))
        emitted = inspection.emit(kernel, target, adaptations)
        if self._renamed and emitted.plan.entry not in (name, f"{name}_entry"):
            raise Error(
                f"`{name}` is taken in this kernel's {target} source\nhint: choose another --name"
            )
        return emitted

    def compile(self, name: str, target: str, arch: str | None = None) -> Compiled:
        from polykern.runtime.tools import compiled

        if self._renamed:
            self.emit(name, target)  # which refuses a name that is taken
        return compiled.of_kernel(functools.partial(self._translate, name), target, arch)

    def value(self, name: str, reference: Reference) -> Any:
        """What the named kernel is emitted for: a value, or a type that stands for one."""
        kernel = self.kernels[name]
        assert isinstance(kernel, Kernel)
        parameters, given = kernel._bind(tuple(self._positional), self._keywords, partial=True)
        values = inspection.completed(kernel.__wrapped__, parameters, given)
        return reference.resolve(kernel.__wrapped__, values)

    def _translate(self, name: str, profile: Profile) -> ir.Kernel:
        from polykern.targets.names import legal

        try:
            kernel = self.kernels[name]._translate(profile, tuple(self._positional), self._keywords)
        except (LaunchError, ArrayTypeError) as error:
            raise Error(f"{error}\nhint: {self._hint(name)}") from None
        symbol = self._symbols[name]
        if not self._renamed and symbol == legal(kernel.function.name):
            return kernel
        function = dataclasses.replace(kernel.function, symbol=symbol)
        return dataclasses.replace(kernel, function=function)

    def _hint(self, name: str) -> str:
        kernels = self.kernels
        parameters = ", ".join(inspect.signature(kernels[name]).parameters)
        choose = f"choose with -k among {', '.join(kernels)}, and " if len(kernels) > 1 else ""
        return f"{choose}give the types of ({parameters}) in order, as in {EXAMPLE}"


def _symbols(names: Iterable[str]) -> dict[str, str]:
    from polykern.targets.names import legal

    owners: dict[str, str] = {}
    for name in names:
        if (first := owners.setdefault(legal(name), name)) != name:
            raise Error(
                f"`{first}` and `{name}` would both be `{legal(name)}` in C\n"
                "hint: rename one, or choose it with -k and give it a --name"
            )
    return {name: symbol for symbol, name in owners.items()}
