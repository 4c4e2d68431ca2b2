"""The types of elements as values: `pk.typeof`, `pk.dtype` and the dtypes of structs."""

from __future__ import annotations

from polykern.transpiler import structs
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core import conversions
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import Static, Value
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir.types import Data


def static(type: Data) -> Static:
    return Static(structs.to_dtype(type))


def as_data_type(frame: Frame, value: Value, user: str) -> Data:
    """What a dtype, a scalar type or a struct's class stands for."""
    struct = (
        structs.of_type(value.value, *frame.widths.defaults) if isinstance(value, Static) else None
    )
    return struct or conversions.as_scalar_type(frame, value, user)


@lowers(structs.typeof)
def _typeof(frame: Frame, value: Value) -> Value:
    return static(struct_values.type_of(value, "pk.typeof()"))


@lowers(structs.dtype)
def _dtype(frame: Frame, like: Value) -> Value:
    as_on_the_host = structs.of_type(like.value) if isinstance(like, Static) else None
    return static(as_on_the_host or as_data_type(frame, like, "pk.dtype()"))
