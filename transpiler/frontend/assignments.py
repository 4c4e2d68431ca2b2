"""The assignment statements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from polykern.transpiler import ir, language, syntax
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend import arrays, conversions, kinds, members, names, numbers, scope
from polykern.transpiler.frontend.expressions import evaluate, subscript_parts, unpack
from polykern.transpiler.frontend.frame import Frame, reads_memory, reads_names
from polykern.transpiler.frontend.values import (
    MismatchError,
    Number,
    Static,
    Value,
    View,
    describe,
    leaves,
)
from polykern.transpiler.traversal import expressions


def assignment(frame: Frame, node: syntax.Assign) -> None:
    _suggest_names(frame, node.targets[0], node.value)
    value = evaluate(frame, node.value)
    if len(node.targets) > 1 and isinstance(value, Number):
        value = frame.reusable(value, "value")
    assign_all(frame, node.targets, value)


def _suggest_names(frame: Frame, target: syntax.Expr, value: syntax.Expr | None) -> None:
    """Names for the arrays and tables that evaluating the value may make."""
    match target, value:
        case syntax.Tuple(targets), syntax.Tuple(values):
            for pair in zip(targets, values, strict=False):
                _suggest_names(frame, *pair)
        case syntax.Name(name), syntax.Call():
            # A name that is rebound is a pointer, beside the array that it first points to.
            alone = frame.variables.definition(frame.place(target), name).web.single
            frame.array_names[value] = name if alone else f"{name}_storage"
    frame.target_name = next(iter(names.target_names(target)), None)


def _flat(frame: Frame, target: syntax.Expr, value: Value) -> Iterator[tuple[syntax.Expr, Value]]:
    if isinstance(target, syntax.Tuple):
        for part, item in unpack(frame, target, value):
            yield from _flat(frame, part, item)
    else:
        yield target, value


def assign_all(
    frame: Frame, targets: Sequence[syntax.Expr], value: Value, counter: ir.Var | None = None
) -> None:
    """Assigns from left to right, keeping each value from the assignments before it.

    A name that gets a loop's `counter` may be that very variable.
    """
    pairs = [pair for target in targets for pair in _flat(frame, target, value)]
    rebound: set[str | None] = set()
    stored = False

    def fragile(expr: ir.Expr) -> bool:
        return reads_names(expr, rebound) or (stored and reads_memory(expr))

    for k, (target, item) in enumerate(pairs):
        name = target.name if isinstance(target, syntax.Name) else None
        if k:
            kept = frame.snapshot(item, f"next_{name}" if name else "next", fragile)
            pairs[k] = target, kinds.portable(kept)
        if name:
            rebound.add(name)
        stored |= not name

    for target, item in pairs:
        if isinstance(target, syntax.Name):
            varies = counter and isinstance(item, Number) and item.value is None
            own = [counter] if counter and varies and next(leaves(item)).expr is counter else None
            scope.assign(frame, frame.place(target), target.name, item, own)
        else:
            effects = frame.effects
            with frame.nested() as locating:
                element = _element(frame, target)
            if frame.effects != effects:
                item = frame.snapshot(item, "value", reads_memory)
            frame.block += locating
            _store(frame, element, item)


def _element(frame: Frame, target: syntax.Expr) -> ir.Element:
    try:
        if not isinstance(target, syntax.Subscript):
            if isinstance(target, syntax.Unsupported):
                evaluate(frame, target)
            raise CompileError(
                "a kernel assigns only to variables and array elements",
                hint="keep the result in an array that the kernel is passed",
            )
        owner, indices = subscript_parts(frame, target)
        if not isinstance(owner, View):
            raise MismatchError(
                f"an item of {describe(owner)} cannot be assigned",
                hint="use an array, such as pk.private(n, dtype), for items that change",
            )
        return arrays.element(frame, owner, indices)
    except CompileError as error:
        error.span = error.span or target.span
        raise


def _store(frame: Frame, element: ir.Element, value: Value) -> None:
    frame.emit(ir.Store, element, numbers.as_number(value, "an array element").spell(element.type))


def augmented(frame: Frame, node: syntax.AugmentedAssign) -> None:
    target = node.target
    if isinstance(target, syntax.Name):
        old, operand = frame.in_order(
            [lambda: evaluate(frame, target), lambda: evaluate(frame, node.value)]
        )
        value = members.binary(frame, node.operator, old, operand)
        scope.assign(frame, frame.place(target), target.name, value)
        return
    element = _element(frame, target)
    effects = frame.effects
    with frame.nested() as computing:
        operand = evaluate(frame, node.value)
    changed = frame.effects != effects

    def fragile(expr: ir.Expr) -> bool:
        calls = any(isinstance(part, ir.Call) for part in expressions(expr))
        return calls or (changed and reads_memory(expr))

    def kept(expr: ir.Expr, name: str) -> ir.Expr:
        if not fragile(expr):
            return expr
        var = ir.Var(name, expr.type, generated=True)
        frame.emit(ir.Assign, var, expr)
        return var

    element = ir.Element(
        kept(element.array, "array"), tuple(kept(index, "index") for index in element.indices)
    )
    before = numbers.runtime(kept(element, "before"))
    frame.block += computing
    _store(frame, element, members.binary(frame, node.operator, before, operand))


def annotated(frame: Frame, node: syntax.AnnotatedAssign) -> None:
    _suggest_names(frame, node.target, node.value)
    value = evaluate(frame, node.value) if node.value else None
    match node.annotation:
        case syntax.Name("tuple") | syntax.Subscript(syntax.Name("tuple")):
            pass  # for a type checker: a tuple's items bring their own types
        case written:
            annotation = evaluate(frame, written)
            held = annotation.value if isinstance(annotation, Static) else None
            if held is language.constexpr or isinstance(held, language.ArrayAnnotation):
                value = value and conversions.apply(frame, held, value, "the variable")
            elif isinstance(node.target, syntax.Name):
                scalar = conversions.as_scalar_type(frame, annotation, "an annotation")
                frame.pins[node.target.name] = scalar
    if value:
        assign_all(frame, [node.target], value)
