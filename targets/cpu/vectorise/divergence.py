"""Finds the loops that lanes leave at different times, and that vectors can run under a mask.

Such a loop only computes, until it is left. What it reads from memory is the same in every round,
and is read in every round that ends. So a search or a sparse row is not one: it would gain nothing.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping

from polykern.targets.cpu.locality.interchange import rounds
from polykern.targets.cpu.vectorise import guards
from polykern.targets.cpu.vectorise.lane_formulas import Formulas
from polykern.targets.cpu.weights import weight
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Pointer, Scalar, as_struct
from polykern.transpiler.passes.jumps import RETURNED

MIN_ROUNDS = 8  # that a loop's bounds must allow
MAX_WEIGHT = 150


@dataclasses.dataclass(frozen=True)
class Divergent:
    entry: ir.Expr  # whether a lane gets to the loop
    loop: ir.While | ir.For
    round: ir.Block  # the body, as assignments, branches and `break`s
    # By a `break`'s id, what a lane does on its way to it. That can wait until all have left.
    epilogues: Mapping[int, ir.Block]
    loads: tuple[ir.Expr, ...]  # all that the condition and the round make


def as_divergent(statement: ir.Stmt, formulas: Formulas) -> Divergent | None:
    """Takes a loop, or a test of data with only a loop in it."""
    match statement:
        case ir.If(entry, [ir.While() | ir.For() as loop], ()):
            if guards.is_guard(entry, formulas):
                return None
        case ir.While() | ir.For():
            entry, loop = builder.TRUE, statement
        case _:
            return None
    if not formulas.variance.diverges(loop) or weight(loop.body) > MAX_WEIGHT:
        return None
    if isinstance(loop, ir.For):
        count = rounds(loop)
        if integer_value(loop.step) not in (1, -1) or (count or MIN_ROUNDS) < MIN_ROUNDS:
            return None
    round, epilogues = _round(loop)
    tests = [loop.condition] if isinstance(loop, ir.While) else []
    if any(isinstance(s, ir.Break) for s in round) or not all(map(_computes, round)):
        return None
    values = [*tests, *(e for s in traversal.statements(round) for e in traversal.operands(s))]
    if not traversal.writes(round) and all(guards.is_guard(value, formulas) for value in values):
        return None  # it only counts up to a guard
    loads = {load: None for value in values for load in _loads(value)}
    certain = {
        load for test in tests for term in _terms(test) for load in accesses.certain_loads(term)
    }
    certain.update(load for value in _spine(round) for load in accesses.certain_loads(value))
    changing = set(traversal.writes((loop,)))
    found = Divergent(entry, loop, round, epilogues, tuple(loads))
    saved = [
        var
        for epilogue in epilogues.values()
        for var in traversal.mentions(epilogue)
        if var in traversal.writes(round)
    ]
    is_fit = (
        certain.issuperset(loads)
        and all(changing.isdisjoint(variables_read(formulas.written_out(e))) for e in loads)
        and all(_fits_lane(value) for value in (*loads, *saved))
        and all(_vectorises(value, set(traversal.writes(round)), formulas) for value in values)
    )
    return found if is_fit else None


def read_later(loop: ir.Stmt, block: ir.Block) -> set[ir.Var]:
    """Of what a loop in a block assigns, all that may be read once it has ended."""
    inside = {id(s) for s in traversal.statements((loop,))}
    outside = [s for s in traversal.statements(block) if id(s) not in inside]
    read = {var for s in outside for var in variables_read(s)}
    written = set(traversal.writes((loop,)))
    for outer in outside:  # its next round starts from what this one left
        if isinstance(outer, ir.For | ir.While):
            body = list(traversal.statements(outer.body))
            if any(s is loop for s in body):
                read |= written.difference(var for s in body for var in traversal.declared(s))
    return written & read


def expose_loops(block: ir.Block, lane: ir.Var) -> ir.Block:
    """Cuts a test of data around such a loop in three: before it, the loop alone, and after it."""
    branches = (s for s in traversal.statements(block) if isinstance(s, ir.If))
    if not any(traversal.contains((branch,), ir.While, ir.For) for branch in branches):
        return block
    formulas = Formulas(block, [lane])

    def expose(block: ir.Block) -> ir.Block:
        return tuple(part for statement in block for part in parts(statement))

    def parts(statement: ir.Stmt) -> ir.Block:
        if as_divergent(statement, formulas):
            return (statement,)
        statement = traversal.map_blocks(statement, expose)
        if isinstance(statement, ir.If) and not guards.is_guard(statement.condition, formulas):
            opposite = builder.negation(statement.condition)
            mirrored = ir.If(opposite, statement.otherwise, statement.then, span=statement.span)
            for branch in (statement, mirrored):
                for position, inner in enumerate(branch.then):
                    if found := as_divergent(inner, formulas):
                        taken = builder.temporary("taken", Scalar.BOOL)
                        formulas.variance.add([taken])
                        return tuple(_cut(branch, position, found, taken))
        return (statement,)

    return expose(block)


def _cut(branch: ir.If, position: int, found: Divergent, taken: ir.Var) -> Iterator[ir.Stmt]:
    span = branch.span
    before, after = branch.then[:position], branch.then[position + 1 :]
    yield builder.define(taken, branch.condition, span)
    yield from (ir.Declare(var, zeroed=True, span=span) for s in before for var in _outlives(s))
    before = tuple(
        dataclasses.replace(s, declares=None) if _outlives(s) else s  # type: ignore[arg-type]
        for s in before
        if not isinstance(s, ir.Declare)
    )
    yield ir.If(taken, before, span=span, comment=branch.comment)
    entry = taken if found.entry is builder.TRUE else builder.all_of([taken, found.entry])
    yield ir.If(entry, (found.loop,), span=span)
    yield ir.If(taken, after, branch.otherwise, span=span)


def _outlives(statement: ir.Stmt) -> tuple[ir.Var, ...]:
    return () if isinstance(statement, ir.For) else traversal.declared(statement)


def _round(loop: ir.While | ir.For) -> tuple[ir.Block, dict[int, ir.Block]]:
    """After a `return`, nothing happens but the loop's last statement, which breaks."""
    body, returned = loop.body, None
    epilogues: dict[int, ir.Block] = {}
    match body:
        case [*_, ir.If(ir.Var(generated=True) as flag, [ir.Break()], ())] if flag.name == RETURNED:
            if not any(flag in traversal.declared(s) for s in traversal.statements(body)):
                body, returned = body[:-1], flag

    def leaves(statement: ir.Stmt) -> bool:
        match statement:
            case ir.If(_, then, otherwise):
                return any(map(leaves, then)) and any(map(leaves, otherwise))
            case ir.Assign(var, builder.TRUE):
                return var is returned
        return isinstance(statement, ir.Break)

    def convert(block: ir.Block) -> ir.Block:
        if not any(map(leaves, block)):
            return tuple(traversal.map_blocks(s, convert) for s in block)
        acts = block[:-1] if isinstance(block[-1], ir.Break) else block
        cut = max((n + 1 for n, s in enumerate(acts) if traversal.breaks_out((s,))), default=0)
        inside = (traversal.map_blocks(s, convert) for s in acts[:cut])
        exit = ir.Break(span=block[-1].span)
        epilogues[id(exit)] = acts[cut:]
        return (*inside, exit)

    return convert(body), epilogues


