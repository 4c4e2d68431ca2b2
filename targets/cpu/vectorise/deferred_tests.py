"""Lets a loop be vectorised in spite of its tests.

A report would leave the loop, and compilers vectorise no loop that can be left. So a lane that
fails only raises a flag, and goes on with the harmless value that its test gives it. If the flag
is up after the loop, the tests alone run again, lane by lane, and the first to fail reports.

A loop that overwrites what its tests read could not find the fault again. Its tests run first, in
a vector loop of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from polykern.targets.cpu.vectorise.vectors import is_vector_loop
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.analysis.pointers import origins
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.rebuilding import map_statements, rename
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar
from polykern.transpiler.passes.checks.reports import check_number, is_report
from polykern.transpiler.passes.dead_code import prune

_SLOW = ("division", "call")


def defer_tests(region: ir.For, kernel: ir.Kernel, hinted: Callable[[ir.For], ir.Stmt]) -> ir.Block:
    """Defers the region's tests if that makes it a vector loop, and else those of a work-item's
    own loops, which the C compiler may vectorise. Each loop over lanes goes to `hinted`."""

    def in_own_loop(loop: ir.Stmt) -> ir.Block:
        if isinstance(loop, ir.For) and _can_go_on(loop.body, kernel) and _is_worth_vectors(loop):
            return _deferred(loop, kernel, None) or (loop,)
        return (loop,)

    if _can_go_on(region.body, kernel):
        work = _flagging(region, builder.temporary("failed", Scalar.INT32), kernel)
        if is_vector_loop(work, kernel.disjoint) and (block := _deferred(region, kernel, hinted)):
            return block
    return (hinted(replace(region, body=map_statements(region.body, in_own_loop))),)


def _deferred(
    loop: ir.For, kernel: ir.Kernel, hinted: Callable[[ir.For], ir.Stmt] | None
) -> ir.Block:
    """Nothing if the tests cannot be made apart from the work. Only a loop over lanes is `hinted`,
    and only its rounds cannot see one another's stores."""
    span = loop.span
    failed, flag = (builder.temporary(name, Scalar.INT32) for name in ("failed", "any_failed"))
    gather = ir.Assign(flag, builder.op("bit_or", flag, failed), span=span)

    def gathering(copy: ir.Stmt) -> ir.Block:
        is_loop = isinstance(copy, ir.For) and copy.counter is loop.counter
        return (traversal.map_blocks(copy, lambda body: (*body, gather)) if is_loop else copy,)

    def testing(quick: ir.For) -> ir.Block:
        return (
            ir.Assign(flag, builder.zero(Scalar.INT32), "variable", span=span),
            *map_statements((hinted(quick) if hinted else quick,), gathering),
            ir.If(builder.op("ne", flag, 0), (_tests_alone(loop),), span=span),
        )

    work, tests = _flagging(loop, failed, kernel), _tests_alone(loop)
    if not _carried(loop).isdisjoint(traversal.mentions((tests,))):
        return ()
    if not _overwrites(loop.body, tests, kernel):
        return testing(work)
    if not hinted or _stores_before_a_test(loop.body):
        return ()
    return (*testing(_flagging(tests, failed, kernel)), hinted(work))


def _is_worth_vectors(loop: ir.For) -> bool:
    """Whether it is straight code with slow arithmetic. In 32 bits, even a wild range soon ends."""
    return (
        loop.counter.type is Scalar.INT32
        and integer_value(loop.step) == 1
        and not traversal.contains(loop.body, ir.For, ir.While, ir.Break, ir.Atomic, ir.Print)
        and any(
            (isinstance(e, ir.Op) and e.type.is_float and OPERATIONS[e.name].cost in _SLOW)
            or (isinstance(e, ir.Call) and isinstance(e.function.meaning, ir.Elementary))
            for e in traversal.all_expressions(loop.body)
        )
    )


def _can_go_on(body: ir.Block, kernel: ir.Kernel) -> bool:
    """Whether all its calls are reports, and a lane that has made one would do no harm."""
    statements = list(traversal.statements(body))
    calls = [s for s in statements if isinstance(s, ir.Invoke)]
    numbers = [check_number(call) if is_report(call) else 0 for call in calls]
    if not (numbers and all(number and kernel.checks[number - 1].survivable for number in numbers)):
        return False
    failing = [b for s in statements for b in traversal.blocks(s) if any(map(is_report, b))]
    stand_ins = _derived({var for block in failing for var in traversal.writes(block)}, statements)
    places = (v for s in statements if isinstance(s, ir.Store) for v in variables_read(s.element))
    return stand_ins.isdisjoint(places) and not any(map(is_report, body))


