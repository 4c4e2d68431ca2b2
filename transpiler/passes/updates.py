"""Makes `a[index] += v` atomic, and `-=`, `|=`, `&=` and `^=` too.

The front end marks such a store, and the analysis of integers takes the mark off if no other
work-item can update its element. What is still marked here becomes an `Atomic` for each number in
the element. It stays plain if it is unaligned, or if a struct's method mixes its members.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.pointers import origins
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.rebuilding import map_functions, map_statements
from polykern.transpiler.ir.types import Pointer, Scalar, Struct, Type, as_struct
from polykern.transpiler.passes.writability import written_parameters
from polykern.transpiler.structs import has_gaps

_KINDS = {operation: kind for kind, operation in ir.UPDATE_OPERATIONS.items()}


def _stores(root: ir.Function) -> Iterator[ir.Store]:
    for function in traversal.functions(root):
        yield from (s for s in traversal.statements(function.body) if isinstance(s, ir.Store))


def _reads_place(store: ir.Store) -> bool:
    return store.place in traversal.expressions(store.value)


# Python reads the element before it evaluates the right side.


def delay_reads(kernel: ir.Kernel) -> ir.Kernel:
    """Moves that read into the store, unless the right side may write to the same array."""
    if all(_reads_place(store) for store in _stores(kernel.function) if store.is_update):
        return kernel
    aliases = _Aliases(kernel)

    def delayed(block: ir.Block) -> ir.Block:
        done: list[ir.Stmt] = []
        for statement in block:
            if isinstance(statement, ir.Store) and statement.is_update:
                statement = _with_own_read(statement, done, aliases)
            done.append(traversal.map_blocks(statement, delayed))
        return tuple(done)

    return map_functions(kernel, lambda f: replace(f, body=delayed(f.body)))


def _with_own_read(store: ir.Store, earlier: list[ir.Stmt], aliases: _Aliases) -> ir.Store:
    """Takes the read out of the statements before it."""
    used = [*traversal.expressions(store.value)]
    for at, read in enumerate(earlier):
        if not (isinstance(read, ir.Assign) and read.var.generated and read.var in used):
            continue
        if read.value == store.place:
            between = tuple(earlier[at + 1 :])
            if read.var in traversal.mentions(between) or aliases.writes(between, store.element):
                return replace(store, is_update=False)
            del earlier[at]
            return replace(store, value=_with(store.value, {read.var: store.place}))
    return store


class _Aliases:
    """The arrays that each pointer may lead into, on any path and in any call."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._disjoint = kernel.disjoint
        self._sources: dict[ir.Var, list[ir.Expr]] = defaultdict(list)
        for function in traversal.functions(kernel.function):
            for statement in traversal.statements(function.body):
                for node in (statement, *traversal.expressions(statement)):
                    match node:
                        case ir.Assign(var, value):
                            self._sources[var].append(value)
                        case ir.Return(values):
                            self._pass(values, function.results)
                        case ir.Call(callee, arguments) | ir.Invoke(callee, arguments):
                            self._pass(arguments, callee.parameters)
                    if isinstance(node, ir.Invoke):
                        self._pass(node.function.results, node.results)

    def _pass(self, values: tuple[ir.Expr, ...], to: tuple[ir.Var, ...]) -> None:
        for value, var in zip(values, to, strict=False):
            self._sources[var].append(value)

    def writes(self, block: ir.Block, element: ir.Element) -> bool:
        """Whether a block may write to the array that an element is in."""
        written: list[ir.Expr] = []
        for statement in traversal.statements(block):
            match statement:
                case ir.Atomic("load"):
                    pass
                case ir.Store(other) | ir.Atomic(element=other):
                    written.append(other.array)
                case ir.Invoke(function, arguments):
                    through = written_parameters(function)
                    pairs = zip(arguments, function.parameters, strict=True)
                    written += [argument for argument, var in pairs if var in through]
        if not self._disjoint and accesses.is_global(element.array):
            return any(map(accesses.is_global, written))
        return not self._reach([element.array]).isdisjoint(self._reach(written))

    def _reach(self, pointers: list[ir.Expr]) -> set[ir.Var]:
        found: set[ir.Var] = set()
        while pointers:
            for origin in origins(pointers.pop()):
                var = origin.function.results[0] if isinstance(origin, ir.Call) else origin
                pointers += self._sources[var] if var not in found else ()
                found.add(var)
        return found


