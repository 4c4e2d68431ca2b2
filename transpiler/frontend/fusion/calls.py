"""Following arrays through calls: of helpers, of elementwise functions, and of reductions."""

from __future__ import annotations

import abc
import inspect
import math
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from polykern.transpiler import language
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins.rule_table import rule_for
from polykern.transpiler.frontend.core import name_uses
from polykern.transpiler.frontend.core.helpers import bind, is_library
from polykern.transpiler.frontend.fusion import host_numbers
from polykern.transpiler.frontend.fusion.expressions import (
    SAME_ARRAY,
    ExpressionReader,
    not_elementwise,
)
from polykern.transpiler.frontend.fusion.likes import rule_like
from polykern.transpiler.frontend.fusion.plans import (
    Applied,
    FusedFunction,
    Reduction,
    Update,
)
from polykern.transpiler.frontend.fusion.terms import (
    Array,
    Items,
    Known,
    LocalFunction,
    OneOfFunctions,
    Scope,
    Term,
    arrays_in,
    as_array,
    either,
    in_slot,
    lent,
    made_from,
    sharing,
)
from polykern.transpiler.frontend.fusion.typing_rules import gives_python_numbers
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.source import syntax, texts
from polykern.transpiler.specialisation import Step

_TOTALS, _OTHERS = ("axis", "dtype", "out", "keepdims"), ("axis", "out", "keepdims")
_REDUCTIONS = {  # with the options that may be positional
    **dict.fromkeys(["sum", "prod", "mean"], _TOTALS),
    **dict.fromkeys(["min", "max", "argmin", "argmax", "any", "all", "count_nonzero"], _OTHERS),
    "reduce": ("op", "init", "axis"),
}
_KEYWORDS = {
    **dict.fromkeys(["sum", "prod", "min", "max"], ("initial",)),
    "reduce": ("keepdims", "commutative"),
}
_PAIRS = (divmod, math.modf, math.frexp)
_ON_NUMBERS = {*OPERATIONS, "cdiv", "unroll", "target"} - {"uniform"}


