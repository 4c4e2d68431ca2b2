"""Runs a divergent loop for a pack of lanes at once, under a mask, until none is live.

Each lane of the pack has a *slot* in a small array for each variable. The lanes copy their values
in, the rounds run with no branch and touch only those arrays, and the lanes copy the results out
and do what they had to on leaving. A lane's results never depend on its neighbours.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

from polykern.targets.cpu.groups.fission import Lanes
from polykern.targets.cpu.vectorise.divergence import Divergent
from polykern.targets.cpu.vectorise.lane_formulas import Formulas
from polykern.targets.cpu.vectorise.vectors import as_vector_loop
from polykern.targets.cpu.weights import weight
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements, rename
from polykern.transpiler.ir.types import Buffer, Scalar, Space

MIN_SLOTS, MAX_SLOTS = 8, 64
CUTS = 4  # what a masked loop costs the C compiler, in loops to vectorise

# An operation that only this target has: a `Select` that compilers cannot make a branch of.
BLEND = "blend"

# A slot's state. Only a live one is odd: exits with epilogues take the even numbers after these.
_IDLE, _LIVE, _LEFT = 0, 1, 2


def in_packs(
    found: Divergent,
    results: set[ir.Var],
    lanes: Lanes,
    width: int,
    formulas: Formulas,
    region: Callable[[ir.Block, Lanes], ir.Block],
) -> ir.Block:
    """`results` are what the loop assigns for later code."""
    pack = _Pack(found, results, min(width, MAX_SLOTS), formulas)
    span, type = found.loop.span, builder.scalar(formulas.lane)
    size, end = builder.number(pack.size, type), builder.temporary("pack_end", type)
    own = Lanes(pack.start, end)
    work = (*region(pack.copy_in(), own), *pack.rounds(), *region(pack.copy_out(), own))
    limit = builder.op("min", builder.op("add", pack.start, size), lanes.stop)
    body = (builder.define(end, limit, span), *pack.allocations(), *work)
    return (ir.For(pack.start, *lanes, size, 1, body, span=span),)


def _integer(value: int) -> ir.Literal:
    return builder.number(value, Scalar.INT32)


def _own(block: ir.Block) -> list[ir.Var]:
    return [var for s in traversal.statements(block) for var in traversal.declared(s)]


def _copy(block: ir.Block) -> ir.Block:
    return rename(block, {var: builder.twin(var) for var in _own(block)})


class _Pack:
    def __init__(
        self, found: Divergent, results: set[ir.Var], size: int, formulas: Formulas
    ) -> None:
        self.size = size
        self.start = builder.temporary("pack", builder.scalar(formulas.lane))
        self._found, self._span = found, found.loop.span
        self._state = builder.temporary("state", Scalar.INT32)
        self._slot = builder.temporary("slot", Scalar.INT32)
        self._place = builder.op("sub", formulas.lane, self.start)
        self._loaded = {
            e: builder.temporary(_array_name(e), builder.scalar(e)) for e in found.loads
        }

        # What each lane computes on its way in.
        self._given = {var: formulas.written_out(load) for load, var in self._loaded.items()}
        self._counted: ir.For | None = None  # the rounds, if the lanes agree on their bounds
        self._exits: list[tuple[Span, ir.Block]] = []  # those with epilogues
        self._round = map_statements(self._with_header(found.loop, formulas), self._prepare)

        # What is declared in a round needs a slot only if epilogues use it.
        local = _own(self._round)
        used = {var for _, epilogue in self._exits for var in traversal.mentions(epilogue)}
        self._inside = {self._state, *local, *_own((found.loop,))}
        written = (*traversal.writes(self._round), *local)
        self._changed = {var: None for var in written if var not in local or var in used}
        self._results = {var for var in self._changed if var in results or var in used}
        self._inputs = [
            var
            for var in traversal.mentions(self._round)
            if var not in self._inside and var not in self._given
            if var in self._changed or formulas.varies(var)
        ]
        held = (*self._changed, *self._inputs, *self._given)
        self._arrays = {var: self._array(var) for var in held}

    def _with_header(self, loop: ir.While | ir.For, formulas: Formulas) -> ir.Block:
        """The round, with what the loop's first line does."""
        span, round = self._span, self._found.round
        if isinstance(loop, ir.While):
            return (_exit_unless(loop.condition, span), *round)
        counter, stop = loop.counter, loop.stop
        if not any(formulas.varies(e) or accesses.loads(e) for e in (loop.start, stop)):
            start = builder.op("add", loop.start, loop.step) if self._loaded else loop.start
            shared = builder.temporary(f"{counter.name}_round", builder.scalar(counter))
            self._counted = dataclasses.replace(loop, counter=shared, start=start)
            return (builder.define(counter, shared, span), *round)
        following = builder.op("add", counter, loop.step)
        self._given[counter] = following if self._loaded else loop.start
        stop = builder.temporary(f"{counter.name}_stop", builder.scalar(counter))
        self._given[stop] = loop.stop
        test = builder.op("lt" if loop.direction > 0 else "gt", counter, stop)
        return (_exit_unless(test, span), *round, ir.Assign(counter, following, span=span))

    def _prepare(self, statement: ir.Stmt) -> ir.Block:
        """Puts variables in place of loads, and a change of state in place of an exit."""

        def change(e: ir.Expr) -> ir.Expr:
            return self._loaded[e] if accesses.is_load(e) else traversal.map_operands(e, change)

        if not isinstance(statement, ir.Break):
            return (traversal.map_operands(statement, change),)
        state = _integer(_LEFT)
        if weight(epilogue := self._found.epilogues.get(id(statement), ())):
            state = _left_by(len(self._exits))
            self._exits.append((statement.span, epilogue))
        return (ir.Assign(self._state, state, span=statement.span),)

    # The slots

    def _array(self, var: ir.Var) -> ir.Var:
        element = Scalar.INT32 if var.type is Scalar.BOOL else builder.scalar(var)
        type = Buffer(element, Space.SHARED, (self.size,))
        return ir.Var(f"{var.name}_pack", type, generated=True)

    def _get(self, var: ir.Var, slot: ir.Expr) -> ir.Expr:
        return builder.cast(ir.Element(self._arrays[var], (slot,)), builder.scalar(var))

    def _put(self, var: ir.Var, slot: ir.Expr, value: ir.Expr) -> ir.Store:
        element = ir.Element(self._arrays[var], (slot,))
        return ir.Store(element, builder.cast(value, builder.scalar(element)), span=self._span)

    def _each_slot(self, body: ir.Block) -> ir.For:
        return builder.count_up(self._slot, _integer(0), _integer(self.size), body, self._span)

    def allocations(self) -> Iterator[ir.Stmt]:
        """Every slot starts idle, and has values to compute with."""
        for array in self._arrays.values():
            yield ir.Allocate(array, (_integer(self.size),), span=self._span)
        zeros = (self._put(v, self._slot, builder.zero(builder.scalar(v))) for v in self._arrays)
        yield as_vector_loop(self._each_slot(tuple(zeros)))

    # Before, during and after the rounds

    def copy_in(self) -> ir.Block:
        loop, place = self._found.loop, self._place
        values = {**{var: var for var in self._inputs}, **self._given, self._state: _integer(_LIVE)}
        block: ir.Block = tuple(self._put(var, place, value) for var, value in values.items())
        if self._loaded:  # a lane that ends its first round has shown that it may load these
            once = (*loop.body, *block, ir.Break(span=self._span))
            note = ir.Comment(" The first round, lane by lane.", span=self._span)
            block = (note, *_copy((dataclasses.replace(loop, body=once),)))
        if self._found.entry is not builder.TRUE:
            block = (ir.If(self._found.entry, block, span=self._span),)
        return block

    def rounds(self) -> ir.Block:
        span, slot = self._span, self._slot
        new = {var: builder.twin(var) for var in (*self._arrays, *_own(self._round))}
        state, states = new[self._state], builder.temporary("states", Scalar.INT32)
        live = builder.temporary("live", Scalar.BOOL)
        flattener = _Flattener(self._state, live, set(self._arrays), self._results)
        flat = (
            ir.Assign(live, builder.op("eq", self._state, _integer(_LIVE)), "variable", span=span),
            *flattener.block(self._round, None),
        )
        changed = self._changed
        body = (
            *(
                ir.Assign(
                    new[v], self._get(v, slot), "variable" if v in changed else "const", span=span
                )
                for v in self._arrays
            ),
            *rename(flat, new),
            *(self._put(var, slot, new[var]) for var in changed),
            ir.Assign(states, builder.op("bit_or", states, state), span=span),
        )
        is_over = builder.op("eq", builder.op("bit_and", states, _integer(_LIVE)), _integer(0))
        round = (
            ir.Assign(states, _integer(_IDLE), "variable", span=span),
            as_vector_loop(self._each_slot(body)),
            ir.If(is_over, (ir.Break(span=span),), span=span),
        )
        loop = self._counted or ir.While(builder.TRUE, (), span=span)
        return (dataclasses.replace(loop, body=round, comment=self._found.loop.comment),)

    def copy_out(self) -> ir.Block:
        span, place = self._span, self._place
        state = self._get(self._state, place)
        results = [var for var in self._changed if var in self._results - self._inside]
        block: ir.Block = tuple(ir.Assign(v, self._get(v, place), span=span) for v in results)
        if self._loaded or self._found.entry is not builder.TRUE:
            block = (ir.If(builder.op("ne", state, _integer(_IDLE)), block, span=span),)
        for n, (exit, acts) in enumerate(self._exits):
            saved = [
                v for v in traversal.mentions(acts) if v in self._inside and v in self._changed
            ]
            restore = (ir.Assign(v, self._get(v, place), "variable", span=span) for v in saved)
            is_taken = builder.op("eq", state, _left_by(n))
            block += (ir.If(is_taken, _copy((*restore, *acts)), span=exit),)
        return block


