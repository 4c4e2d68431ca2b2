"""Which names a piece of syntax reads and assigns, and what a method is called."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from polykern.transpiler.source import syntax

_assigned: WeakKeyDictionary[syntax.Node, dict[str, None]] = WeakKeyDictionary()


def _nodes_in(value: object) -> Iterator[syntax.Node]:
    if isinstance(value, syntax.Node):
        yield value
    elif type(value) is tuple:
        for item in value:
            yield from _nodes_in(item)


def children(node: syntax.Node) -> Iterator[syntax.Node]:
    for field in dataclasses.fields(node):
        yield from _nodes_in(getattr(node, field.name))


def _body(node: syntax.Node) -> syntax.Block:
    match node:
        case syntax.If(then=then, otherwise=otherwise):
            return then + otherwise
        case syntax.For(body=body) | syntax.While(body=body) | syntax.Function(body=body):
            return body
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
        for statement in _body(node):
            names |= assigned(statement)
        _assigned[node] = names
    return _assigned[node]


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
        own = target_names(node.target)
        return {name: None for name in names if name not in own} | free(node.iterable)
    return names


def functions_in(node: syntax.Node) -> Iterator[syntax.Function]:
    if isinstance(node, syntax.Function):
        yield node
    for child in children(node):
        yield from functions_in(child)


def initialised(node: syntax.Node) -> set[str]:
    """The names that some assignment gives a value not computed from their own."""
    match node:
        case syntax.AugmentedAssign() | syntax.AnnotatedAssign(value=None):
            return set()
        case syntax.Assign(value=syntax.Binary() | syntax.Call() as value):
            return set(_own_targets(node)) - free(value).keys()
    return set(_own_targets(node)).union(*map(initialised, _body(node)))