def _computes(statement: ir.Stmt) -> bool:
    if isinstance(statement, ir.If):
        return all(map(_computes, statement.then + statement.otherwise))
    if isinstance(statement, ir.Assign | ir.Declare):
        is_constant = isinstance(statement, ir.Assign) and statement.declares == "const"
        return _fits_lane(statement.var) or (is_constant and bool(as_struct(statement.var.type)))
    return isinstance(statement, ir.Break | ir.Comment | ir.Blank)


def _fits_lane(value: ir.Expr) -> bool:
    return isinstance(value.type, Scalar) and not value.type.is_half


def _loads(expression: ir.Expr) -> Iterator[ir.Expr]:
    if accesses.is_load(expression):
        yield expression
    else:
        for operand in traversal.operands(expression):
            yield from _loads(operand)


def _terms(condition: ir.Expr) -> list[ir.Expr]:
    """What has been evaluated if a condition holds."""
    match condition:
        case ir.Op("logical_and", (left, right)):
            return [*_terms(left), *_terms(right)]
    return [condition]


def _spine(block: ir.Block) -> Iterator[ir.Expr]:
    """The expressions that a lane has evaluated if it gets to the end of a block."""
    for statement in block:
        yield from traversal.operands(statement)
        match statement:
            case ir.If(_, [ir.Break()], rest) | ir.If(_, rest, [ir.Break()]):
                yield from _spine(rest)


def _vectorises(expression: ir.Expr, own: set[ir.Var], formulas: Formulas) -> bool:
    if accesses.is_load(expression):
        return True
    if isinstance(expression, ir.Var) and expression not in own and formulas.varies(expression):
        return _fits_lane(expression)
    inner = traversal.operands(expression)
    return _is_instruction(expression) and all(_vectorises(e, own, formulas) for e in inner)


def _is_instruction(node: ir.Expr) -> bool:
    """Whether vectors have it, and it is harmless whatever its operands."""
    if isinstance(node.type, Pointer) or (isinstance(node.type, Scalar) and node.type.is_half):
        return False
    match node:
        case ir.Call(ir.Function(meaning=ir.Elementary())):
            return True
        case ir.Call(function):
            return not function.is_native and all(
                isinstance(s, ir.Assign | ir.Declare | ir.If | ir.Return | ir.Comment | ir.Blank)
                and all(map(_is_instruction, traversal.expressions(s)))
                for s in traversal.statements(function.body)
            )
        case ir.Op("div" | "rem", (_, divisor), type) if type.is_integer:
            value = integer_value(divisor)
            return value is not None and (type.bits < 64 or value.bit_count() == 1)
        case ir.Op(name):
            return OPERATIONS[name].cost not in ("scalar", "call")
    return not isinstance(node, ir.Element | ir.Lookup)
