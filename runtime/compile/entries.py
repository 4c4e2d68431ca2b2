"""A variant as the disk cache holds it: a line of JSON, then a kernel's binary if it has one."""

from __future__ import annotations

import dataclasses
import json
from typing import Any, NamedTuple

from polykern.runtime.compile.manifest import Assumption, Manifest
from polykern.targets.emitted import LaunchPlan, PlannedParameter
from polykern.transpiler.checks import Check
from polykern.transpiler.conditions import Applied, Given
from polykern.transpiler.errors import Span
from polykern.transpiler.formulas import Computed, Formula
from polykern.transpiler.ir.types import Member, Scalar, Struct, Vector
from polykern.transpiler.shared_arrays import SharedArray
from polykern.transpiler.specialisation import Reference, Step


def _name(kind: type) -> str:
    """Two modules may each have a class of one name."""
    return f"{kind.__module__.rpartition('.')[2]}.{kind.__name__}"


_RECORDS = {
    _name(record): record
    for record in (
        Applied,
        Assumption,
        Check,
        Computed,
        Formula,
        Given,
        LaunchPlan,
        Member,
        PlannedParameter,
        Reference,
        SharedArray,
        Span,
        Step,
        Struct,
        Vector,
    )
}


class Entry(NamedTuple):
    manifest: Manifest
    content: Any  # a launch plan, a plan of fusion, or a result's type
    binary: bytes = b""

    def encode(self) -> bytes:
        return json.dumps(_flatten((self.manifest, self.content))).encode() + b"\n" + self.binary

    @staticmethod
    def decode(data: bytes) -> Entry:
        header, _, binary = data.partition(b"\n")
        manifest, content = _restore(json.loads(header))
        return Entry(manifest, content, binary)


def _flatten(value: Any) -> Any:
    """Each record, tuple or type becomes a list that starts with its class's name."""
    if isinstance(value, Scalar):
        return ["Scalar", value.value]
    if isinstance(value, Struct):  # its class means nothing to a launch
        items = [value.name, value.members, value.itemsize]
    elif dataclasses.is_dataclass(value):
        items = [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif isinstance(value, tuple):
        items = list(value)
    else:
        return value
    return [_name(type(value)), *map(_flatten, items)]


def _restore(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    kind, *items = map(_restore, value)
    if kind == "Scalar":
        return Scalar(*items)
    return (
        tuple(items) if kind == _name(tuple) else (_RECORDS.get(kind) or _of_fusion(kind))(*items)
    )


def _of_fusion(kind: str) -> Any:
    """Only a program that fuses has such entries, and so imports their classes."""
    from polykern.transpiler.frontend.fusion import plans

    return next(record for record in plans.RECORDS if _name(record) == kind)