def _left_by(exit: int) -> ir.Literal:
    return _integer(_LEFT + 2 * (exit + 1))


def _exit_unless(condition: ir.Expr, span: Span) -> ir.If:
    return ir.If(builder.negation(condition), (ir.Break(span=span),), span=span)


def _array_name(load: ir.Expr) -> str:
    return variables_read(load)[0].name


@dataclasses.dataclass
class _Flattener:
    """Turns branches into choices of values. A lane that has left goes on computing, and only its
    results stand still."""

    state: ir.Var
    live: ir.Var
    held: set[ir.Var]  # in slots
    results: set[ir.Var]

    def block(self, block: ir.Block, path: ir.Expr | None) -> Iterator[ir.Stmt]:
        """`path` is whether a lane takes the branches around the block."""
        for statement in block:
            match statement:
                case ir.If(condition, then, otherwise):
                    test = builder.temporary("test", Scalar.BOOL)
                    yield builder.define(test, _eager(condition), statement.span)
                    yield from self.block(then, _both(path, test))
                    yield from self.block(otherwise, _both(path, builder.negation(test)))
                case ir.Declare(var):
                    zero = ir.Assign(
                        var, builder.zero(builder.scalar(var)), "variable", span=statement.span
                    )
                    yield from self.block((zero,), path)
                case ir.Assign(var, value) if var is self.state:
                    assert path is not None
                    value = ir.Op(BLEND, (_both(path, self.live), value, var), Scalar.INT32)
                    yield dataclasses.replace(statement, value=value)
                    stays = _both(self.live, builder.negation(path))
                    yield ir.Assign(self.live, stays, span=statement.span)
                case ir.Assign(var, value, declares):
                    mask = None if declares else path
                    if var in self.results:
                        mask = _both(mask, self.live)
                    declares = None if var in self.held else declares
                    value = _eager(value)
                    if mask is not None:
                        value = ir.Op(BLEND, (mask, value, var), builder.scalar(var))
                    yield dataclasses.replace(statement, value=value, declares=declares)
                case _:
                    yield statement


def _both(first: ir.Expr | None, second: ir.Expr) -> ir.Expr:
    return second if first is None else builder.op("bit_and", first, second)


def _eager(expression: ir.Expr) -> ir.Expr:
    """Without short circuits, which compilers would take for branches."""

    def change(node: ir.Expr) -> ir.Expr:
        if isinstance(node, ir.Op) and node.name in ("logical_and", "logical_or"):
            return dataclasses.replace(node, name=node.name.replace("logical", "bit"))
        return node

    return traversal.rewrite(expression, change)
