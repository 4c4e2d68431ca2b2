"""Calling Python functions, each compiled for the kinds of its arguments.

A helper is not inlined. It becomes an IR function for each signature, like a C++ template, so the
emitted text keeps the user's structure. What only the kernel has (ids, hidden arguments and
shared arrays) is a `frame.Need`, and reaches the helper as an extra parameter.
"""

from __future__ import annotations

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from polykern.transpiler import language, limits
from polykern.transpiler.analysis import accesses
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import calls as sharing
from polykern.transpiler.frontend.aliasing import zero_d
from polykern.transpiler.frontend.core import conversions, jumps, kinds, numbers, primitives
from polykern.transpiler.frontend.core.frame import Allocation, Frame, Program
from polykern.transpiler.frontend.core.scope import close_over, passed_through
from polykern.transpiler.frontend.core.values import (
    Closure,
    Home,
    Leaf,
    Memory,
    Number,
    Static,
    Tuple,
    Value,
    View,
    children,
    has_maybe,
    is_known,
    leaves,
    map_leaves,
    rebuild,
)
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Space
from polykern.transpiler.source import syntax, texts
from polykern.transpiler.specialisation import Step

_KINDS = {
    "positional_only": inspect.Parameter.POSITIONAL_ONLY,
    "positional": inspect.Parameter.POSITIONAL_OR_KEYWORD,
    "variadic": inspect.Parameter.VAR_POSITIONAL,
    "keyword_only": inspect.Parameter.KEYWORD_ONLY,
}
_RESULT_NAMES = {"reduce": "reduced", "scan": "scanned", "load": "loaded"}
_PUBLIC_MODULES = ("polykern", "polykern.random")
_HOST_MODULES = ("polykern._arrays", "polykern.runtime")
_SCRATCH = "scratch"  # the one place of all the collectives' shared arrays


class BoundCall(NamedTuple):
    """A function, with the value and the annotation of each parameter."""

    node: syntax.Function
    home: Home
    given: dict[str, Value]
    declared: dict[str, object]


