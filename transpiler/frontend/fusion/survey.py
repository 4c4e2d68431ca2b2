"""Following arrays through a function's statements, and through the helpers that it calls."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, NamedTuple

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend.core import name_uses
from polykern.transpiler.frontend.core.jumps import raised
from polykern.transpiler.frontend.fusion.calls import CallReader
from polykern.transpiler.frontend.fusion.expressions import not_elementwise
from polykern.transpiler.frontend.fusion.host_numbers import formula_of
from polykern.transpiler.frontend.fusion.plans import Plan, Reduction, Result
from polykern.transpiler.frontend.fusion.terms import (
    Array,
    Findings,
    Items,
    Known,
    Scope,
    Term,
    arrays_in,
    enclosed,
    made_from,
    sharing,
    truth,
)
from polykern.transpiler.source import syntax, texts
from polykern.transpiler.specialisation import Reference

Names = dict[str, Term]


class Survey(NamedTuple):
    plan: Plan
    findings: Findings


def survey(
    function: FunctionType, arguments: Mapping[str, Any], empty_loops: tuple[Any, ...]
) -> Survey:
    """`arguments` has a value for each parameter.

    A loop whose bounds the host can compute is taken to have rounds, unless it is one of these.
    """
    node = texts.function_syntax(function)
    findings = Findings([*name_uses.assigned(node), *name_uses.free(node)], empty_loops)
    returned = Body(findings, outer_scope(function, arguments, findings), calls=()).run(node)
    several = isinstance(returned, Items)
    items = returned.items if isinstance(returned, Items) else (returned,)
    if not items or any(_is_no_result(item) for item in items) or _is_uncounted(returned):
        raise CompileError(
            f"{function.__name__}() must return an array, a number, or a flat tuple of those",
            node.span,
            "end it with `return result`, or `return first, second`",
        )
    results = tuple(_result(findings, item) for item in items)
    checks = tuple(findings.choices), tuple(findings.updates), tuple(findings.loops)
    return Survey(Plan(tuple(findings.slots), results, several, *checks), findings)


def outer_scope(function: FunctionType, arguments: Mapping[str, Any], findings: Findings) -> Scope:
    given = {name: findings.argument(v, Reference(name), name) for name, v in arguments.items()}
    own = name_uses.assigned(texts.function_syntax(function))
    return Scope(Known(function, Reference(None)), None, given, own)


def _is_no_result(term: Term) -> bool:
    return isinstance(term, Items) or (isinstance(term, Known) and term.value is None)


def _is_uncounted(term: Term) -> bool:
    return isinstance(term, Items) and not term.counted


def _result(findings: Findings, term: Term) -> Result:
    if not isinstance(term, Array):
        return Result((), None)
    is_reduction = term.slot is not None and isinstance(findings.slots[term.slot], Reduction)
    sources = tuple(sorted(term.sources)) if term.parts else findings.sources_of(term)
    return Result(sources, term.slot if is_reduction else None)


@dataclass
class Loop:
    items: Items
    breaks: list[Names] = field(default_factory=list)
    continues: list[Names] = field(default_factory=list)


class Body(CallReader):
    def __init__(self, findings: Findings, scope: Scope, calls: tuple[syntax.Node, ...]) -> None:
        super().__init__(findings, scope, outermost=not calls)
        self._calls = calls
        self._returns: list[tuple[Term, Span]] = []
        self._loops: list[Loop] = []

    def run(self, node: syntax.Function) -> Term:
        self.findings.fused.add(node.span)
        if self._block(node.body):
            self._returns.append((Known(None), node.span))
        result = self._returns[0][0] if self._returns else None
        for term, span in self._returns[1:]:
            result = self.findings.join(result, term, span)
        return result

    def enter(self, node: syntax.Function, scope: Scope, call: syntax.Call) -> Term:
        if node in self._calls or len(self._calls) >= limits.CALL_DEPTH:
            return sharing(made_from(call, *scope.names.values()), *scope.names.values())
        try:
            return self.body_of_helper(scope, (*self._calls, node)).run(node)
        except CompileError as error:
            error.related.append((f"in `{node.name}`, called here:", call.span))
            raise

    def body_of_helper(self, scope: Scope, calls: tuple[syntax.Node, ...]) -> Body:
        return Body(self.findings, scope, calls)

    def assign(self, target: syntax.Expr, term: Term) -> None:
        match target:
            case syntax.Name(name):
                self.scope.names[name] = term
            case syntax.Tuple(targets):
                for part, item in zip(targets, self._unpacked(target, term), strict=True):
                    self.assign(part.value if isinstance(part, syntax.Starred) else part, item)
            case syntax.Subscript(owner) | syntax.Attribute(owner):
                if isinstance(self.read(owner), Array):
                    hint = (
                        "make a new array with np.where(mask, new, old), and store it with `out=`"
                    )
                    raise not_elementwise("assign to a part of an array", target, hint)

    def _unpacked(self, target: syntax.Tuple, term: Term) -> list[Term]:
        count = len(target.items)
        if isinstance(term, Array):
            raise not_elementwise("unpack an array", target, "pass its parts as arguments")
        if not (isinstance(term, Items) and term.counted):
            return [self.any_of(term, target.span) if isinstance(term, Items) else None] * count
        items = list(term.items)
        for k, part in enumerate(target.items):
            if isinstance(part, syntax.Starred):
                stop = k + len(items) - count + 1
                items[k:stop] = [Items(tuple(items[k:stop]))]
        return items if len(items) == count else [made_from(target, term)] * count

    def _block(self, block: syntax.Block) -> bool:
        """Whether its end may be reached."""
        return all(map(self._statement, block))

    def _statement(self, node: syntax.Stmt) -> bool:
        match node:
            case syntax.Match():
                raise not_elementwise("use `match`", node, "write `if` and `elif`")
            case syntax.While(otherwise=[_, *_]) | syntax.For(otherwise=[_, *_]):
                raise not_elementwise("give a loop an `else`", node, "test a flag after the loop")
            case syntax.Evaluate(value):
                self.read(value)
            case syntax.Assign(targets, value):
                term = self.read(value)
                for target in targets:
                    self.assign(target, term)
            case syntax.AnnotatedAssign(target, _, value) if value:
                self.assign(target, self.read(value))
            case syntax.AugmentedAssign():
                self._update(node)
            case syntax.Assert(condition):
                self.condition(condition)
            case syntax.Raise(message=message):
                raise raised(node, message)
            case syntax.If():
                return self._if(node)
            case syntax.While() | syntax.For():
                self._loop(node)
            case syntax.Break() | syntax.Continue():
                loop = self._loops[-1]
                jumps = loop.breaks if isinstance(node, syntax.Break) else loop.continues
                jumps.append(dict(self.scope.names))
                return False
            case syntax.Return(value):
                self._returns.append((self.read(value) if value else Known(None), node.span))
                return False
        return True

    def _update(self, node: syntax.AugmentedAssign) -> None:
        """In NumPy it changes the array itself, which is the same only if nothing else sees it."""
        if not isinstance(node.target, syntax.Name):
            return self.assign(node.target, None)
        name, old = node.target.name, self.read(node.target)
        new = self.operation(node, node.operator, old, self.read(node.value))
        if not isinstance(old, Array) or (self.is_whole(old) and not old.stays_array):
            if not (isinstance(old, Known) and type(old.value) in (bool, int, float, complex)):
                self.findings.rebindings.add(node.span)
            return self.assign(node.target, new)
        held = [term for other, term in self.scope.names.items() if other != name]
        held += [loop.items for loop in self._loops]
        others = [*arrays_in(*held), *enclosed(held, but=self.scope)]
        if None in old.makers or any(old.makers & other.makers for other in others):
            raise not_elementwise(
                f"change `{name}` in place, as its caller or another name has the same array",
                node,
                f"write `{name} = {name} {node.operator} ...`; `out=` stores a result",
            )
        new = new if isinstance(new, Array) else old
        self.note_update(node, old, new, rebinds_scalars=not old.stays_array)
        changed = replace(new, makers=old.makers, stays_array=old.stays_array)
        return self.assign(node.target, changed)

    def _if(self, node: syntax.If) -> bool:
        decided = truth(self.condition(node.condition))
        if decided is not None:
            if self.runs_once:
                self.findings.decided[node] = decided
            return self._block(node.then if decided else node.otherwise)
        before, paths = self.scope.names, []
        for branch in (node.then, node.otherwise):
            self.scope.names = dict(before)
            with self.repeatedly():
                paths += [self.scope.names] if self._block(branch) else []
        self.scope.names = self._met(paths, node.span)
        return bool(paths)

    def _loop(self, node: syntax.While | syntax.For) -> None:
        is_own, before, returns = self.runs_once, self.scope.names, len(self._returns)
        checks = dict(self.findings.choices), dict(self.findings.updates)
        with self.repeatedly():
            if isinstance(node, syntax.For):
                items = self.iterated(node.iterable)
                entry = len(items.items) if items.counted else items.length
            else:
                items = Items((None,), counted=False)
                entry = formula_of(self.condition(node.condition))
            has_rounds = self.findings.has_rounds(entry)
            self.scope.names = dict(before)
            self._loops.append(Loop(items))
            if items.counted:
                for item in items.items:
                    self.scope.names = self._met(self._round(node, item), node.span)
            else:
                self._rounds_until_settled(node, items, may_skip=not has_rounds)
            self.scope.names = self._met([self.scope.names, *self._loops.pop().breaks], node.span)
        if has_rounds is False:  # its body is still compiled, so it had to be surveyed
            self.scope.names |= before
            del self._returns[returns:]
            self.findings.choices, self.findings.updates = checks
        if is_own and has_rounds is not None:
            is_constant = isinstance(node, syntax.For) and isinstance(entry, int)
            rounds: Any = "none" if not has_rounds else "constant" if is_constant else "some"
            self.findings.rounds[node.span] = rounds

    def _rounds_until_settled(
        self, node: syntax.While | syntax.For, items: Items, may_skip: bool
    ) -> None:
        item = self.any_of(items, node.span)
        for number in range(limits.TYPING_PASSES):
            before = dict(self.scope.names)
            paths = self._round(node, item if number else items.first or item)
            can_end_before = number or may_skip or not paths
            self.scope.names = self._met([before, *paths] if can_end_before else paths, node.span)
            if number and self.scope.names == before:
                break

    def _round(self, node: syntax.While | syntax.For, item: Term) -> list[Names]:
        """The names on each path that goes on to another round."""
        loop = self._loops[-1]
        loop.continues = []
        if isinstance(node, syntax.For):
            self.assign(node.target, item)
        else:
            self.condition(node.condition)
        return ([self.scope.names] if self._block(node.body) else []) + loop.continues

    def _met(self, paths: list[Names], span: Span) -> Names:
        met: Names = {}
        for path in paths:
            for name, term in path.items():
                met[name] = self.findings.join(met[name], term, span) if name in met else term
        return met
