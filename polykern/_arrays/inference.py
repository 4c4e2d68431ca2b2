"""The type that a function returns, found by the compiler without running it."""

from __future__ import annotations

import functools
import json
import types
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from polykern._arrays.callables import blame
from polykern.runtime.compile import cache
from polykern.runtime.compile.entries import flatten, restore
from polykern.runtime.compile.fingerprints import digest, fingerprint, own_digest
from polykern.runtime.compile.manifest import Lookups, Manifest, Watch, first_change, manifest_of
from polykern.runtime.launch.arguments import Arguments
from polykern.runtime.locks import COMPILING
from polykern.runtime.signature import Parameter
from polykern.targets.cpu.profile import PROFILE
from polykern.transpiler import structs
from polykern.transpiler.errors import CompileError
from polykern.transpiler.ir.types import Data, Scalar, Struct
from polykern.transpiler.specialisation import (
    ARRAYS,
    MAX_NARROW_SPAN,
    Reference,
    Specialisation,
    Step,
)

MAX_REMEMBERED = 4096


class _Answer(NamedTuple):
    dtype: np.dtype[Any]
    watch: Watch | None  # of what the function captures
    reads_operands: bool  # the watch does, for their structs' methods
    arrays: list[int]  # the places of captured arrays, among the watch's values


_BUILT_IN = (np.ufunc, types.BuiltinFunctionType, type(np.where))
_known: dict[object, tuple[_Answer, ...]] = {}


def result_dtype(f: Any, *operands: Any) -> np.dtype[Any]:
    """The dtype of `f(*operands)` in a kernel; structured, as `pk.typeof` has it, for a tuple.

    An array or a dtype stands for one of its elements. A number, a struct or a tuple stands for
    itself, so Python's numbers are weak. A function is known by its code and by what it captures.
    """
    return infer(f, operands)[0]


def captured_arrays(f: Any, *operands: Any) -> Sequence[Any]:
    """The arrays that `f(*operands)` reaches other than through its arguments."""
    return () if type(f) in _BUILT_IN else infer(f, operands)[1]


def infer(f: Any, operands: Sequence[Any]) -> tuple[np.dtype[Any], Sequence[Any]]:
    """Both of the above."""
    key = (f if type(f) in _BUILT_IN else fingerprint(f, hidden=True), *map(_key, operands))
    for answer in _known.get(key, ()):
        if answer.watch is None:
            return answer.dtype, ()
        arguments = {"f": f, "operands": _examples(operands) if answer.reads_operands else ()}
        if (values := answer.watch.values(_probe, arguments)) is not None:
            return answer.dtype, [values[place] for place in answer.arrays]
    with COMPILING:
        assert isinstance(_probe, types.FunctionType)
        lookups = Lookups(_probe, {"f": f, "operands": _examples(operands)})
        manifest, dtype = _find(lookups, operands)
        arrays = [e.reference for e in manifest if isinstance(lookups[e.reference], ARRAYS)]
        arrays = [reference for reference in arrays if reference.steps]
        watch = Watch(manifest)
        reads_operands = Reference("operands") in watch.places
        places = [watch.places[reference] for reference in arrays]
        answer = _Answer(dtype, watch if manifest else None, reads_operands, places)
        if len(_known) == MAX_REMEMBERED:
            _known.clear()
        _known[key] = (answer, *_known.get(key, ())[: cache.MAX_VARIANTS - 1])
    return dtype, [lookups[reference] for reference in arrays]


def _key(operand: Any) -> object:
    dtype = operand.dtype if isinstance(operand, ARRAYS) else operand
    if isinstance(dtype, np.dtype):
        return dtype.name if dtype.names is None and dtype.kind == "V" else _dtype_key(dtype)
    if type(operand) is float or (type(operand) is int and abs(operand) <= MAX_NARROW_SPAN):
        return type(operand).__name__
    return fingerprint(operand, hidden=True)


def _dtype_key(dtype: np.dtype[Any]) -> str:
    return dtype.str if dtype.names is None else fingerprint(dtype)


def _probe(f, operands):  # type: ignore[no-untyped-def]
    _tell(f(*tuple(x[0] if isinstance(x, np.ndarray) else x for x in operands)))


def _tell(value: object) -> None:
    """Compiling a call of this notes the type of its argument."""


def _examples(operands: Sequence[Any]) -> tuple[Any, ...]:
    dtypes = (x.dtype if isinstance(x, ARRAYS) else x for x in operands)
    return tuple(np.empty(0, x) if isinstance(x, np.dtype) else x for x in dtypes)


def _find(lookups: Lookups, operands: Sequence[Any]) -> tuple[Manifest, np.dtype[Any]]:
    """From the disk, where a run that compiles nothing must find it, or else by translating."""
    functions = map(fingerprint, (_probe, lookups[Reference("f")]))
    key = digest(own_digest(), *functions, *map(_key, operands))
    for variant, data in cache.read(key):
        manifest, described = restore(json.loads(data))
        if not first_change(manifest, lookups):
            cache.mark_used(key, variant)
            return manifest, structs.to_dtype(_from_names(described, lookups))
    manifest, found = _translate(lookups)
    places = [Reference("operands", (Step("item", k),)) for k in range(len(operands))]
    places += [entry.reference for entry in manifest]
    if described := _names(found, {structs.carried_by(lookups[r]): r for r in places}):
        cache.write(key, digest(manifest), json.dumps(flatten((manifest, described))).encode())
    return manifest, structs.to_dtype(found)


def _names(type: Data, carriers: Mapping[Struct | None, Reference]) -> Any:
    """No file can hold a struct's class, so a value that has it stands for it, if any does."""
    if isinstance(type, Scalar):
        return type.value
    if type.origin is not tuple:
        return carriers.get(type)
    items = tuple(_names(member.type, carriers) for member in type.members)
    return items if all(items) else None


def _from_names(names: Any, lookups: Lookups) -> Data:
    if isinstance(names, Reference):
        struct = structs.carried_by(lookups[names])
        assert struct
        return struct
    if isinstance(names, str):
        return Scalar(names)
    return structs.of_tuple([_from_names(item, lookups) for item in names])


def _translate(lookups: Lookups) -> tuple[Manifest, Data]:
    from polykern.transpiler.frontend.kernel import lower_kernel
    from polykern.transpiler.pipeline import room_to_recurse

    given = {name.root: value for name, value in lookups.items() if name.root and not name.steps}
    arguments = Arguments(tuple(map(Parameter, given)), given)
    index = Scalar.INT64 if arguments.wide else Scalar.INT32
    told = _told()
    try:
        with room_to_recurse():
            specialisation = Specialisation(arguments.types, 1, index_type=index)
            program = lower_kernel(lookups.function, specialisation, PROFILE).program
        captures = program.captures.recorded.values()
        own = [c for c in captures if c.reference.root is not None]
        return manifest_of(own), next(type for teller, type in told[::-1] if teller is program)
    except CompileError as error:
        blame(error, given["f"])
        raise
    finally:
        told.clear()


@functools.cache
def _told() -> list[tuple[object, Data]]:
    """What `_tell` has noted, in each of the compiler's attempts."""
    from polykern.transpiler.frontend.builtins.rule_table import lowers
    from polykern.transpiler.frontend.core.frame import Frame
    from polykern.transpiler.frontend.core.values import NONE, Value
    from polykern.transpiler.frontend.structs import struct_values

    told: list[tuple[object, Data]] = []

    @lowers(_tell)
    def note(frame: Frame, value: Value) -> Value:
        told.append((frame.program, struct_values.type_of(value, "the function's result")))
        return NONE

    return told
