"""How a kernel and its source show themselves in Jupyter."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from polykern import targets
from polykern.runtime.compile.aspects import VALUES
from polykern.runtime.locks import COMPILING
from polykern.runtime.tools import inspection
from polykern.transpiler.errors import Error
from polykern.transpiler.specialisation import (
    ArrayArgument,
    ConstantArgument,
    ScalarArgument,
    Specialisation,
    StructArgument,
    TupleArgument,
)

if TYPE_CHECKING:
    from polykern.transpiler.ir import nodes as ir
    from polykern.transpiler.profile import Profile

_TYPES = ArrayArgument, ScalarArgument, StructArgument


class Source(str):
    """What `kernel.source` gives: a string that a notebook shows beside its Python."""

    _function: Any
    _target: str
    _kernel: ir.Kernel

    @staticmethod
    def of(function: types.FunctionType, target: str, kernel: ir.Kernel) -> Source:
        source = Source(inspection.emit(kernel, target).text)
        source._function, source._target, source._kernel = function, target, kernel
        return source

    def _repr_html_(self) -> str:
        return html(self._function, lambda _: self._kernel, self._target)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def html(
    function: types.FunctionType, translate: Callable[[Profile], ir.Kernel], only: str = ""
) -> str:
    with COMPILING:
        from polykern.runtime.tools import page

    views = []
    for target in [only] if only else page.TITLES:
        try:
            kernel = translate(targets.profile(target))
            views.append(page.View(target, inspection.emit(kernel, target)))
        except Error as error:
            views.append(page.View(target, problem=str(error)))
    first, shown = views[0].emitted, page.render(function, views, function.__name__)
    return page.framed(shown, len(first.source_map) if first else 10)


def translate_again(
    function: types.FunctionType, specialisation: Specialisation, profile: Profile
) -> ir.Kernel:
    """For the types of an earlier launch, with the helpers and constants as they now are."""
    specialisation = dataclasses.replace(specialisation, checked=specialisation.tests_all)
    with COMPILING:
        from polykern.transpiler.pipeline import transpile

        return transpile(function, specialisation, profile).kernel


def worth_keeping(specialisation: Specialisation) -> Specialisation | None:
    """None if it has a function or an object, which may hold arrays that should be freed."""

    def is_light(part: object) -> bool:
        match part:
            case TupleArgument(items) | (tuple() as items):
                return all(map(is_light, items))
            case ConstantArgument(value):
                return is_light(value)
        return part is None or isinstance(part, (*_TYPES, *VALUES, type))

    return specialisation if is_light(specialisation.arguments) else None
