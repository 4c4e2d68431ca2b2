"""Calling a `pk.native` function: its code for this target, or else its Python body."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from polykern.transpiler import language, native
from polykern.transpiler.errors import CompileError, UnsupportedError
from polykern.transpiler.frontend.builtins import datatypes
from polykern.transpiler.frontend.core import helpers, kinds, numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.helpers import BoundCall
from polykern.transpiler.frontend.core.values import (
    NONE,
    Number,
    Record,
    Static,
    Value,
    View,
    describe,
    is_none,
)
from polykern.transpiler.frontend.operators import arrays
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Data, Pointer, Scalar, Struct, as_struct
from polykern.transpiler.passes.writability import written_parameters
from polykern.transpiler.source import syntax
from polykern.transpiler.specialisation import Step

_VARYING_IDS = ("global_id", "local_id", "lane_id", "subgroup_id")


class _Behaviour(NamedTuple):
    """What vendor code is taken to do."""

    result: Data | None
    written: frozenset[str]  # the names of arrays
    pure: bool
    varies: bool


def call(
    frame: Frame, callee: Static, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    holder = callee.value
    assert isinstance(holder, native.NativeFunction)
    function, _ = (  # reading `_versions` is what makes a launch check them
        frame.program.captures.follow(callee, Step("attribute", name), frame.receive)
        for name in ("__wrapped__", "_versions")
    )
    assert isinstance(function, Static)
    bound = helpers.bind_call(frame, function, arguments, keywords)
    target = frame.program.profile.name
    for name, code, includes in holder._versions:
        if name == target:
            return _call_code(frame, bound, code, includes)
    if _is_stub(bound.node) and not _does_nothing(bound):
        raise UnsupportedError(
            f"`{bound.node.name}` has no code for {target}, and its Python body is a stub",
            hint=f'write the body, add {target}="...", or call it under `if pk.target() == ...:`',
        )
    _check_result_is_annotated(bound, helpers.helper_for(frame, bound))
    return helpers.call_function(frame, function, arguments, keywords)


def _source(node: syntax.Node) -> str:
    return node.span.text[node.span.column : node.span.end_column]


def _statements(node: syntax.Function) -> list[syntax.Stmt]:
    return [s for s in node.body if not isinstance(s, syntax.Comment | syntax.Blank)]


def _is_stub(node: syntax.Function) -> bool:
    return all(isinstance(s, syntax.Pass | syntax.Raise) for s in _statements(node))


def _does_nothing(bound: BoundCall) -> bool:
    """`pass` is a real body for a hint such as a prefetch, which `...` is not."""
    return "return" not in bound.declared and [*map(_source, _statements(bound.node))] == ["pass"]


def _check_result_is_annotated(bound: BoundCall, helper: Frame) -> None:
    if bound.node.returns is None and helper.result and not is_none(helper.result):
        raise CompileError(
            f"the result of the native function `{bound.node.name}` has no annotation",
            bound.node.span,
            "vendor code needs its type: `-> pk.float32`",
        )


def _behaviour(frame: Frame, bound: BoundCall) -> _Behaviour:
    """That of the Python body; or the worst, if that is a stub or is not for kernels."""
    try:
        helper = None if _is_stub(bound.node) else helpers.helper_for(frame, bound)
    except CompileError:
        helper = None
    if helper is None:
        return _Behaviour(_annotated_result(frame, bound), frozenset(bound.given), False, True)
    _check_result_is_annotated(bound, helper)
    assert helper.result is not None
    user = f"the result of `{bound.node.name}`"
    result = None if is_none(helper.result) else struct_values.type_of(helper.result, user)
    pointers = written_parameters(helper.function)
    written = (name for name, p in helper.parameters.items() if pointers & set(p.variables))
    pure = helper.function.pure
    reads_ids = any(isinstance(need, ir.Id) and need.kind in _VARYING_IDS for need in helper.needs)
    return _Behaviour(result, frozenset(written), pure and bool(result), reads_ids or not pure)


def _annotated_result(frame: Frame, bound: BoundCall) -> Data | None:
    returns = bound.node.returns
    if "return" in bound.declared:
        return datatypes.as_data_type(frame, Static(bound.declared["return"]), "a native result")
    if returns is None or (isinstance(returns, syntax.Literal) and returns.value is None):
        return None
    raise CompileError(
        f"the type of the result of `{bound.node.name}` is not known",
        returns.span,
        "annotate it with a number type or a struct, or write a Python body that compiles",
    )


def _call_code(frame: Frame, bound: BoundCall, code: str, includes: tuple[str, ...]) -> Value:
    behaviour = _behaviour(frame, bound)
    pieces = native.split(code, bound.given)
    placeholders = [piece for piece in pieces if isinstance(piece, native.Placeholder)]
    gives_tuple = isinstance(behaviour.result, Struct) and behaviour.result.origin is tuple
    if gives_tuple and not frame.program.profile.braced_returns:
        raise UnsupportedError(
            f"C has no way to write the tuple that `{bound.node.name}` returns",
            hint="return a NamedTuple, or write the results to an array from pk.private",
        )
    signature = _Signature(frame, bound)
    for name in bound.given:
        parts = {each.part for each in placeholders if each.name == name}
        signature.add(name, parts, writable=name in behaviour.written)

    key = bound.node, bound.home, code, includes, tuple(map(kinds.signature, signature.kinds))
    if not isinstance(known := frame.program.helpers.get(key), Frame):
        known = frame.program.helpers[key] = Frame(frame.program, bound.node, bound.home, "")
        text, is_expression = _shaped(bound.node, pieces, behaviour.result)
        filled = (signature.fill(piece) for piece in text if piece)
        known.function = ir.Function(
            bound.node.name,
            tuple(signature.passed),
            (ir.Var("result", behaviour.result),) if behaviour.result else (),
            (),
            bound.node.span,
            bound.node.docstring,
            behaviour.pure,
            meaning=ir.Native(tuple(filled), is_expression, includes, behaviour.varies),
        )

    function, arguments = known.function, tuple(signature.passed.values())
    if function.pure and isinstance(behaviour.result, Scalar):
        return numbers.runtime(ir.Call(function, arguments))
    results = tuple(
        ir.Var(f"{function.name}_result", r.type, generated=True) for r in function.results
    )
    frame.block.append(ir.Invoke(function, arguments, results, span=frame.call.span))
    frame.effects += not function.pure
    return struct_values.load(results[0]) if results else NONE


_Pieces = list[str | native.Placeholder]


def _shaped(node: syntax.Function, pieces: _Pieces, result: Data | None) -> tuple[_Pieces, bool]:
    """The code with the `;` that it needs, and whether it is the expression of the result."""
    skeleton = native.skeleton(pieces)
    commented = isinstance(pieces[-1], str) and "//" in pieces[-1].rpartition("\n")[2]
    gap = "\n" if commented else ""
    if result and native.is_expression(skeleton):
        return [*pieces, gap], True
    if result and not re.search(r"\breturn\b", skeleton):
        raise CompileError(
            f"the vendor code of `{node.name}` is statements, and none returns its result",
            node.span,
            "end them with `return ...;`, or write one expression with no `;`",
        )
    ended = skeleton.endswith((";", "}")) or skeleton.rpartition("\n")[2].lstrip().startswith("#")
    return (pieces if ended else [*pieces, f"{gap};"]), False


class _Signature:
    """The parameters that vendor code gets, and what each placeholder stands for."""

    def __init__(self, frame: Frame, bound: BoundCall) -> None:
        self._frame, self._bound = frame, bound
        self.passed: dict[ir.Var, ir.Expr] = {}
        self.kinds: list[Value] = []
        self._meanings: dict[native.Placeholder, str | ir.Var] = {}

    def fill(self, piece: str | native.Placeholder) -> str | ir.Var:
        if isinstance(piece, str):
            return piece
        if piece not in self._meanings:
            given = describe(self._bound.given[piece.name])
            raise CompileError(
                f"the placeholder {piece} means nothing for {given}",
                self._bound.node.span,
                "use {x} for a number or an array's pointer, {p.x} for a member of a struct, and "
                "{a.shape[0]}, {a.stride[0]} or {a.size} for an array's layout",
            )
        return self._meanings[piece]

    def add(self, name: str, parts: set[str], *, writable: bool) -> None:
        value = self._bound.given[name]
        constant = self._bound.declared.get(name) is language.constexpr
        self.kinds.append(value if constant else kinds.runtime_kind(value))
        whole = native.Placeholder(name, "")
        match value:
            case Static(str() as text):
                self._meanings[whole] = text
            case Number(value=int() | float() as number) if constant and math.isfinite(number):
                text = repr(number).lower()
                self._meanings[whole] = f"({text})" if text[0] == "-" else text
            case Number() | Record():
                if value.type is Scalar.INT:  # the code was written for one width
                    index_type = self._frame.widths.index_type
                    value = numbers.convert(numbers.fitted(value, index_type), index_type)
                if "" in parts or not parts:
                    self._pass(whole, name, value.expr)
                for part in sorted(parts - {""}):  # passed apart: a target may rename a member
                    path = part.split(".")[1:]
                    if _has_members(value.type, path):
                        member = functools.reduce(ir.Field, path, value.expr)
                        self._pass(native.Placeholder(name, part), "_".join([name, *path]), member)
            case View():
                pointer = Pointer(value.element, value.memory.type.space, writable)
                var = ir.Var(name, pointer)
                self.passed[var], self._meanings[whole] = value.memory.expr, var
                self._add_layout(name, value, parts)

    def _pass(self, placeholder: native.Placeholder, name: str, expr: ir.Expr) -> None:
        var = ir.Var(name, expr.type)
        self.passed[var], self._meanings[placeholder] = expr, var

    def _add_layout(self, name: str, view: View, parts: set[str]) -> None:
        frame, rank = self._frame, len(view.shape)
        strides = kinds.strides_of(view, frame.widths)
        layout = {".size": ("size", arrays.size(frame, view))}
        for axis in range(-rank, rank):
            layout[f".shape[{axis}]"] = f"shape{axis % rank}", view.shape[axis]
            layout[f".stride[{axis}]"] = f"stride{axis % rank}", strides[axis]
        for part, (suffix, number) in layout.items():
            if part in parts:
                expr = number.spell(frame.widths.index_type)
                self._pass(native.Placeholder(name, part), f"{name}_{suffix}", expr)
        for axis, stride in enumerate(view.strides or ()):
            named = {f".stride[{axis}]", f".stride[{axis - rank}]"} & parts
            if "" in parts and not named and not (axis == rank - 1 and stride.value == 1):
                raise UnsupportedError(
                    f"the vendor code of `{self._bound.node.name}` takes `{name}` to be "
                    "contiguous, and this view may not be",
                    hint=f"pass a contiguous array, or use {{{name}.stride[{axis}]}} in the code",
                )


def _has_members(type: Data, path: Sequence[str]) -> bool:
    struct = as_struct(type)
    members = {member.name: member.type for member in struct.members} if struct else {}
    return not path or (path[0] in members and _has_members(members[path[0]], path[1:]))
