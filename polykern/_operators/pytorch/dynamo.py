"""What Dynamo follows in place of an operator's `__call__`. Importing this puts it in place.

Dynamo sorts the arguments itself, which gives it a guard on each. The graph then has one node, and
the tracers that come after Dynamo find the `torch.library` operator inside that.
"""

from __future__ import annotations

import itertools
import sys
import types
from typing import Any

import numpy as np

from polykern._operators.operators import Operator
from polykern._operators.patterns import Hole, Structure, flatten, unflatten
from polykern._operators.pytorch import forms, library
from polykern.runtime.memory.storage import View

torch: Any = sys.modules["torch"]

_ONLY_TENSORS = (
    "an operator is part of the graph only if all its arrays are tensors. To torch.compile, "
    "NumPy's numbers are arrays too: make Python's of them outside the compiled function"
)
_calls = itertools.count()


def _traced(self: Operator, /, *args: Any, **kwargs: Any) -> Any:
    leaves: list[Any] = []
    structure = flatten((args, kwargs), leaves)
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    if not tensors or any(isinstance(leaf, (np.ndarray, View)) for leaf in leaves):
        return _uncompiled(self, args, kwargs)
    holes = [Hole.ARRAY if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
    slots, ints, floats = forms.split(holes)
    # Dynamo guards only the code of a function, and its identity once that is asked for.
    identities = [id(slot) for slot in slots if callable(slot)]
    for slot in slots:
        if type(slot) is types.FunctionType:
            repr(
                slot
            )  # which breaks the graph at a closure over traced values; `_form` would crash
    text = _form(self, structure, identities, *slots)
    results = iter(_node(tensors, ints, floats, text))
    structure, are_given = getattr(_Results, _results(text))
    return unflatten(structure, iter([next(results) if given else None for given in are_given]))


def _form(operator: Operator, structure: Structure, identities: object, *slots: Any) -> str:
    return forms.of(operator, structure, slots).text


class _Results:
    """Dynamo takes no class within a constant result, but reads one from an attribute."""


def _results(text: str) -> str:
    pattern, name = forms.named(text).results, f"of_call_{next(_calls)}"
    assert pattern
    setattr(_Results, name, (pattern.structure, tuple(x is not None for x in pattern.leaves)))
    return name


def _node(tensors: Any, ints: Any, floats: Any, text: str) -> tuple[Any, ...]:
    results = library.dispatched(forms.named(text).call(ints, floats), tensors)[1]
    return tuple(results)


def _call(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return operator(*args, **kwargs)


_uncompiled = torch.compiler.disable(_call, reason=_ONLY_TENSORS)
torch.compiler.assume_constant_result(_form)
torch.compiler.assume_constant_result(_results)
torch.compiler.allow_in_graph(_node)
vars(Operator.__call__)["_torchdynamo_inline"] = _traced
