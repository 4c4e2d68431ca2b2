"""A call as the dispatcher's arguments: its tensors, its ints, its floats, and a string.

The string, a *form*, reads as the call does: `model.rms_norm(Tensor, Tensor, eps=float)`. It names
the operator and holds every other argument, so a saved graph needs only its module imported.
"""

from __future__ import annotations

import ast
import enum
import itertools
import sys
import weakref
from collections.abc import Sequence
from typing import Any

from polykern._operators.operators import BY_NAME, Call, Operator
from polykern._operators.patterns import Hole, Pattern, Structure, flatten, unflatten
from polykern.transpiler.errors import LaunchError

torch: Any = sys.modules["torch"]


class Slot(enum.Enum):
    """What is passed beside the form."""

    Tensor = enum.auto()
    int = enum.auto()
    float = enum.auto()


class Form:
    def __init__(self, text: str, operator: Operator, arguments: Pattern) -> None:
        self.text, self.operator, self.arguments = text, operator, arguments
        self.results: Pattern | None = None  # the dispatcher returns only their tensors

    def call(self, ints: Sequence[Any], floats: Sequence[Any]) -> Call:
        rests = {Slot.Tensor: itertools.repeat(Hole.ARRAY), Slot.int: iter(ints)}
        rests[Slot.float] = iter(floats)
        structure, leaves = self.arguments
        filled = [next(rests[leaf]) if type(leaf) is Slot else leaf for leaf in leaves]
        return Call(self.operator, Pattern(structure, tuple(filled)))


_GIVES = " # gives "
_forms: weakref.WeakValueDictionary[str, Form] = weakref.WeakValueDictionary()
_kept: set[Form] = set()  # for good, since a graph may name them
# For each name that tells of results: their dtypes, and their lengths or None for dynamic ones.
_promised: dict[str, list[tuple[Any, list[int | None]]]] = {}


def split(leaves: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
    """The leaves with slots for their numbers, and those ints and floats. Dynamo follows it."""
    slots: list[Any] = []
    ints, floats = [], []
    for leaf in leaves:
        if type(leaf) is torch.SymInt or (type(leaf) is int and _fits(leaf)):
            slots.append(Slot.int)
            ints.append(leaf)
        elif type(leaf) is float or type(leaf) is torch.SymFloat:
            slots.append(Slot.float)
            floats.append(leaf)
        elif leaf is Hole.ARRAY:
            slots.append(Slot.Tensor)
        else:
            slots.append(bool(leaf) if type(leaf) is torch.SymBool else leaf)
    return slots, ints, floats


def _fits(number: int) -> bool:
    return number < 1 << 63


def of(operator: Operator, structure: Structure, slots: Sequence[Any], keep: bool = True) -> Form:
    """Unless it is kept, its text means something only while the caller holds it."""
    args, kwargs = unflatten(structure, map(_Shown, slots))
    shown = [*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())]
    usual = f"{operator._name}({', '.join(shown)})"
    for count in itertools.count():  # closures, and what is defined again, share a name
        text = f"{usual} #{count}" if count else usual
        form = _forms.setdefault(text, Form(text, operator, Pattern(structure, tuple(slots))))
        is_alike = form.operator is operator and form.arguments.structure == structure
        if is_alike and all(map(_same, form.arguments.leaves, slots)):
            break
    if keep:
        _kept.add(form)
    return form


def named(text: str) -> Form:
    if (form := _forms.get(text)) is None:
        _kept.add(form := _forms.setdefault(text, _parsed(text)))
    return form


def with_results(text: str, results: Sequence[Any]) -> str | None:
    """Another name for the form, which tells of these results; None if this one does already."""
    if _GIVES in text:
        return None
    shown = ", ".join(f"{result.dtype}{list(result.shape)}" for result in results)
    _kept.add(form := named(text))
    _forms[told := f"{text}{_GIVES}{shown}"] = form
    _promised[told] = [(r.dtype, [n if type(n) is int else None for n in r.shape]) for r in results]
    return told


def check_results(text: str, results: Sequence[Any]) -> None:
    """The compiled code around the call would misread any but those that it was made for."""
    if (promised := _promised.get(text)) is None:
        return
    if len(promised) != len(results) or not all(map(_is_as_promised, results, promised)):
        shown = ", ".join(f"{result.dtype}{list(result.shape)}" for result in results)
        raise LaunchError(
            f"{named(text).operator.__name__}() now gives {shown}, but gave "
            f"{text.rpartition(_GIVES)[2]} when it was compiled: whatever decides the shape or "
            "dtype of a result must be an argument"
        )


def _is_as_promised(result: Any, promised: tuple[Any, list[int | None]]) -> bool:
    dtype, lengths = promised
    if result.dtype != dtype or result.ndim != len(lengths):
        return False
    return all(fixed in (None, n) for fixed, n in zip(lengths, result.shape, strict=True))


def _same(a: object, b: object) -> bool:
    return a is b or (type(a) is type(b) and bool(a == b))


class _Shown:
    """With no address in it, so that PyTorch's caches serve another process."""

    def __init__(self, leaf: Any) -> None:
        self._leaf = leaf

    def __repr__(self) -> str:
        if isinstance(self._leaf, Slot):
            return self._leaf.name
        return getattr(self._leaf, "__qualname__", None) or repr(self._leaf)


class _Names(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.Constant:
        slot: Any = Slot[node.id]
        return ast.Constant(slot)

    def visit_Attribute(self, node: ast.Attribute) -> ast.Constant:
        dtype = vars(torch)[ast.unparse(node).removeprefix("torch.")]
        if not isinstance(dtype, torch.dtype):
            raise ValueError(dtype)
        return ast.Constant(dtype)


def _parsed(text: str) -> Form:
    """Of a graph that another process has saved."""
    name, _, rest = text.partition("(")
    if "<locals>" in name or name not in BY_NAME:
        raise LaunchError(
            f"this graph calls the operator {name}, which is not defined: import its module first"
        )
    try:
        call: Any = ast.parse(f"_({rest}", mode="eval").body
        args = tuple(ast.literal_eval(_Names().visit(each)) for each in call.args)
        kwargs = {each.arg: ast.literal_eval(_Names().visit(each.value)) for each in call.keywords}
    except (SyntaxError, KeyError, ValueError):
        raise LaunchError(
            f"this graph calls {text}, and a saved graph can hold only numbers, strings, dtypes "
            "and None beside its tensors: call `torch_call` with such arguments first"
        ) from None
    leaves: list[Any] = []
    structure = flatten((args, kwargs), leaves)
    return Form(text, BY_NAME[name], Pattern(structure, tuple(leaves)))
