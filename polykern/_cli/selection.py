"""The options that choose a file's kernels and their arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from polykern._cli.arguments import EXAMPLE, parse_arguments, parse_group_size
from polykern._cli.loading import find_kernels, run_file
from polykern.runtime import inspection
from polykern.runtime.kernel import Kernel
from polykern.targets.emitted import Emitted
from polykern.transpiler.errors import ArrayTypeError, Error, LaunchError
from polykern.transpiler.specialisation import Reference

_T = TypeVar("_T")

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
line_directives = click.option(
    "--line-directives",
    is_flag=True,
    help="Add #line directives, so that debuggers and profilers show the Python.",
)


class Selection:
    def __init__(
        self,
        file: Path,
        wanted: Sequence[str],
        args: str | None,
        group_size: tuple[int, ...] | None,
    ) -> None:
        names = run_file(file)
        self._file = file
        self.kernels = {} if wanted else find_kernels(file, names, None)
        for name in wanted:
            self.kernels |= find_kernels(file, names, name)
        if args is not None:
            self.require_one()
        self._positional, self._keywords = parse_arguments(args or "", names)
        if group_size:
            self._keywords["group_size"] = group_size

    def require_one(self) -> None:
        if len(self.kernels) > 1:
            raise Error(
                f"{self._file} has several kernels: choose with -k among {', '.join(self.kernels)}"
            )

    def call(self, name: str, method: Callable[..., _T], target: str, **more: Any) -> _T:
        """Calls the named kernel's `source` or `compile`."""
        try:
            return method(target, *self._positional, **self._keywords | more)
        except (LaunchError, ArrayTypeError) as error:
            raise Error(f"{error}\nhint: {self._hint(name)}") from None

    def emit(self, name: str, target: str) -> Emitted:
        kernel = self.kernels[name]
        translate = kernel._translate
        found = self.call(name, lambda t, /, *args, **launch: translate(t, args, launch), target)
        return inspection.emit(found, target)

    def value(self, name: str, reference: Reference) -> Any:
        """What the named kernel is emitted for: a value, or a type that stands for one."""
        kernel = self.kernels[name]
        assert isinstance(kernel, Kernel)
        parameters, given = kernel._bind(tuple(self._positional), self._keywords, partial=True)
        values = inspection.completed(kernel.__wrapped__, parameters, given)
        return reference.resolve(kernel.__wrapped__, values)

    def _hint(self, name: str) -> str:
        kernels = self.kernels
        parameters = ", ".join(inspect.signature(kernels[name]).parameters)
        choose = f"choose with -k among {', '.join(kernels)}, and " if len(kernels) > 1 else ""
        return f"{choose}give the types of ({parameters}) in order, as in {EXAMPLE}"