def _derived(sources: set[ir.Var], statements: Sequence[ir.Stmt]) -> set[ir.Var]:
    readers = (s for s in statements if not sources.isdisjoint(variables_read(s)))
    found = sources.union(*map(traversal.assigned, readers))
    return found if found == sources else _derived(found, statements)


def _flagging(region: ir.For, failed: ir.Var, kernel: ir.Kernel) -> ir.For:
    """The region, in which a lane sets its own `failed` instead of reporting."""
    span, body = region.span, map_statements(region.body, lambda s: _clamping(s, failed, kernel))
    start = ir.Assign(failed, builder.zero(Scalar.INT32), "variable", span=span)
    fail = ir.Assign(failed, builder.number(1, Scalar.INT32), span=span)
    body = map_statements(body, lambda statement: (fail if is_report(statement) else statement,))
    return replace(region, body=(start, *body))


def _clamping(statement: ir.Stmt, failed: ir.Var, kernel: ir.Kernel) -> ir.Block:
    """An index's test in fewer instructions: the last position stands in for any past it."""
    match statement:
        case ir.If(
            ir.Op("ge", (at, extent)), [ir.Invoke() as report, *standing_in], ()
        ) if kernel.checks[check_number(report) - 1].kind == "index" and all(
            isinstance(each, ir.Assign) for each in standing_in
        ):
            span, clamped = statement.span, builder.temporary("clamped", at.type)
            difference = "bit_xor" if at.type is Scalar.UINT32 else "ne"
            change = builder.cast(builder.op(difference, at, clamped), Scalar.INT32)
            return (
                builder.define(clamped, builder.op("min", at, builder.op("sub", extent, 1)), span),
                ir.Assign(failed, builder.op("bit_or", failed, change), span=span),
                *(
                    ir.Assign(var, builder.cast(clamped, builder.scalar(var)), span=span)
                    for var in traversal.writes(statement.then)
                ),
            )
    return (statement,)


def _tests_alone(loop: ir.For) -> ir.For:
    carried = _carried(loop)

    def without_results(statement: ir.Stmt) -> ir.Block:
        lasts = isinstance(statement, ir.Store) or carried.intersection(
            traversal.assigned(statement)
        )
        return () if lasts else (statement,)

    tests = prune(map_statements(loop.body, without_results))
    return replace(loop, body=rename(tests, {var: builder.twin(var) for var in _own(tests)}))


def _carried(loop: ir.For) -> set[ir.Var]:
    """The variables from outside that it assigns."""
    return set(traversal.writes(loop.body)) - _own(loop.body)


def _own(block: ir.Block) -> set[ir.Var]:
    return {var for s in traversal.statements(block) for var in traversal.declared(s)}


def _overwrites(body: ir.Block, tests: ir.For, kernel: ir.Kernel) -> bool:
    """Whether a block may store to an array that these tests read. A view may be of any."""
    stored = (s.element.array for s in traversal.statements(body) if isinstance(s, ir.Store))
    used = (e for e in traversal.all_expressions((tests,)) if isinstance(e.type, Pointer | Buffer))
    written, read = ({o for array in arrays for o in origins(array)} for arrays in (stored, used))
    are_whole = kernel.disjoint and all(
        isinstance(origin.type, Buffer) or origin in kernel.function.parameters
        for origin in written | read
    )
    return bool(written and read) and not (are_whole and written.isdisjoint(read))


def _stores_before_a_test(body: ir.Block) -> bool:
    """A loop that stores may go round to any test in it, so a statement is taken whole."""
    first = next(k for k, s in enumerate(body) if traversal.contains((s,), ir.Store))
    rest = body[first:]
    if isinstance(branch := rest[0], ir.If) and not traversal.contains(rest[1:], ir.Invoke):
        storing = (b for b in traversal.blocks(branch) if traversal.contains(b, ir.Store))
        return any(map(_stores_before_a_test, storing))
    return traversal.contains(rest, ir.Invoke)
