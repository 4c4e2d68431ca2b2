"""A work-item's own loop along a row of memory, such as a dot product or a copy.

If its rounds are independent, they make better lanes than work-items do. If not, its loads can
still be made for several rounds at once.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator

from polykern.targets.cpu.vectorise.memory.places import locate, may_overlap, root
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.types import Buffer, Pointer
from polykern.transpiler.passes.checks.reports import is_report


def carried(loop: ir.For | ir.While) -> list[ir.Var]:
    """The variables from outside a loop that it assigns."""
    own = {var for s in traversal.statements(loop.body) for var in traversal.declared(s)}
    return [var for var in dict.fromkeys(traversal.writes(loop.body)) if var not in own]


def by_rounds(loop: ir.For) -> Shapes:
    """How values vary from one round to the next."""
    return Shapes(loop.body, loop.counter, carried(loop))


def is_plain(loop: ir.For) -> bool:
    """Whether it takes every step, and all that it does to memory is there to be seen."""
    return (
        integer_value(loop.step) == 1
        and not traversal.breaks_out(loop.body)
        and not traversal.contains(loop.body, ir.Return, ir.Continue)
        and all(
            not s.effects or is_report(s) or isinstance(s, ir.Store | ir.Atomic)
            for s in traversal.statements(loop.body)
            if not traversal.blocks(s)
        )
    )


def _written(block: ir.Block) -> list[ir.Element]:
    return [s.element for s in traversal.statements(block) if isinstance(s, ir.Store | ir.Atomic)]


def _reassigned(block: ir.Block) -> set[ir.Var]:
    """Two accesses that are spelt alike with one of these may be of different elements."""
    return {var for var, count in Counter(traversal.writes(block)).items() if count > 1}


def row_loads(loop: ir.For, apart: Container[ir.Expr]) -> Iterator[ir.Expr]:
    """The loads of each round's next element, which nothing changes before that round."""
    if not is_plain(loop):
        return
    written, reassigned = _written(loop.body), _reassigned(loop.body)

    def is_stale(node: ir.Expr | ir.Stmt) -> bool:
        """Whether it may read what the loop writes."""
        arrays = (var for var in variables_read(node) if isinstance(var.type, Pointer | Buffer))
        return any(may_overlap(a, each.array, apart) for a in arrays for each in written)

    stale = traversal.writes(tuple(filter(is_stale, traversal.statements(loop.body))))
    shapes = Shapes(loop.body, loop.counter, [*carried(loop), *stale])
    for position, statement in enumerate(loop.body):
        if traversal.contains((statement,), ir.Invoke):  # a test may be what keeps them in bounds
            return
        earlier = _written(loop.body[:position]) if written else []
        for load in certain_loads(statement):
            place = locate(load, shapes)
            if place and place.at.constant_slope == 1 and not shapes.varies(place.array):
                is_fixed = reassigned.isdisjoint(variables_read(load))
                others = (each for each in written if each != load or not is_fixed)
                if not is_stale(place.at.value) and not any(
                    may_overlap(each.array, place.array, apart) for each in (*earlier, *others)
                ):
                    yield load


def certain_loads(node: ir.Expr | ir.Stmt) -> Iterator[ir.Expr]:
    """With those in the indices of others."""
    for load in accesses.certain_loads(node):
        yield load
        element = next(e for e in traversal.expressions(load) if isinstance(e, ir.Element))
        for index in element.indices:
            yield from certain_loads(index)
    if isinstance(node, ir.Store | ir.Atomic):
        values = node.operands if isinstance(node, ir.Atomic) else ()
        for operand in (*node.element.indices, *values):
            yield from certain_loads(operand)


def has_independent_rounds(loop: ir.For, apart: Container[ir.Expr]) -> bool:
    """Apart from `carried` variables, each of which only one statement reads and assigns."""
    if not is_plain(loop) or traversal.contains(loop.body, ir.Atomic, ir.For, ir.While):
        return False
    statements = list(traversal.statements(loop.body))
    mentions = Counter(v for s in statements for v in {*variables_read(s), *traversal.assigned(s)})
    updated = {s.var for s in statements if isinstance(s, ir.Assign) and s.var in variables_read(s)}
    if not all(mentions[var] == 1 and var in updated for var in carried(loop)):
        return False
    shapes, written = by_rounds(loop), _written(loop.body)
    expressions = list(traversal.all_expressions(loop.body))
    if written and any(
        isinstance(argument.type, Pointer | Buffer)
        for e in (*expressions, *(s for s in statements if not is_report(s)))
        if isinstance(e, ir.Call | ir.Invoke)
        for argument in e.arguments
    ):
        return False
    reassigned = _reassigned(loop.body)
    elements = [e for e in expressions if isinstance(e, ir.Element)]
    viewed = {id(e.element) for e in expressions if isinstance(e, ir.Address)}
    return all(
        (place := locate(element, shapes))
        and place.at.constant_slope in (1, -1)
        and not shapes.varies(root(element.array))
        and reassigned.isdisjoint(variables_read(element))
        and all(
            other == element or _never_meet(other, element, loop, shapes)
            for other in elements
            if id(other) not in viewed and may_overlap(other.array, element.array, apart)
        )
        for element in written
    )


def _never_meet(first: ir.Element, second: ir.Element, loop: ir.For, shapes: Shapes) -> bool:
    """Whether constants show that two accesses keep to different parts of one array."""
    start, stop, ranges = integer_value(loop.start), integer_value(loop.stop), []
    for place in (locate(first, shapes), locate(second, shapes)):
        if not place or place.array is not first.array or start is None or stop is None:
            return False
        terms, offset = place.at.coefficients()
        if terms.keys() != {loop.counter}:
            return False
        ranges.append(sorted(terms[loop.counter] * end + offset for end in (start, stop - 1)))
    (_, lower_end), (higher_start, _) = sorted(ranges)
    return lower_end < higher_start