class CallReader(ExpressionReader):
    @abc.abstractmethod
    def enter(self, node: syntax.Function, scope: Scope, call: syntax.Call) -> Term:
        """What a helper returns."""

    def _call(self, node: syntax.Call) -> Term:
        written = node.function
        if isinstance(written, syntax.Attribute):
            owner = self.read(written.value)
            if isinstance(owner, Array):
                return self._method(node, written, owner)
            callee = self._attribute(written, owner, written.name)
        else:
            callee = self.read(written)
        arguments = self._spread(node.arguments)
        keywords = {name: self.read(value) for name, value in node.keywords}
        return self._apply(node, callee, arguments, keywords)

    def _method(self, node: syntax.Call, method: syntax.Attribute, owner: Array) -> Term:
        arguments = self._spread(node.arguments).items
        keywords = {name: self.read(value) for name, value in node.keywords}
        name = method.name
        if name in _REDUCTIONS and name != "reduce":
            return self._reduce(node, name, method.value, (owner, *arguments), keywords)
        if hasattr(np.ndarray, name) and name not in (*SAME_ARRAY, "clip", "round", "copy"):
            raise not_elementwise(f"call `.{name}()`, which is not elementwise", method)
        operands = owner, *arguments, *keywords.values()
        result = made_from(node, *operands)
        if name in ("clip", "round"):
            return result
        if name == "copy" or (name == "astype" and "copy" not in keywords):
            return as_array(node, result) if owner.stays_array else result
        return sharing(result, *operands)  # as a struct's own method may be

    def _apply(
        self, node: syntax.Call, callee: Term, arguments: Items, keywords: dict[str, Term]
    ) -> Term:
        if isinstance(callee, LocalFunction):
            scope = Scope(callee.scope.home, callee.scope)
            return self._helper(node, callee.node, scope, arguments, keywords, callee.defaults.get)
        if isinstance(callee, OneOfFunctions):
            with self.repeatedly():
                results = (self._apply(node, f, arguments, keywords) for f in callee.functions)
                return self.any_of(Items(tuple(results)), node.span)
        if not isinstance(callee, Known) or callee.varies:
            operands = callee, arguments, *keywords.values()
            return sharing(made_from(node, *operands), *operands)
        function = callee.value

        def part(name: str) -> Term:
            return self.findings.follow(callee, Step("attribute", name))

        if rule_for(function) or isinstance(function, type) or _is_ours_or_numpys(function):
            return self._library(node, function, arguments, keywords)
        if isinstance(function, FusedFunction):
            return self._apply(node, part("__wrapped__"), arguments, keywords)
        if isinstance(function, MethodType):
            arguments = self._tuple([Items((part("__self__"),)), arguments])
            return self._apply(node, part("__func__"), arguments, keywords)
        if isinstance(function, FunctionType) and not is_library(function):
            return self._helper(
                node,
                texts.function_syntax(function),
                Scope(callee),
                arguments,
                keywords,
                lambda name: self.findings.follow(callee, Step("default", name)),
            )
        if isinstance(inspect.getattr_static(type(function), "__call__", None), FunctionType):
            return self._apply(node, part("__call__"), arguments, keywords)
        return self._library(node, function, arguments, keywords)

    def _helper(
        self,
        call: syntax.Call,
        node: syntax.Function,
        scope: Scope,
        arguments: Items,
        keywords: dict[str, Term],
        default: Any,
    ) -> Term:
        scope.own = name_uses.assigned(node)
        if not arguments.counted:
            item = self.any_of(arguments, call.span)
            given = {p.name: arguments if p.kind == "variadic" else item for p in node.parameters}
            scope.names = {name: lent(term) for name, term in (given | keywords).items()}
            return self.enter(node, scope, call)
        try:
            bound = bind(node, arguments.items, keywords)
        except CompileError as error:
            error.span = call.span
            raise
        for name, kind in ((p.name, p.kind) for p in node.parameters):
            if kind == "variadic":
                scope.names[name] = lent(Items(bound.get(name, ())))
            else:
                scope.names[name] = lent(bound[name] if name in bound else default(name))
        return self.enter(node, scope, call)

    def _library(
        self, node: syntax.Call, function: Any, arguments: Items, keywords: dict[str, Term]
    ) -> Term:
        name = getattr(function, "__name__", "")
        name = {"amin": "min", "amax": "max"}.get(name, name)
        given, first = arguments.items, next(iter(arguments.items), None)
        operands = arguments, *keywords.values()
        result = made_from(node, *operands)
        if name == "reduce" and _is_ours_or_numpys(function) and len(node.arguments) > 1:
            return self._reduce(
                node, name, node.arguments[1], (given[1], first, *given[2:]), keywords
            )
        if name in _REDUCTIONS and _is_ours_or_numpys(function):
            operand = node.arguments[0] if node.arguments else node
            return self._reduce(node, name, operand, given, keywords)
        if getattr(language, name, None) is function and name not in _ON_NUMBERS:
            raise not_elementwise(f"call pk.{name}()", node, "write a kernel with @pk.kernel")
        if function is len and isinstance(first, Array):
            return self._measure(node, node.arguments[0], first, 0)
        if function is len and isinstance(first, Items):
            length = _length(first)
            return (
                Known(length) if type(length) is int else length and host_numbers.computed(length)
            )
        if function in (tuple, reversed, language.unroll, enumerate, zip):
            return self._sequence(node, function, [self._items(node, term) for term in given])
        if function in (range, print, isinstance, type) or "out" in keywords:
            self._refuse_arrays(node, f"pass an array to {name}() like this", result)
            return (
                host_numbers.range_items(given) if function is range and arguments.counted else None
            )
        if function in (sum, min, max, any, all) and len(given) == 1 and isinstance(first, Array):
            raise not_elementwise(f"call Python's {name}() on an array", node, f"write pk.{name}()")
        if result and _is_ours_or_numpys(function) and not _is_elementwise(function):
            raise not_elementwise(f"call {name}(), which is not elementwise", node)
        is_python = gives_python_numbers(function) and all(map(self.is_whole, arrays_in(result)))
        if result and not is_python:
            self.findings.fused.add(node.span)
        if function in _PAIRS or getattr(function, "nout", 1) == 2:
            return Items((result, made_from(node.function, result)))
        if isinstance(function, type) and hasattr(function, "_fields") and arguments.counted:
            return _struct(node, dict(zip(function._fields, given, strict=False)) | keywords)
        if name == "full_like" and isinstance(first, Array) and isinstance(result, Array):
            self.note_update(node, first, result, rebinds_scalars=False)
        gives_an_item = function in (min, max, sum, math.prod) and first == Items(())
        gives_an_item |= function in (min, max) and len(given) == 1
        if name in ("real", "imag", "asarray") or isinstance(function, type) or gives_an_item:
            result = sharing(result, *operands)
        if function is np.where or rule_like(function):
            return as_array(node, result)
        return result or (host_numbers.called(function, given) if arguments.counted else None)

    def note_update(self, node: syntax.Node, old: Array, new: Array, rebinds_scalars: bool) -> None:
        before, after = (tuple(sorted(array.sources)) for array in (old, new))
        self.findings.updates[Update(before, after, node.span, rebinds_scalars)] = None

    def _sequence(self, node: syntax.Call, function: Any, parts: list[Items]) -> Items:
        if not parts:
            return Items(())
        first = parts[0]
        if function is enumerate:
            is_known = first.counted and len(parts) == 1 and not node.keywords
            pairs = (Items((Known(k) if is_known else None, v)) for k, v in enumerate(first.items))
            return Items(tuple(pairs), first.counted, length=first.length)
        if function is not zip:
            items = first.items[:: -1 if function is reversed else 1]
            return Items(items, first.counted, length=first.length)
        lengths = tuple(map(_length, parts))
        are_ints = all(type(length) is int for length in lengths)
        if are_ints and any(part.counted for part in parts):
            count = min(lengths)
            columns = [
                p.items if p.counted else (self.any_of(p, node.span),) * count for p in parts
            ]
            return Items(tuple(map(Items, zip(*columns, strict=False))))
        shortest = min(lengths) if are_ints else Applied("min", (lengths,))
        row = Items(tuple(self.any_of(part, node.span) for part in parts))
        return Items((row,), counted=False, length=None if None in lengths else shortest)

    def _reduce(
        self,
        node: syntax.Call,
        name: str,
        operand: syntax.Expr,
        arguments: tuple[Term, ...],
        keywords: dict[str, Term],
    ) -> Term:
        array, positional = next(iter(arguments), None), _REDUCTIONS[name]
        if not (isinstance(array, Array) and array.sources) or isinstance(operand, syntax.Starred):
            raise CompileError(
                f"in a fused function, the {'second' if name == 'reduce' else 'first'} argument "
                f"of {name}() must be an array",
                node.span,
                "combine numbers with operators, or with Python's own sum, min and max",
            )
        if not self.runs_once:
            raise not_elementwise(
                "reduce in a helper, a loop, or a branch on a number",
                node,
                f"call {name}() in a statement of the fused function itself",
            )
        options = dict(zip(positional, arguments[1:], strict=False)) | keywords
        takes = {*positional, *_KEYWORDS.get(name, ())}
        if len(arguments) > len(positional) + 1 or options.keys() - (takes - {"out"}):
            hint = f"it takes {', '.join(sorted(takes - {'out'}))}; give `out=` to the whole call"
            raise not_elementwise(f"give {name}() these options", node, hint)
        chosen = tuple((key, host_numbers.option(node, key, term)) for key, term in options.items())
        reduction = Reduction(f"reduced_{name}", self.findings.sources_of(array), name, chosen)
        slot = self.findings.add(reduction)
        self.findings.replaced[node], self.findings.reduced[slot] = slot, operand
        return in_slot(slot, node)


def _length(items: Items) -> Any:
    return len(items.items) if items.counted else items.length


def _struct(node: syntax.Call, fields: dict[str, Term]) -> Term:
    """In Python it only holds its arrays, so whatever is taken from it may be any one of them."""
    made = either(node.span, *arrays_in(*fields.values()))
    return made and replace(made, parts=tuple(fields.items()))


def _is_ours_or_numpys(function: object) -> bool:
    module = getattr(function, "__module__", None) or ""
    if isinstance(function, FusedFunction | type) or module.startswith("polykern.conformance"):
        return False
    return module.partition(".")[0] in ("numpy", "polykern")


def _is_elementwise(function: Any) -> bool:
    has_rule = rule_for(function) or rule_like(function)
    return bool(has_rule) or function in (np.iinfo, np.finfo, np.issubdtype)