# From stores to atomics


def lower_stores(kernel: ir.Kernel) -> ir.Kernel:
    """Makes updates atomic, and writes a struct that has gaps a member at a time."""

    def change(store: ir.Stmt) -> ir.Block:
        if not isinstance(store, ir.Store):
            return (store,)
        if store.is_update and (atomics := _atomically(store)):
            return atomics
        store = replace(store, is_update=False)
        return _by_members(store) if _has_gaps(store) else (store,)

    if not any(store.is_update or _has_gaps(store) for store in _stores(kernel.function)):
        return kernel
    return map_functions(kernel, lambda f: replace(f, body=map_statements(f.body, change)))


def _has_gaps(store: ir.Store) -> bool:
    """In a view such as a[["x", "y"]] they hold other fields, which must stay as they are."""
    type = store.value.type
    return isinstance(type, Struct) and has_gaps(type) and accesses.is_global(store.element.array)


def _by_members(store: ir.Store) -> ir.Block:
    kept, value = _Temporaries(store.span), store.value
    if accesses.loads(value) or not isinstance(value, ir.Construct):
        value = kept(value)
    element = _settled(store.element, kept)
    numbers = _numbers(store.members, value)
    return kept.before(store, [ir.Store(element, v, path, span=store.span) for path, v in numbers])


class _Temporaries:
    """Computes values ahead of the several statements that one store becomes."""

    def __init__(self, span: Span) -> None:
        self._span = span
        self._assignments: list[ir.Stmt] = []

    def __call__(self, value: ir.Expr, name: str = "value") -> ir.Expr:
        if isinstance(value, ir.Var | ir.Literal | ir.Constant):
            return value
        var = builder.temporary(name, value.type)
        self._assignments.append(ir.Assign(var, value, span=self._span))
        return var

    def before(self, store: ir.Store, parts: Sequence[ir.Stmt]) -> ir.Block:
        return *self._assignments, replace(parts[0], comment=store.comment), *parts[1:]


def narrow_operands(kernel: ir.Kernel) -> ir.Kernel:
    """An integer's update needs only its operand's low bits, and so has a vendor's atomic. `sim`
    does without this, to find just the overflows that the user wrote."""

    def narrowed(atomic: ir.Stmt) -> ir.Block:
        if isinstance(atomic, ir.Atomic) and atomic.augmented and atomic.type.is_integer:
            (operand,) = atomic.operands
            if (
                builder.scalar(operand).is_integer
                and builder.scalar(operand).bits >= atomic.type.bits
            ):
                return (replace(atomic, operands=(builder.cast(operand, atomic.type),)),)
        return (atomic,)

    if Effect.ATOMIC not in kernel.function.effects:
        return kernel
    return map_functions(kernel, lambda f: replace(f, body=map_statements(f.body, narrowed)))


def _atomically(store: ir.Store) -> ir.Block | None:
    element, span = store.element, store.span
    kept = _Temporaries(span)
    is_whole = as_struct(store.place.type) is not None
    value = _opened(store.value, store.place, kept) if is_whole else store.value
    atomics, tests = [], []
    for members, new in _numbers(store.members, value):
        old = replace(store, members=members).place
        if new == old:
            continue
        if not (_is_aligned(element.type, members) and (found := _operation(old, new))):
            return None
        kind, operand = found
        fit = _unconverted(new)
        is_tested = isinstance(fit, ir.Valid) and builder.scalar(operand).is_integer
        operand = kept(operand) if is_whole or is_tested else operand
        atomic = ir.Atomic(kind, element, (operand,), None, None, members, True, span=span)
        if isinstance(fit, ir.Valid) and is_tested:
            atomic, test = _with_test(atomic, fit)
            tests.append(test)
        atomics.append(atomic)
    if len(atomics) > 1:
        element = _settled(element, kept)
        atomics = [replace(atomic, element=element) for atomic in atomics]
    return kept.before(store, [*atomics, *tests]) if atomics else None