def call_function(
    frame: Frame, callee: Static | Closure, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    # In code that is written for whole arrays, annotations are only for a type checker.
    annotated = not frame.program.captures.is_fusing
    function = close_over(frame, callee)
    assert isinstance(function, Static | Closure)
    result = call_bound(frame, bind_call(frame, function, arguments, keywords, annotated))
    return passed_through(result, function) if isinstance(function, Closure) else result


def call_bound(frame: Frame, bound: BoundCall) -> Value:
    return _emit_call(frame, helper_for(frame, bound), bound.given)


def bind_call(
    frame: Frame,
    callee: Static | Closure,
    arguments: Sequence[Value],
    keywords: dict[str, Value],
    annotated: bool = True,
) -> BoundCall:
    if isinstance(callee, Closure):
        closure = close_over(frame, callee)
        assert isinstance(closure, Closure)
        node, home = closure.node, closure.home
        carried = dict(zip(closure.names, closure.items, strict=True))
        constants = _constant_parameters(closure)
        given = carried | _bind(node, arguments, keywords, carried.__getitem__)
    else:
        assert isinstance(callee.value, FunctionType)
        node, constants = texts.function_syntax(callee.value), []
        home = frame.program.captures.home(callee.value, callee.reference)

        def default(name: str) -> Value:
            owner = replace(callee, hides=bool(callee.reference and callee.reference.root))
            try:
                value = frame.program.captures.follow(owner, Step("default", name), frame.receive)
            except LookupError:
                raise CompileError(
                    f"`{name}` has lost its default since `{node.name}` was defined",
                    hint="pass a value for it",
                ) from None
            if isinstance(value, Number) and value.value is not None:  # not worth a name of its own
                unnamed = numbers.constant(value.value, value.type, value.strength)
                return numbers.flagged_like(unnamed, value)
            return value

        given = _bind(node, arguments, keywords, default)

    declared = conversions.of_function(frame, callee, node) if annotated else {}
    declared |= dict.fromkeys(constants, language.constexpr)
    if home.reference is None:
        written = home.function.__annotations__.items()
        declared |= {name: held for name, held in written if held is language.constexpr}
    for name, annotation in declared.items():
        if name in given:
            given[name] = conversions.apply(frame, annotation, given[name], f"`{name}`")
    given = {name: kinds.decayed(close_over(frame, value)) for name, value in given.items()}
    return BoundCall(node, home, given, declared)


def _constant_parameters(closure: Closure) -> list[str]:
    """Those that it sees of the functions around it. A `pk.constexpr` is one in there too."""
    return [
        name
        for name, value, owner in zip(closure.names, closure.items, closure.owners, strict=True)
        if isinstance(owner, Frame) and isinstance(value, Number) and value.value is not None
        if name in owner.parameters and not owner.parameters[name].parts
    ]


def helper_for(frame: Frame, bound: BoundCall, name: str | None = None) -> Frame:
    node, home, given, declared = bound
    name = name or (conversions.called_as(frame.call) if node.name == "lambda" else node.name)
    try:
        return _specialise(frame.program, node, home, name, given, declared)
    except CompileError as error:
        raise _traced(frame, error, home, name) from None


def _traced(frame: Frame, error: CompileError, home: Home, name: str) -> CompileError:
    """A helper's error, as this call shows it. The original is kept for other callers."""
    traced = copy.copy(error)
    if home.reference is None:
        traced.span = None
    else:
        traced.related = [*error.related, (f"in `{name}`, called here:", frame.call.span)]
    return traced


def call_own(
    frame: Frame,
    function: Callable[..., Any],
    arguments: Sequence[Value],
    name: str,
    meaning: ir.Collective | ir.WideAccess,
) -> Value:
    """Calls one of polykern's own functions, which a target may replace by its meaning."""
    bound = bind_call(frame, Static(function), arguments, {})
    helper = helper_for(frame, bound, name)
    if not helper.function.meaning:
        helper.function = replace(helper.function, name=name, meaning=meaning)
    return _emit_call(frame, helper, bound.given)


def call_site(frame: Frame) -> Hashable:
    """The place of the call being lowered, which the copies that `pk.unroll` makes all share."""
    return frame.call, tuple(copy for copy in frame.repetition if copy >= 0)


def call_prelude(
    frame: Frame, function: Callable[..., Any], operands: Sequence[Number], common: Number
) -> Value:
    """Calls one of polykern's own functions in the type of `common`."""
    if all(operand.value is not None for operand in operands):
        with np.errstate(all="ignore"):
            folded = function(*(primitives.fold_operand(operand, common) for operand in operands))
        return _folded(frame, folded, common, any(operand.named for operand in operands))
    typed = [numbers.runtime(operand.spell(common.type)) for operand in operands]

    def as_strong_as_operands(leaf: Leaf) -> Value:
        same = isinstance(leaf, Number) and leaf.type is common.type
        return kinds.holding(leaf.expr, common) if same else leaf

    return map_leaves(call_function(frame, Static(function), typed, {}), as_strong_as_operands)


def _folded(frame: Frame, folded: Any, common: Number, named: bool) -> Value:
    if isinstance(folded, tuple):
        return Tuple(tuple(_folded(frame, item, common, named) for item in folded))
    value = folded.item() if isinstance(folded, np.generic) else folded
    if isinstance(value, bool):
        return numbers.boolean(value)
    value = float(value) if common.type.is_float else value
    return numbers.constant(value, common.type, common.strength, named=named)


def prelude_function(program: Program, function: Any, operands: Sequence[Value]) -> ir.Function:
    node = texts.function_syntax(function)
    given = {p.name: operand for p, operand in zip(node.parameters, operands, strict=True)}
    return _specialise(program, node, Home(function, None), node.name, given, {}).function


def bind(
    node: syntax.Function, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """What a call gives each parameter that it gives anything."""
    signature = inspect.Signature(
        [
            inspect.Parameter(p.name, _KINDS[p.kind], default=p.default or inspect.Parameter.empty)
            for p in node.parameters
        ]
    )
    try:
        return signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        expected = ", ".join(parameter.name for parameter in node.parameters)
        raise CompileError(f"{node.name}(): {error}", hint=f"it takes ({expected})") from None


def _bind(
    node: syntax.Function,
    arguments: Sequence[Value],
    keywords: dict[str, Value],
    default: Callable[[str], Value],
) -> dict[str, Value]:
    bound = bind(node, arguments, keywords)
    given: dict[str, Value] = {}
    for parameter in node.parameters:
        name = parameter.name
        if parameter.kind == "variadic":
            given[name] = Tuple(bound.get(name, ()))
        else:
            given[name] = bound[name] if name in bound else default(name)
    return given


def _specialise(
    program: Program,
    node: syntax.Function,
    home: Home,
    name: str,
    given: Mapping[str, Value],
    declared: Mapping[str, object],
) -> Frame:
    """Constants are passed like any other number, unless the function folds or needs them."""
    exact = {key: kinds.portable(value) for key, value in given.items()}
    general = {
        key: value if declared.get(key) is language.constexpr else _passed(value)
        for key, value in exact.items()
    }
    call = node, home, tuple(kinds.signature(kinds.runtime_kind(value)) for value in given.values())
    if call in program.calls:
        raise CompileError(
            f"`{name}` calls itself, and kernels cannot recurse",
            node.span,
            "write it as a loop, with an array from pk.private if it needs a stack",
        )
    if len(program.calls) >= limits.CALL_DEPTH:
        raise CompileError(
            f"calls may nest at most {limits.CALL_DEPTH} deep", node.span, "merge some helpers"
        )

    def lowered(parameters: dict[str, Value]) -> Frame | CompileError:
        returns = declared.get("return")
        signatures = tuple(map(kinds.signature, parameters.values()))
        given_leaves = (leaf for value in parameters.values() for leaf in leaves(value))
        quotients = tuple(
            (k, leaf.quotient.signature)
            for k, leaf in enumerate(given_leaves)
            if isinstance(leaf, Number) and leaf.quotient
        )
        lent = tuple(bool(zero_d.shares_of(value)) for value in parameters.values())
        key: Hashable = node, home, returns, signatures, lent, quotients
        if key not in program.helpers:
            if len(program.helpers) >= limits.SPECIALISED_HELPERS:
                raise CompileError(
                    f"a kernel may use at most {limits.SPECIALISED_HELPERS} versions of helpers",
                    node.span,
                    "call them with fewer different types and constants",
                )
            helper = Frame(program, node, home, _distinct_name(program, name, parameters))
            helper.result_annotation = returns
            helper.folds_arguments = signatures != tuple(map(kinds.signature, general.values()))
            program.calls.append(call)
            try:
                helper.function = program.lower_body(helper, parameters)
                if not any(part.integers for p in helper.parameters.values() for part in p.parts):
                    usual = node, home, returns, signatures, lent, ()  # it rounds none
                    program.helpers[key] = program.helpers.setdefault(usual, helper)
                program.helpers.setdefault(key, helper)
            except CompileError as error:
                program.helpers[key] = error
            finally:
                program.calls.pop()
        return program.helpers[key]

    if all(is_known(leaf) for value in exact.values() for leaf in leaves(value)):
        folded = lowered(exact)
        if isinstance(folded, Frame) and folded.function.pure and not folded.function.results:
            return folded
    outcome = lowered(general)
    if isinstance(outcome, CompileError) or outcome.multiplies_weakly:
        outcome = lowered(exact)
    if isinstance(outcome, CompileError):
        raise outcome
    if outcome.result and has_maybe(outcome.result):  # its constants may decide the case
        settled = lowered(exact)
        if isinstance(settled, Frame) and settled.result and not has_maybe(settled.result):
            return settled
    if outcome.asserts and isinstance(settled := lowered(exact), Frame) and settled.failure:
        return settled
    return outcome


def _distinct_name(program: Program, name: str, parameters: Mapping[str, Value]) -> str:
    """A further version of a helper is named for the functions, ranks and flags that differ."""

    def label(key: str, value: Value) -> str:
        if isinstance(value, Number) and isinstance(value.value, bool):
            return "not_" * (not value.value) + key.lower()
        if isinstance(value, View):
            return f"{len(value.shape)}d"
        return getattr(value.value, "__name__", "") if isinstance(value, Static) else ""

    versions = (h for h in program.helpers.values() if isinstance(h, Frame) and h.name == name)
    if (first := next(versions, None)) is None:
        return name
    usual = {"", "<lambda>", *(label(key, each.kind) for key, each in first.parameters.items())}
    labels = map(label, parameters, parameters.values())
    return "_".join([name, *(new for new in labels if new not in usual)])


def _passed(value: Value) -> Value:
    """The kind of a parameter. Tables, and constants that nothing could hold, stay constant."""
    if isinstance(value, Tuple) and value.name:
        return value
    for leaf in leaves(value):
        if isinstance(leaf, Number) and leaf.value is not None:
            try:
                numbers.converted(leaf.value, leaf.type, wrap=False)
            except CompileError:
                return value
    return _still_known(kinds.runtime_kind(value), value)


def _still_known(kind: Value, value: Value) -> Value:
    """A kind with its value's quotients and shares, and the constants that its functions need."""
    if isinstance(kind, Number) and isinstance(value, Number):
        return replace(kind, quotient=value.quotient, shares=value.shares)
    parts = list(map(_still_known, children(kind), children(value)))
    if isinstance(value, Closure):
        for k in map(value.names.index, _constant_parameters(value)):
            parts[k] = value.items[k]
    return rebuild(kind, parts)


def _emit_call(frame: Frame, helper: Frame, given: Mapping[str, Value]) -> Value:
    arguments: list[ir.Expr] = []
    for name, parameter in helper.parameters.items():
        arguments += parameter.arguments(given[name], frame.widths)
    for need, parameter in helper.needs.items():
        if isinstance(need, Allocation):
            need = _for_caller(frame, helper, need)
        arguments += parameter.arguments(frame.receive(need, parameter.kind), frame.widths)

    frame.multiplies_weakly |= helper.multiplies_weakly
    frame.asserts |= helper.asserts
    if helper.failure:
        jumps.fail(frame, _traced(frame, helper.failure, helper.home, helper.name))
    emit = functools.partial(_called, frame, helper, arguments)
    if not helper.notes:
        return emit([])
    passed = dict(zip(helper.function.parameters, arguments, strict=True))
    return sharing.call(frame, helper, given, passed, emit)


def _called(
    frame: Frame, helper: Frame, arguments: Sequence[ir.Expr], handed_back: list[ir.Var]
) -> Value:
    function, kind = helper.function, helper.result
    assert kind is not None
    if any(isinstance(leaf, Memory) for leaf in leaves(kind)):
        function = replace(function)  # its own copy, since callers differ in what they write
    if function.pure and len(function.results) == 1 and not handed_back:
        call = ir.Call(function, tuple(arguments))
        given_back = kinds.refill(kind, lambda leaf, _: kinds.holding(call, leaf))
        if helper.quotient and isinstance(given_back, Number):
            return replace(given_back, quotient=helper.quotient(call.arguments))
        return given_back
    result, variables = kinds.instantiate(kind, frame.label or _result_name(function))
    variables += handed_back
    if variables or not function.pure or _has_tests(function):
        span = frame.call.span if function.meaning else frame.span
        frame.block.append(ir.Invoke(function, tuple(arguments), tuple(variables), span=span))
        frame.effects += not function.pure
    return replace(result, named=True) if isinstance(result, Number) and not variables else result


def _has_tests(function: ir.Function) -> bool:
    """Then it may raise, even if its result is known."""
    return any(
        accesses.is_test(part)
        for each in traversal.functions(function)
        for part in traversal.all_expressions(each.body)
    )


def _result_name(function: ir.Function) -> str:
    if isinstance(function.meaning, ir.Collective | ir.WideAccess):
        return _RESULT_NAMES.get(function.meaning.kind, function.meaning.kind)
    return f"{function.name}_result"


def _for_caller(frame: Frame, helper: Frame, need: Allocation) -> Allocation:
    """Each call has its own arrays, except that collectives take turns with their scratch."""
    scratch = isinstance(helper.function.meaning, ir.Collective) and need.type.space is Space.SHARED
    if not (scratch or need.place is _SCRATCH):
        return need._replace(place=(call_site(frame), need.place))
    for other in frame.needs:
        if isinstance(other, Allocation) and other[:3] == (_SCRATCH, need.name, need.type):
            return other
    return need._replace(place=_SCRATCH, span=frame.call.span if scratch else need.span)


def is_library(function: object) -> bool:
    """A library's function is never compiled as a helper, even if it is written in Python."""
    module = getattr(function, "__module__", None) or ""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:  # unless the user's own module has such a name
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        return not file or file.startswith(sys.base_prefix)
    return package == "numpy" or _is_for_the_host(function, module)


def _is_for_the_host(function: object, module: str) -> bool:
    """Whether it is a public function of polykern's, as the helpers of its own kernels are not."""
    name = getattr(function, "__name__", "")
    public = (getattr(sys.modules.get(each), name, None) for each in _PUBLIC_MODULES)
    home = getattr(function, "__globals__", {}).get("__name__", module)  # not its public one
    is_hosts = isinstance(function, type) or home.startswith(_HOST_MODULES)
    return is_hosts and module.startswith("polykern") and any(each is function for each in public)
