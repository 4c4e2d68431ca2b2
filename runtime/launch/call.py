"""A call of a kernel, with what can be checked before the kernel is read."""

from __future__ import annotations

import types
from collections.abc import Mapping
from typing import Any, NamedTuple

from polykern.runtime import settings
from polykern.runtime.launch.arguments import Arguments
from polykern.runtime.launch.geometry import Geometry
from polykern.runtime.options import Options
from polykern.runtime.signature import Parameter


class Call(NamedTuple):
    function: Any  # a `FunctionType`, which mypy would take for a method here
    options: Options
    parameters: tuple[Parameter, ...]
    given: Mapping[str, Any]  # for each parameter, defaults included
    args: tuple[Any, ...]  # these two are as the caller wrote them
    kwargs: Mapping[str, Any]
    device_setting: str  # read once, so that the launch and its route agree on them
    check_setting: str
    geometry: Geometry
    arguments: Arguments

    @staticmethod
    def of(
        function: types.FunctionType,
        options: Options,
        bound: tuple[tuple[Parameter, ...], Mapping[str, Any]],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
    ) -> Call:
        """`bound` has the parameters, and what is given for them."""
        keyword = kwargs.get
        arguments = Arguments(*bound)  # first, since under a tracer the range is symbolic too
        return Call(
            function,
            options,
            *bound,
            args,
            kwargs,
            settings.device(),
            settings.check(),
            options.geometry(keyword("ndrange"), keyword("groups"), keyword("group_size")),
            arguments,
        )