def _with_test(update: ir.Atomic, fit: ir.Valid) -> tuple[ir.Atomic, ir.Stmt]:
    """For a place of Python's `int`, whose new value must fit: the old one tells what that is."""
    (operand,), old = update.operands, builder.temporary("old", update.type)
    wide = (builder.cast(each, Scalar.INT64) for each in (old, operand))
    new = replace(fit, operand=builder.op(ir.UPDATE_OPERATIONS[update.kind], *wide))
    narrow = builder.cast(operand, update.type)
    return (
        replace(update, operands=(narrow,), result=old, augmented=False),
        ir.Assign(builder.temporary("updated", Scalar.INT64), new, span=update.span),
    )


def _operation(old: ir.Expr, new: ir.Expr) -> tuple[ir.AtomicKind, ir.Expr] | None:
    """The kind of update that makes one of the other, and its operand."""
    op = _unconverted(new)
    if isinstance(op, ir.Valid):
        op = _unconverted(op.operand)
    if not (isinstance(op, ir.Op) and op.name in _KINDS):
        return None
    for first, operand in (op.operands, op.operands[::-1])[: 1 if op.name == "sub" else 2]:
        if _unconverted(first) == old:
            return _KINDS[op.name], operand
    return None


def _unconverted(value: ir.Expr) -> ir.Expr:
    return value.operand if isinstance(value, ir.Cast) else value


def _numbers(members: tuple[str, ...], value: ir.Expr) -> Iterator[tuple[tuple[str, ...], ir.Expr]]:
    if not (struct := as_struct(value.type)):
        yield members, value
        return
    for member in struct.members:
        yield from _numbers((*members, member.name), _member(ir.Field(value, member.name)))


def _member(field: ir.Expr) -> ir.Expr:
    if isinstance(field, ir.Field) and isinstance(field.owner, ir.Construct):
        struct = as_struct(field.owner.type)
        assert struct
        return field.owner.items[struct.members.index(struct.member(field.name))]
    return field


def _with(expression: ir.Expr, values: dict[ir.Var, ir.Expr]) -> ir.Expr:
    return traversal.rewrite(
        expression, lambda e: values.get(e, e) if isinstance(e, ir.Var) else _member(e)
    )


def _is_aligned(type: Type, members: tuple[str, ...]) -> bool:
    alignments = []
    for name in members:
        struct = as_struct(type)
        assert struct
        alignments.append(struct.alignment)
        type = struct.member(name).type
    assert isinstance(type, Scalar)
    return all(alignment >= type.itemsize for alignment in alignments)


def _opened(value: ir.Expr, old: ir.Expr, kept: _Temporaries) -> ir.Expr:
    """With the bodies of the calls that take the old value, if they have no branch or loop."""

    def has_old(expression: ir.Expr) -> bool:
        return old in traversal.expressions(expression)

    if isinstance(value, ir.Select) or not has_old(value):
        return value
    value = _member(traversal.map_operands(value, lambda each: _opened(each, old, kept)))
    if not isinstance(value, ir.Call) or value.function.meaning:
        return value
    body = [s for s in value.function.body if not isinstance(s, ir.Comment | ir.Blank)]
    *steps, last = body
    if not (isinstance(last, ir.Return) and all(isinstance(step, ir.Assign) for step in steps)):
        return value
    arguments = (each if has_old(each) else kept(each) for each in value.arguments)
    known = dict(zip(value.function.parameters, arguments, strict=True))

    for step in steps:
        assert isinstance(step, ir.Assign)
        known[step.var] = _with(step.value, known)
    return _opened(_with(last.values[0], known), old, kept)


def _settled(element: ir.Element, kept: _Temporaries) -> ir.Element:
    """To be written more than once, though the first write may change what its index reads."""

    def settled(part: ir.Expr) -> ir.Expr:
        if isinstance(part, ir.Bounded) and accesses.loads(part.index):
            return replace(part, index=kept(part.index, "index"))
        if isinstance(part, ir.Select | ir.Call) or accesses.is_load(part):
            return kept(part, "array" if isinstance(part.type, Pointer) else "index")
        if isinstance(part, ir.Address):
            return replace(part, element=_settled(part.element, kept))
        return traversal.map_operands(part, settled)

    return traversal.map_operands(element, settled)
