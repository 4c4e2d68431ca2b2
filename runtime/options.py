"""The options of `@pk.kernel`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polykern.runtime import settings
from polykern.runtime.launch.arguments import Arguments, is_scalar_type
from polykern.runtime.launch.geometry import Geometry, parse_axes
from polykern.transpiler.adapters import adapted
from polykern.transpiler.errors import CompileError, LaunchError
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.specialisation import MAX_GROUP_RANK, Specialisation


class Options(NamedTuple):
    group_size: tuple[int, ...] | None = None
    fast_math: bool = False
    fma: bool = True
    index_type: Scalar | None = None
    default_float: Scalar | None = None
    check: bool = True

    @staticmethod
    def parse(
        group_size: Any, fast_math: Any, fma: Any, index_type: Any, default_float: Any, check: Any
    ) -> Options:
        fast_math, fma = flag("fast_math", fast_math), flag("fma", fma)
        if fast_math and not fma:
            raise CompileError(
                "`fma=False` keeps each operation's rounding, and `fast_math=True` gives it up",
                hint="choose one of them",
            )
        if group_size is not None:
            try:
                group_size = parse_axes("group_size", group_size, MAX_GROUP_RANK, 1)
            except LaunchError as error:
                raise CompileError(str(error)) from None
        return Options(
            group_size,
            fast_math,
            fma,
            _choice("index_type", index_type, Scalar.INT32, Scalar.INT64),
            _choice("default_float", default_float, Scalar.FLOAT32, Scalar.FLOAT64),
            flag("check", check),
        )

    def geometry(self, ndrange: object, groups: object, group_size: object) -> Geometry:
        return Geometry.parse(
            ndrange, groups, self.group_size if group_size is None else group_size
        )

    def specialise(self, arguments: Arguments, geometry: Geometry, check: str) -> Specialisation:
        """`check` is the setting, as it was read for this launch."""
        wide = arguments.wide or geometry.wide or self.index_type is Scalar.INT64
        checks_all = settings.checks_all(check)
        return Specialisation(
            arguments.types,
            geometry.rank,
            geometry.group_size,
            Scalar.INT64 if wide else Scalar.INT32,
            self.default_float,
            self.fast_math,
            checked=self.check if checks_all is None else checks_all,
            tests_all=bool(checks_all),
            fma=self.fma,
            shapes=tuple([(name, array.shape) for name, array in arguments.arrays.items()]),
        )


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise CompileError(f"`{name}` must be True or False, not {value!r}")
    return bool(value)


def _choice(name: str, value: Any, narrow: Scalar, wide: Scalar) -> Scalar | None:
    if value is None:
        return None
    value = adapted(value)
    text = np.dtype(value).name if is_scalar_type(value) else value
    if not isinstance(text, str) or text not in (narrow.value, wide.value):
        raise CompileError(f"`{name}` must be pk.{narrow} or pk.{wide}, not {text!r}")
    return Scalar(text)
