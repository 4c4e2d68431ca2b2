"""Following arrays through expressions and calls."""

from __future__ import annotations

import abc
import contextlib
import inspect
import math
from collections.abc import Iterator
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from polykern.transpiler import language
from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend.builtins.rule_table import rule_for
from polykern.transpiler.frontend.core import name_uses
from polykern.transpiler.frontend.core.calls import is_library
from polykern.transpiler.frontend.core.helpers import bind
from polykern.transpiler.frontend.fusion import host_numbers
from polykern.transpiler.frontend.fusion.likes import rule_like
from polykern.transpiler.frontend.fusion.plans import (
    Applied,
    FusedFunction,
    Given,
    Measure,
    Reduction,
    Update,
)
from polykern.transpiler.frontend.fusion.terms import (
    Each,
    Either,
    Findings,
    Inner,
    Items,
    Known,
    Scope,
    Term,
    arrays_in,
    as_array,
    either,
    in_slot,
    lent,
    made_from,
    sharing,
    truth,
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
_SAME_ARRAY = ("real", "imag", "conj", "conjugate", "astype")  # may give the array, or a view of it
_PAIRS = (divmod, math.modf, math.frexp)
_ON_NUMBERS = {*OPERATIONS, "cdiv", "unroll", "target"} - {"uniform"}
_OUTSIDE = "do that outside the fused function, and pass the result in"


def not_elementwise(action: str, node: syntax.Node, hint: str = _OUTSIDE) -> CompileError:
    return CompileError(f"a fused function cannot {action}", node.span, hint)


class Reader(abc.ABC):
    def __init__(self, findings: Findings, scope: Scope, outermost: bool) -> None:
        self.findings = findings
        self.scope = scope
        self.outermost = outermost  # this is the fused function, not a helper
        self.runs_once = outermost  # and not in a branch or a loop

    @abc.abstractmethod
    def enter(self, node: syntax.Function, scope: Scope, call: syntax.Call) -> Term:
        """What a helper returns."""

    @abc.abstractmethod
    def assign(self, target: syntax.Expr, term: Term) -> None: ...

    @contextlib.contextmanager
    def repeatedly(self) -> Iterator[None]:
        before, self.runs_once = self.runs_once, False
        yield
        self.runs_once = before

    def read(self, node: syntax.Expr) -> Term:
        match node:
            case syntax.Name(name):
                return self._name(name)
            case syntax.Literal(value):
                return Known(value)
            case syntax.Unary("-", syntax.Literal(int() | float() as value)):
                return Known(-value)
            case syntax.Unary("not", operand):
                known = truth(term := self.condition(operand))
                return made_from(node, term) if known is None else Known(not known)
            case syntax.Unary(symbol, operand):
                term = self.read(operand)
                return self._operated(node, term) or host_numbers.operated(symbol, term)
            case syntax.Binary(symbol, left, right):
                return self.operation(node, symbol, self.read(left), self.read(right))
            case syntax.Tuple(items):
                return self._spread(items)
            case syntax.Attribute(owner, name):
                return self._attribute(node, self.read(owner), name)
            case syntax.Subscript():
                return self._subscript(node)
            case syntax.Logical(symbol, left, right):
                known = truth(first := self.condition(left))
                if known is None:
                    return self.findings.join(first, self.read(right), node.span)
                return self.read(right) if known == (symbol == "and") else first
            case syntax.Compare():
                return self._comparison(node)
            case syntax.Conditional(test, if_true, if_false):
                known = truth(self.condition(test))
                if known is None:
                    return self.findings.join(self.read(if_true), self.read(if_false), node.span)
                return self.read(if_true if known else if_false)
            case syntax.Call():
                return self._call(node)
            case syntax.Generator():
                return self._generated(node)
            case syntax.Function(parameters=parameters):
                defaults = {p.name: self.read(p.default) for p in parameters if p.default}
                return Inner(node, self.scope, defaults)
            case syntax.Unsupported(message, hint):
                raise CompileError(message, node.span, hint)
        return None

    def condition(self, node: syntax.Expr) -> Term:
        term = self.read(node)
        self._check_branch(node, term)
        return term

    def operation(self, node: syntax.Node, symbol: str, a: Term, b: Term) -> Term:
        if symbol == "@" and made_from(node, a, b):
            raise not_elementwise("use `@`", node, f"write pk.sum(x * y), or {_OUTSIDE}")
        if symbol == "+" and isinstance(a, Items) and isinstance(b, Items):
            return self._tuple([a, b])
        if isinstance(a, Items) or isinstance(b, Items):
            self._refuse_arrays(node, "combine a tuple and an array", a, b)
        return self._operated(node, a, b) or host_numbers.operated(symbol, a, b)

    def iterated(self, node: syntax.Expr) -> Items:
        return self._items(node, self.read(node))

    def is_whole(self, array: Each) -> bool:
        """Whether it is made only of reductions over every axis, and so is a number."""
        slots = (self.findings.slots[k] for k in array.sources)
        return all(isinstance(slot, Reduction) and _gives_a_number(slot) for slot in slots)

    def _operated(self, node: syntax.Node, *operands: Term) -> Term:
        """The result of an operation, which follows NumPy's rules if an array takes part."""
        if result := made_from(node, *operands):
            self.findings.fused.add(node.span)
        return result

    def _check_branch(self, node: syntax.Node, term: Term) -> None:
        if isinstance(term, Each) and not self.is_whole(term):
            hint = "choose with np.where(condition, a, b), and combine conditions with &, | and ~"
            raise not_elementwise("branch on an array", node, hint)

    def _refuse_arrays(self, node: syntax.Node, action: str, *terms: Term) -> None:
        if not all(map(self.is_whole, arrays_in(*terms))):
            raise not_elementwise(action, node)

    def _name(self, name: str) -> Term:
        if scope := self.scope.home_of(name):
            return scope.names.get(name) if scope is self.scope else lent(scope.names.get(name))
        home = self.scope.home
        kind: Any = "cell" if name in home.value.__code__.co_freevars else "global"
        return self.findings.follow(home, Step(kind, name))

    def _items(self, node: syntax.Node, term: Term) -> Items:
        if isinstance(term, Each):
            raise not_elementwise("loop over an array", node, "reduce it with pk.sum or its like")
        if isinstance(term, Items):
            return term
        is_tuple = isinstance(term, Known) and isinstance(term.value, tuple)
        length = len(term.value) if is_tuple and isinstance(term, Known) else None
        return Items((None,), counted=False, length=length)

    def _spread(self, nodes: tuple[syntax.Expr, ...]) -> Items:
        parts = [
            self.iterated(n.value) if isinstance(n, syntax.Starred) else Items((self.read(n),))
            for n in nodes
        ]
        return self._tuple(parts)

    def _tuple(self, parts: list[Items]) -> Items:
        whole = Items(tuple(item for part in parts for item in part.items))
        return replace(whole, counted=all(part.counted for part in parts))

    def any_of(self, items: Items, span: Span) -> Term:
        term = items.items[0] if items.items else None
        for item in items.items[1:]:
            term = self.findings.join(term, item, span)
        return term

    def _generated(self, node: syntax.Generator) -> Items:
        iterated, outer, items = self.iterated(node.iterable), self.scope, []
        self.scope, is_filtered = Scope(outer.home, outer), False
        with self.repeatedly():
            for item in iterated.items:
                self.assign(node.target, item)
                tests = [truth(self.condition(test)) for test in node.conditions]
                if False not in tests:
                    items.append(self.read(node.item))
                    is_filtered |= None in tests
        self.scope = outer
        made = Items(tuple(items))
        if is_filtered:
            return Items((self.any_of(made, node.span),), counted=False)
        if any(arrays_in(made)) and self.findings.has_rounds(iterated.length) is False:
            return Items(())
        return replace(made, counted=iterated.counted, length=iterated.length)

    def _comparison(self, node: syntax.Compare) -> Term:
        terms = list(map(self.read, node.operands))
        if len(terms) > 2 or node.operators[0].endswith("in"):
            self._check_branch(node, made_from(node, *terms))
        elif None not in terms and (same := _are_same(node.operators[0], *terms)) is not None:
            return Known(same)
        elif node.operators[0].startswith("is"):
            return None
        elif any(isinstance(term, Items) for term in terms):
            self._refuse_arrays(node, "compare a tuple and an array", *terms)
        is_single = len(terms) == 2
        return made_from(node, *terms) or (
            host_numbers.operated(node.operators[0], *terms) if is_single else None
        )

    def _attribute(self, node: syntax.Attribute, owner: Term, name: str) -> Term:
        if isinstance(owner, Known):
            return self.findings.follow(owner, Step("attribute", name))
        if isinstance(owner, Items) and name in owner.fields:
            return owner.items[owner.fields.index(name)]
        if isinstance(owner, Items):
            self._refuse_arrays(node, f"use `.{name}` of a tuple of arrays", owner)
        if not isinstance(owner, Each) or name in ("dtype", "itemsize"):
            return None
        if name in ("size", "ndim"):
            return self._measure(node, node.value, owner, name)
        if hasattr(np.ndarray, name) and name not in _SAME_ARRAY:
            raise not_elementwise(f"use an array's `.{name}` like this", node)
        return dict(owner.parts).get(name, _part_of(owner))

    def _subscript(self, node: syntax.Subscript) -> Term:
        if isinstance(node.value, syntax.Attribute) and node.value.name == "shape":
            array, axis = self.read(node.value.value), self.read(node.index)
            if isinstance(array, Each) and (literal := _literal(axis, int)) is not None:
                return self._measure(node, node.value.value, array, literal)
        owner = self.read(node.value)
        if isinstance(node.index, syntax.Slice) and not isinstance(owner, Each):
            return self._sliced(owner, node.index) if isinstance(owner, Items) else None
        index = None if isinstance(node.index, syntax.Slice) else self.read(node.index)
        if isinstance(owner, Each) and _literal(index, str):
            return dict(owner.parts).get(_literal(index, str), _part_of(owner))
        if isinstance(owner, Each) or isinstance(index, Each):
            raise not_elementwise("index an array, or with one", node)
        if not isinstance(owner, Items):
            return None
        position, count = _literal(index, int), len(owner.items)
        if owner.counted and position is not None and -count <= position < count:
            item: Term = owner.items[position]
            return item
        return self.any_of(owner, node.span)

    def _sliced(self, owner: Items, node: syntax.Slice) -> Items:
        written = node.start, node.stop, node.step
        bounds: list[Any] = [end and _literal(self.read(end), int) for end in written]
        if owner.counted and bounds.count(None) == written.count(None) and bounds[2] != 0:
            return Items(owner.items[slice(*bounds)])
        return Items((self.any_of(owner, node.span),), counted=False)

    def _measure(self, node: syntax.Expr, owner: syntax.Expr, array: Each, what: Any) -> Term:
        if not self.outermost:
            hint = "ask in the fused function itself, and pass the answer in"
            raise not_elementwise("ask for an array's size in a helper", node, hint)
        name = owner.name if isinstance(owner, syntax.Name) else "array"
        name += f"_{what}" if isinstance(what, str) else f"_shape{what}".replace("-", "_")
        measure = Measure(name, self.findings.sources_of(array), what, node.span)
        if node not in self.findings.replaced:
            slot = self.findings.add(measure)
            self.findings.replaced[node], self.findings.measured[slot] = slot, owner
        elif self.findings.slots[self.findings.replaced[node]][1:] != measure[1:]:
            raise not_elementwise("ask for the size of an array that a loop changes", node)
        is_given = all(isinstance(self.findings.slots[k], Given) for k in array.sources)
        return host_numbers.computed(measure) if is_given else None

    def _call(self, node: syntax.Call) -> Term:
        written = node.function
        if isinstance(written, syntax.Attribute):
            owner = self.read(written.value)
            if isinstance(owner, Each):
                return self._method(node, written, owner)
            callee = self._attribute(written, owner, written.name)
        else:
            callee = self.read(written)
        arguments = self._spread(node.arguments)
        keywords = {name: self.read(value) for name, value in node.keywords}
        return self._apply(node, callee, arguments, keywords)

    def _method(self, node: syntax.Call, method: syntax.Attribute, owner: Each) -> Term:
        arguments = self._spread(node.arguments).items
        keywords = {name: self.read(value) for name, value in node.keywords}
        name = method.name
        if name in _REDUCTIONS and name != "reduce":
            return self._reduce(node, name, method.value, (owner, *arguments), keywords)
        if hasattr(np.ndarray, name) and name not in (*_SAME_ARRAY, "clip", "round", "copy"):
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
        if isinstance(callee, Inner):
            scope = Scope(callee.scope.home, callee.scope)
            return self._helper(node, callee.node, scope, arguments, keywords, callee.defaults.get)
        if isinstance(callee, Either):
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
        if function is len and isinstance(first, Each):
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
        if function in (sum, min, max, any, all) and len(given) == 1 and isinstance(first, Each):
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
        if name == "full_like" and isinstance(first, Each) and isinstance(result, Each):
            self.note_update(node, first, result, rebinds_scalars=False)
        gives_an_item = function in (min, max, sum, math.prod) and first == Items(())
        gives_an_item |= function in (min, max) and len(given) == 1
        if name in ("real", "imag", "asarray") or isinstance(function, type) or gives_an_item:
            result = sharing(result, *operands)
        if function is np.where or rule_like(function):
            return as_array(node, result)
        return result or (host_numbers.called(function, given) if arguments.counted else None)

    def note_update(self, node: syntax.Node, old: Each, new: Each, rebinds_scalars: bool) -> None:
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
        if not (isinstance(array, Each) and array.sources) or isinstance(operand, syntax.Starred):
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


def _part_of(array: Each) -> Each:
    """A part of a complex number, or a field."""
    return replace(array, slot=None, parts=())


def _struct(node: syntax.Call, fields: dict[str, Term]) -> Term:
    """In Python it only holds its arrays, so whatever is taken from it may be any one of them."""
    made = either(node.span, *arrays_in(*fields.values()))
    return made and replace(made, parts=tuple(fields.items()))


def _gives_a_number(reduction: Reduction) -> bool:
    options = dict(reduction.options)
    return options.get("axis") is None and not options.get("keepdims")


def _literal(term: Term, kind: type) -> Any:
    is_fixed = isinstance(term, Known) and not term.varies and type(term.value) is kind
    return term.value if is_fixed and isinstance(term, Known) else None


def _are_same(symbol: str, a: Term, b: Term) -> bool | None:
    """The comparisons with None and of strings, which the compiler also decides."""
    nones = [isinstance(term, Known) and term.value is None for term in (a, b)]
    if symbol in ("is", "is not") and any(nones):
        return all(nones) == (symbol == "is")
    texts = _literal(a, str), _literal(b, str)
    if symbol in ("==", "!=") and None not in texts:
        return bool(texts[0] == texts[1]) == (symbol == "==")
    return None


def _is_ours_or_numpys(function: object) -> bool:
    module = getattr(function, "__module__", None) or ""
    if isinstance(function, FusedFunction | type) or module.startswith("polykern.conformance"):
        return False
    return module.partition(".")[0] in ("numpy", "polykern")


def _is_elementwise(function: Any) -> bool:
    has_rule = rule_for(function) or rule_like(function)
    return bool(has_rule) or function in (np.iinfo, np.finfo, np.issubdtype)
