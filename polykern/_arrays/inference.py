"""The type that a function returns, found by the compiler without running it."""

from __future__ import annotations

import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from polykern import targets
from polykern._arrays.callables import blame, first_line
from polykern.runtime.compile import variants
from polykern.runtime.compile.aspects import size_class
from polykern.runtime.compile.entries import Entry
from polykern.runtime.compile.fingerprints import digest, fingerprint, own_digest
from polykern.runtime.compile.manifest import Lookups, Manifest, manifest_of
from polykern.runtime.launch.arguments import Arguments
from polykern.runtime.locks import COMPILING
from polykern.runtime.signature import Parameter
from polykern.transpiler import structs
from polykern.transpiler.errors import CompileError
from polykern.transpiler.ir.types import Data, Scalar, Struct
from polykern.transpiler.specialisation import ARRAYS, Reference, Step


class _Answer(variants.Variant):
    def __init__(self, manifest: Manifest, type: Data, arrays: list[Reference]) -> None:
        super().__init__(manifest)
        self.dtype = structs.to_dtype(type)
        self.arrays = [self.watch.places[reference] for reference in arrays]  # those captured
        self.reads_operands = Reference("operands") in self.watch.places  # for structs' methods


_BUILT_IN = (np.ufunc, types.BuiltinFunctionType, type(np.where))
_known = variants.Variants[_Answer](limit=4096)


def result_dtype(f: Any, *operands: Any, has_doubles: bool = True) -> np.dtype[Any]:
    """The dtype of `f(*operands)` in a kernel; structured, as `pk.typeof` has it, for a tuple.

    An array or a dtype stands for one of its elements. A number, a struct or a tuple stands for
    itself, so Python's numbers are weak. A function is known by its code and by what it captures.
    Whether the device `has_doubles` counts where a 64-bit integer becomes a float.
    """
    return infer(f, operands, has_doubles)[0]


def captured_arrays(f: Any, *operands: Any) -> Sequence[Any]:
    """The arrays that `f(*operands)` reaches other than through its arguments."""
    return () if type(f) in _BUILT_IN else infer(f, operands)[1]


def infer(
    f: Any, operands: Sequence[Any], has_doubles: bool = True
) -> tuple[np.dtype[Any], Sequence[Any]]:
    """Both of the above."""
    function = f if type(f) in _BUILT_IN else fingerprint(f, hidden=True)
    key = (function, has_doubles, *map(_key, operands))
    for answer in _known.by_key.get(key, ()):
        if not answer.manifest:
            return answer.dtype, ()
        arguments = {"f": f, "operands": _examples(operands) if answer.reads_operands else ()}
        if (values := answer.watch.values(None, arguments)) is not None:
            return answer.dtype, [values[place] for place in answer.arrays]
    with COMPILING:
        lookups = Lookups(None, {"f": f, "operands": _examples(operands)})
        manifest, found = _find(lookups, operands, has_doubles)
        captured = (entry.reference for entry in manifest if entry.reference.steps)
        arrays = [reference for reference in captured if isinstance(lookups[reference], ARRAYS)]
        _known.add(key, answer := _Answer(manifest, found, arrays))
    return answer.dtype, [lookups[reference] for reference in arrays]


def _key(operand: Any) -> object:
    dtype = operand.dtype if isinstance(operand, ARRAYS) else operand
    if isinstance(dtype, np.dtype):
        return dtype.name if dtype.names is None and dtype.kind == "V" else _dtype_key(dtype)
    if type(operand) is int:  # this and the next line are the fingerprint, but quicker
        return size_class(operand)
    return "float" if type(operand) is float else fingerprint(operand, hidden=True)


def _dtype_key(dtype: np.dtype[Any]) -> str:
    return dtype.str if dtype.names is None else fingerprint(dtype)


def _examples(operands: Sequence[Any]) -> tuple[Any, ...]:
    dtypes = (x.dtype if isinstance(x, ARRAYS) else x for x in operands)
    return tuple(np.empty(0, x) if isinstance(x, np.dtype) else x for x in dtypes)


def _find(lookups: Lookups, operands: Sequence[Any], has_doubles: bool) -> tuple[Manifest, Data]:
    """From the disk, where a run that compiles nothing must find it, or else by translating."""
    f = lookups[Reference("f")]
    key = digest(own_digest(), "result type", fingerprint(f), has_doubles, *map(_key, operands))
    if stored := variants.read(key, lookups):
        return stored.manifest, _from_names(stored.content, lookups)
    manifest, found = _translate(f, lookups[Reference("operands")], has_doubles)
    places = [Reference("operands", (Step("item", k),)) for k in range(len(operands))]
    places += [entry.reference for entry in manifest]
    if described := _names(found, {structs.carried_by(lookups[r]): r for r in places}):
        variants.write(key, Entry(manifest, described))
    return manifest, found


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


def _translate(f: Any, operands: tuple[Any, ...], has_doubles: bool) -> tuple[Manifest, Data]:
    from polykern.transpiler.result_types import result_type

    given = {"f": f, "operands": operands}
    arguments = Arguments(tuple(map(Parameter, given)), given)
    function, items = arguments.types
    index = Scalar.INT64 if arguments.wide else Scalar.INT32
    profile = targets.profile("cpu", has_doubles)
    try:
        found, captures = result_type(function, items, index, profile)
    except CompileError as error:
        blame(error, f)
        error.span = error.span or first_line(f)
        raise
    return manifest_of(captures), found
