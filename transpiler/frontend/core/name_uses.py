"""Which names a piece of syntax reads and assigns, and what a method is called."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

from polykern.transpiler.source import syntax

_assigned: WeakKeyDictionary[syntax.Node, dict[str, None]] = WeakKeyDictionary()
_named: WeakKeyDictionary[syntax.Node, dict[str, None]] = WeakKeyDictionary()


def _nodes_in(value: object) -> Iterator[syntax.Node]:
    if isinstance(value, syntax.Node):
        yield value
    elif type(value) is tuple:
        for item in value:
            yield from _nodes_in(item)


def children(node: syntax.Node) -> Iterator[syntax.Node]:
    for field in dataclasses.fields(node):
        yield from _nodes_in(getattr(node, field.name))


def _body(node: syntax.Node) -> Sequence[syntax.Statement]:
    match node:
        case syntax.If(then=first) | syntax.For(body=first) | syntax.While(body=first):
            return first + node.otherwise
        case syntax.Function(body=body) | syntax.Case(body=body):
            return body
        case syntax.Match(cases=cases):
            return cases
    return ()


def of_method(name: str, qualified_name: str) -> str:
    """`Vec3.__add__` is `Vec3_add`, since C keeps names with two underscores for itself."""
    *scopes, own = qualified_name.split(".")
    special = name == own and name.startswith("__") and name.endswith("__")
    return "_".join([*scopes[-1:], name.strip("_")]) if special else name


def target_names(target: syntax.Expr) -> list[str]:
    match target:
        case syntax.Name(name):
            return [name]
        case syntax.Starred(value):
            return target_names(value)
        case syntax.Tuple(items):
            return [name for item in items for name in target_names(item)]
    return []


def named(node: syntax.Node) -> dict[str, None]:
    """The names that `:=` or a pattern assigns in an expression, or in a statement's own."""
    if isinstance(node, syntax.Name | syntax.Literal):
        return {}
    if node not in _named:
        names = {node.target.name: None} if isinstance(node, syntax.Named) else {}
        for child in children(node):
            if not isinstance(child, syntax.Statement):
                names |= named(child)
        _named[node] = names
    return _named[node]


def _own_targets(node: syntax.Node) -> list[str]:
    match node:
        case syntax.Assign(targets):
            return [name for target in targets for name in target_names(target)]
        case syntax.AnnotatedAssign(target) | syntax.AugmentedAssign(target) | syntax.For(target):
            return target_names(target)
        case syntax.Function(parameters=parameters):
            return [parameter.name for parameter in parameters]
    return []


def assigned(node: syntax.Node) -> dict[str, None]:
    """The names that a statement assigns, or a function's locals, in source order."""
    if node not in _assigned:
        names = dict.fromkeys(_own_targets(node))
        names |= {} if isinstance(node, syntax.Function) else named(node)
        for statement in _body(node):
            names |= assigned(statement)
        _assigned[node] = names
    return _assigned[node]


def root(node: syntax.Expr) -> str | None:
    """The name in `name[i][j]`."""
    while isinstance(node, syntax.Subscript):
        node = node.value
    return node.name if isinstance(node, syntax.Name) else None


def _leaves(target: syntax.Expr) -> list[syntax.Expr]:
    if isinstance(target, syntax.Tuple):
        return [leaf for item in target.items for leaf in _leaves(item)]
    return _leaves(target.value) if isinstance(target, syntax.Starred) else [target]


def changed(node: syntax.Node) -> dict[str, bool]:
    """The names whose lists a statement may change, and whether in more than an item."""
    items: list[syntax.Expr] = []
    names: dict[str | None, bool] = {}
    match node:
        case syntax.Assign(targets):
            items = [leaf for target in targets for leaf in _leaves(target)]
        case syntax.AugmentedAssign(target, value=value):
            is_whole = isinstance(target, syntax.Name) or isinstance(value, syntax.List)
            names[root(target)] = is_whole
        case syntax.AnnotatedAssign(target) | syntax.For(target):
            items = _leaves(target)
        case syntax.Evaluate(syntax.Call(syntax.Attribute(owner, method))):
            names[root(owner)] = method not in ("sort", "reverse")
    names |= {root(item): False for item in items if isinstance(item, syntax.Subscript)}
    for statement in _body(node):
        names |= {n: more or names.get(n, False) for n, more in changed(statement).items()}
    return {name: more for name, more in names.items() if name}


def free(node: syntax.Node) -> dict[str, None]:
    """The names that a node takes from the scope around it, in source order."""
    if isinstance(node, syntax.Name):
        return {node.name: None}
    names: dict[str, None] = {}
    for child in children(node):
        names |= free(child)
    if isinstance(node, syntax.Function):
        return {name: None for name in names if name not in assigned(node)}
    if isinstance(node, syntax.Generator):
        own = [name for clause in node.clauses for name in target_names(clause.target)]
        return {name: None for name in names if name not in own} | free(node.clauses[0].iterable)
    return names


def functions_in(node: syntax.Node) -> Iterator[syntax.Function]:
    if isinstance(node, syntax.Function):
        yield node
    for child in children(node):
        yield from functions_in(child)


def initialised(node: syntax.Node) -> set[str]:
    """The names that some assignment gives a value not computed from their own."""
    names = set(named(node))
    match node:
        case syntax.AugmentedAssign() | syntax.AnnotatedAssign(value=None):
            return names
        case syntax.Assign(value=syntax.Binary() | syntax.Call() as value):
            return names | set(_own_targets(node)) - free(value).keys()
    return names.union(_own_targets(node), *map(initialised, _body(node)))
