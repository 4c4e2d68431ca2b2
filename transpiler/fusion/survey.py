"""Following arrays through a function's statements, and through the helpers that it calls."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple

from polykern.transpiler import limits, source, syntax
from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend import names
from polykern.transpiler.fusion.expressions import Reader, not_elementwise
from polykern.transpiler.fusion.plans import Plan, Reduction, Result
from polykern.transpiler.fusion.terms import (
    Each,
    Findings,
    Items,
    Known,
    Scope,
    Term,
    arrays_in,
    made_from,
    truth,
)
from polykern.transpiler.specialisation import Reference

Names = dict[str, Term]


class Survey(NamedTuple):
    plan: Plan
    findings: Findings


def survey(function: FunctionType, arguments: Mapping[str, Any]) -> Survey:
    """`arguments` has a value for each parameter."""
    node = source.function_syntax(function)
    findings = Findings([*names.assigned(node), *names.free(node)])
    given = {name: findings.argument(v, Reference(name), name) for name, v in arguments.items()}
    scope = Scope(Known(function, Reference(None)), None, given, names.assigned(node))
    returned = _Body(findings, scope, calls=()).run(node)
    several = isinstance(returned, Items)
    items = returned.items if isinstance(returned, Items) else (returned,)
    if not items or any(_is_no_result(item) for item in items) or _is_uncounted(returned):
        raise CompileError(
            f"{function.__name__}() must return an array, a number, or a flat tuple of those",
            node.span,
            "end it with `return result`, or `return first, second`",
        )
    results = tuple(_result(findings, item) for item in items)
    return Survey(Plan(tuple(findings.slots), results, several, tuple(findings.choices)), findings)


def _is_no_result(term: Term) -> bool:
    return isinstance(term, Items) or (isinstance(term, Known) and term.value is None)


def _is_uncounted(term: Term) -> bool:
    return isinstance(term, Items) and not term.counted


def _result(findings: Findings, term: Term) -> Result:
    if not isinstance(term, Each):
        return Result((), None)
    is_reduction = term.slot is not None and isinstance(findings.slots[term.slot], Reduction)
    return Result(tuple(sorted(term.sources)), term.slot if is_reduction else None)


@dataclass
class _Loop:
    breaks: list[Names] = field(default_factory=list)
    continues: list[Names] = field(default_factory=list)


class _Body(Reader):
    def __init__(self, findings: Findings, scope: Scope, calls: tuple[syntax.Node, ...]) -> None:
        super().__init__(findings, scope, outermost=not calls)
        self._calls = calls
        self._returns: list[tuple[Term, Span]] = []
        self._loops: list[_Loop] = []

    def run(self, node: syntax.Function) -> Term:
        if self._block(node.body):
            self._returns.append((Known(None), node.span))
        result = self._returns[0][0] if self._returns else None
        for term, span in self._returns[1:]:
            result = self.findings.join(result, term, span)
        return result

    def enter(self, node: syntax.Function, scope: Scope, call: syntax.Call) -> Term:
        if node in self._calls or len(self._calls) >= limits.CALL_DEPTH:
            return made_from(call, *scope.names.values())
        try:
            return _Body(self.findings, scope, (*self._calls, node)).run(node)
        except CompileError as error:
            error.related.append((f"in `{node.name}`, called here:", call.span))
            raise

    def assign(self, target: syntax.Expr, term: Term) -> None:
        match target:
            case syntax.Name(name):
                self.scope.names[name] = term
            case syntax.Tuple(targets):
                for part, item in zip(targets, self._unpacked(target, term), strict=True):
                    self.assign(part.value if isinstance(part, syntax.Starred) else part, item)
            case syntax.Subscript(owner) | syntax.Attribute(owner):
                if isinstance(self.read(owner), Each):
                    hint = (
                        "make a new array with np.where(mask, new, old), and store it with `out=`"
                    )
                    raise not_elementwise("assign to a part of an array", target, hint)

    def _unpacked(self, target: syntax.Tuple, term: Term) -> list[Term]:
        count = len(target.items)
        if isinstance(term, Each):
            raise not_elementwise("unpack an array", target, "pass its parts as arguments")
        if not (isinstance(term, Items) and term.counted):
            return [term.items[0] if isinstance(term, Items) else None] * count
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
            case syntax.If():
                return self._if(node)
            case syntax.While() | syntax.For():
                with self.repeatedly():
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
        if isinstance(old, Each) and isinstance(new, Each) and not self.is_whole(old):
            others = arrays_in(*(term for n, term in self.scope.names.items() if n != name))
            if None in old.makers or any(old.makers & other.makers for other in others):
                raise not_elementwise(
                    f"change `{name}` in place, as its caller or another name has the same array",
                    node,
                    f"write `{name} = {name} {node.operator} ...`; `out=` stores a result",
                )
            self.findings.updates.add(node.span)
            new = Each(new.sources, old.makers)
        else:
            self.findings.rebindings.add(node.span)
        return self.assign(node.target, new)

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
        loop = _Loop()
        self._loops.append(loop)
        items = (
            self.iterated(node.iterable) if isinstance(node, syntax.For) else Items((None,), False)
        )
        for item in items.items * (1 if items.counted else limits.TYPING_PASSES):
            before, loop.continues = dict(self.scope.names), []
            if isinstance(node, syntax.For):
                self.assign(node.target, item)
            else:
                self.condition(node.condition)
            paths = [self.scope.names] if self._block(node.body) else []
            paths = ([] if items.counted else [before]) + paths + loop.continues
            self.scope.names = self._met(paths, None)
            if not items.counted and self.scope.names == before:
                break
        self.scope.names = self._met([self.scope.names, *self._loops.pop().breaks], None)

    def _met(self, paths: list[Names], span: Span | None) -> Names:
        met: Names = {}
        for path in paths:
            for name, term in path.items():
                met[name] = self.findings.join(met[name], term, span) if name in met else term
        return met
