"""Reading and assigning names."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import compress

from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend.aliasing import holders, lists, zero_d
from polykern.transpiler.frontend.builtins.rule_table import rule_for
from polykern.transpiler.frontend.containers import packing
from polykern.transpiler.frontend.core import conversions, kinds, name_uses, numbers
from polykern.transpiler.frontend.core.frame import Frame, reads_names
from polykern.transpiler.frontend.core.values import (
    Closure,
    Iteration,
    Lazy,
    Maybe,
    Number,
    Quotient,
    Record,
    Small,
    Strength,
    Tuple,
    Value,
    children,
    computed_now,
    describe,
    is_known,
    rebuild,
)
from polykern.transpiler.frontend.core.variables import Storage, Web
from polykern.transpiler.frontend.small_arrays import forms
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.traversal import expressions
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.source import syntax


def is_local(frame: Frame, name: str) -> bool:
    return name in frame.bound or _is_variable(frame, name)


def _is_variable(frame: Frame, name: str) -> bool:
    return name in frame.parameters or name in name_uses.assigned(frame.node)


def read(frame: Frame, name: str, span: Span) -> Value:
    if name in frame.bound:
        return holders.note_reads(frame, frame.bound[name], span)
    if not _is_variable(frame, name):
        return frame.program.captures.look_up(frame.home, name, frame.receive)
    return _read_variable(frame, name, span)


def _read_variable(frame: Frame, name: str, span: Span) -> Value:
    value = lists.read(frame, name, packing.unpacked(_stored(frame, name, span)), span)
    if not isinstance(value, Maybe):
        return value
    frame.has_maybes = True
    return value.held if (name, value.or_number) in frame.sure else value


def _stored(frame: Frame, name: str, span: Span) -> Value:
    if name in frame.counters:
        return frame.counters[name]
    web = frame.variables.read(name)
    stored = web and _storage(frame, web, name)
    if web and stored and (name in frame.initialised or name in frame.parameters):
        if frame.is_checked:
            _read_marker(frame, name, web, stored.value)
        value = zero_d.read(frame, name, web, stored.value, span)
        return holders.read(frame, name, web, value, span) if stored.has_arrays else value
    # A later pass may find an assignment further down a loop. Go on with the least of types.
    hint = f"give it a value first, such as `{name} = 0`"
    error = CompileError(f"`{name}` is read before it is assigned", span, hint)
    frame.unassigned.append((name, error))
    if web and not stored:
        frame.variables.storage[web] = Storage(_UNKNOWN, [], None)
    return _UNKNOWN


_UNKNOWN = numbers.placeholder(Scalar.BOOL, Strength.WEAK)


def _read_marker(frame: Frame, name: str, web: Web, value: Value) -> None:
    """A checker must see the read of a name that may be unassigned, though its value is a constant
    or a function, or though no part of it is used."""
    definition = frame.variables.reaching[name]
    is_seen = isinstance(value, Number | Record) and not is_known(value)
    if definition and definition.partial and not is_seen:
        frame.variables.stale |= web.marker is None  # since its assignments have not set one
        web.marker = web.marker or ir.Var(name, Scalar.BOOL, f"{name}.marker")
        frame.emit(ir.Assign, builder.temporary(name, Scalar.BOOL), web.marker)


def _storage(frame: Frame, web: Web, name: str) -> Storage | None:
    storage = frame.variables.storage
    if web not in storage:
        kind = frame.variables.kind(web)
        if kind is None:
            return None
        value, variables = kinds.instantiate(kind, name, user=True)
        if web.own_slot:
            variables = [replace(v, slot=f"{v.slot}@{id(web)}", within=None) for v in variables]
            value = _in_variables(kind, variables)
        storage[web] = Storage(value, variables, kinds.signature(kind))
    return storage[web] if storage[web].signature is not None else None


def _in_variables(kind: Value, variables: list[ir.Var]) -> Value:
    remaining = iter(variables)
    return kinds.refill(kind, lambda leaf, _: kinds.holding(next(remaining), leaf))


def assign(
    frame: Frame, place: Hashable, name: str, value: Value, own: list[ir.Var] | None = None
) -> None:
    """`own` are variables that already hold the value, and that the name may take over."""
    if isinstance(value, Iteration) and value.how not in ("range", "prefix"):
        raise CompileError(
            f"{describe(value)} cannot be kept in a variable",
            hint="write it in the `for` statement itself",
        )
    value = in_storage(frame, value, name, "an array that is kept in a variable")
    if pin := frame.pins.get(name):
        value, own = conversions.pinned(frame, pin, value, name), None
    if not isinstance(value, packing.Packing):  # which is the variable's own list again
        lists.bind(frame, name, value)
    if (web := frame.variables.definition(place, name).web).packs:
        value, own = packing.packed(frame.widths, name, value), None
    if web.changed:
        given, value = value, holders.changeable(web, value)
        own = None if web.own_slot or kinds.signature(given) != kinds.signature(value) else own
    web = frame.variables.define(place, name, value, frame.span)
    holders.bind(frame, name, web, _store(frame, name, web, value, own))
    frame.doubt([name])
    kind = frame.variables.storage[web].value
    if isinstance(kind, Maybe) and kinds.as_maybe(value, kind).has_value.value:
        frame.sure |= {(name, kind.or_number)}


def _store(frame: Frame, name: str, web: Web, value: Value, own: list[ir.Var] | None) -> Value:
    """Gives the value, as the variable has taken it."""
    pin = frame.pins.get(name)
    if web.marker:
        frame.emit(ir.Assign, web.marker, builder.TRUE)
    if isinstance(pin, Scalar):
        web.pins.setdefault(pin, frame.span)
    if web.single and not (web.accumulates or web.changed):
        frame.variables.storage[web] = _assign_once(frame, name, value, own)
        return value
    if own and all(var.slot for var in own) and web not in frame.variables.storage:
        kind = frame.variables.kind(web)
        if kind is not None and kinds.signature(kind) == kinds.signature(value):
            held = _in_variables(kind, own)
            frame.variables.storage[web] = Storage(held, own, kinds.signature(kind))
            return value
    stored = _storage(frame, web, name)
    assert stored is not None
    if not pin and isinstance(value, Number) and isinstance(stored.value, Number):
        _keep_from_narrowing(frame, name, web, value, stored.value.type)
    value = holders.conformed(frame, value, stored.value, is_bound=True)
    _move(frame, name, stored, value)
    return value


def _keep_from_narrowing(frame: Frame, name: str, web: Web, number: Number, held: Scalar) -> None:
    """For a number on a path with no annotation, whose variable another path's holds to a type."""
    own = number.type
    if held.is_float and own.is_integer:
        narrower = held.bits <= own.bits
    else:
        narrower = held.bits < own.bits or (held.is_unsigned and own.is_signed)
    if held not in web.pins or not narrower:
        return
    if (value := number.value) is None:  # a launch tests that an int argument fits
        fits = frame.is_kernel and held.is_integer and number.must_fit is not None
    else:
        fits = value != value or value == numbers.converted(value, held, wrap=True)
    if not fits:
        raise CompileError(
            f"`{name}` is annotated {held} only on another path, which would narrow this value",
            hint=f"annotate `{name}` before the paths part, or cast this value to {held}",
            related=[("it is annotated here:", web.pins[held])],
        )
    if held.bits < 32 and not web.accumulates:  # or later arithmetic on it would wrap or stall
        web.accumulates = Scalar.FLOAT32 if held.is_float else Scalar.INT
        frame.variables.stale = True


def _assign_once(frame: Frame, name: str, value: Value, own: list[ir.Var] | None) -> Storage:
    signature = kinds.signature(value)
    if own is not None:
        return Storage(value, own, signature)
    if isinstance(value, Number) and value.value is not None:
        return Storage(_local_constant(frame, name, value), [], signature)
    if isinstance(value, Small) and forms.is_constant(value):
        return Storage(_local_constants(frame, name, value), [], signature)
    if isinstance(value, Record) and is_known(value):
        var = kinds.new_var(value, name, "", user=True)
        frame.emit(ir.Assign, var, value.expr)
        return Storage(replace(value, spell=lambda: var), [], signature)
    if isinstance(value, Number) and _outgrows_its_type(value):
        return Storage(_local_weak_int(frame, name, value), [], signature)
    stored = Storage(*kinds.instantiate(kinds.portable(value), name, user=True), signature)
    _move(frame, name, stored, value)
    held = stored.value = _still_watched(value, stored.value)
    if isinstance(held, Tuple):
        stored.value = replace(held, name=held.name or name)
    if isinstance(value, Number) and isinstance(held, Number) and value.quotient:
        if reads_names(value.expr, [name]):  # whose old value is now gone
            return stored
        stored.value = replace(held, quotient=_kept_quotient(frame, name, value.quotient))
    return stored


def _kept_quotient(frame: Frame, name: str, quotient: Quotient) -> Quotient:
    """Its integers get variables, declared back here, only if it is later rounded."""
    deferred = frame.defer()

    def kept(number: Number, role: str) -> Number:
        @functools.cache
        def declare() -> ir.Var:
            var = ir.Var(f"{name}_{role}", number.type, generated=True)
            deferred.statements.append(ir.Assign(var, number.expr, span=deferred.span))
            return var

        later = Number(number.type, number.strength, lambda to: numbers.cast(declare(), to))
        return later if number.value is None else numbers.closed(number)

    dividend, divisor, rounding = quotient
    return Quotient(kept(dividend, "dividend"), kept(divisor, "divisor"), rounding)


def _still_watched(value: Value, held: Value) -> Value:
    """The copy of an argument must fit what it is narrowed to, also as an item of a tuple."""
    if isinstance(value, Tuple) and isinstance(held, Tuple):
        return replace(held, items=tuple(map(_still_watched, value.items, held.items)))
    if not (isinstance(value, Number) and isinstance(held, Number) and value.must_fit):
        return held
    must_fit = value.must_fit

    def spell(to: Scalar) -> ir.Expr:
        must_fit(to)
        return held.spell(to)

    return replace(held, spell=spell, must_fit=must_fit)


def _declarer(
    frame: Frame, name: str, number: Number, usual: Scalar
) -> Callable[[Scalar], ir.Expr]:
    """Makes a variable for each type that the number is later read in, declared back here."""
    deferred = frame.defer()

    @functools.cache
    def declare(scalar: Scalar) -> ir.Expr:
        var = ir.Var(name, scalar, f"{name}." if scalar is usual else None)
        assignment = ir.Assign(var, number.spell(scalar), span=deferred.span)
        # The one that may share the name's storage goes last: the others may read its old value.
        deferred.statements.insert(len(deferred.statements) if var.slot else 0, assignment)
        return var

    with contextlib.suppress(CompileError):  # it may fit only the types that it later meets
        declare(usual)  # now, so that a long chain of names is not one recursion
    return declare


def _local_constant(frame: Frame, name: str, number: Number) -> Number:
    usual = Scalar.INT32 if number.weak and number.type.is_integer else number.type
    return numbers.with_name(number, _declarer(frame, name, number, usual))


def _local_constants(frame: Frame, name: str, small: Small) -> Small:
    """It gets a variable, declared back here, for each type in which it is used whole."""
    deferred, closed = frame.defer(), kinds.portable(small)
    assert isinstance(closed, Small)

    @functools.cache
    def declare(scalar: Scalar) -> ir.Expr:
        vector = forms.spelled(closed, scalar)
        var = ir.Var(name, vector.type)
        deferred.statements.append(ir.Assign(var, vector, span=deferred.span))
        return var

    return replace(closed, name=name, spell=declare)


def _outgrows_its_type(number: Number) -> bool:
    """Whether a weak integer is a shift, or is chosen from constants too large to be held."""
    if not (number.weak and number.type.is_integer):
        return False
    try:
        number.spell(number.type)
    except CompileError:
        return True
    return number.shifted


def _local_weak_int(frame: Frame, name: str, number: Number) -> Number:
    declare = _declarer(frame, name, number, number.type)

    def spell(to: Scalar) -> ir.Expr:
        held = number.type if number.shifted else Scalar.INT64
        return numbers.cast(declare(to if to.is_integer and to.bits >= 32 else held), to)

    return replace(number, spell=spell)


def _move(frame: Frame, name: str, stored: Storage, value: Value) -> None:
    """Assigns all the parts at once: `p = (p[1], p[0])` reads both before it writes."""
    exprs = kinds.flatten(value, stored.value, frame.widths)
    written: set[str | None] = set()
    for k, (var, expr) in enumerate(zip(stored.variables, exprs, strict=True)):
        if reads_names(expr, [name]) and any(
            isinstance(part, ir.Var) and part.slot in written for part in expressions(expr)
        ):
            exprs[k] = ir.Var(f"next_{var.name}", var.type, generated=True)
            frame.emit(ir.Assign, exprs[k], expr)
        written.add(var.slot)
    for var, expr in zip(stored.variables, exprs, strict=True):
        if var is not expr or not isinstance(value, Tuple):  # as where one item of a list changes
            frame.emit(ir.Assign, var, expr)


def in_storage(frame: Frame, value: Value, name: str, user: str) -> Value:
    """As `computed_now`, but an array that is too long to be small gets private memory."""
    if not isinstance(value, Lazy):
        return computed_now(value, user)
    keep = rule_for(Lazy)
    assert keep
    return keep(frame, value, name, user)


def close_over(frame: Frame, value: Value, closing: tuple[syntax.Function, ...] = ()) -> Value:
    """Gives the functions made in this one its variables, as they are about to leave it."""
    if isinstance(value, Lazy):
        return in_storage(frame, value, "items", "an array that passes to or from a helper")
    if not (isinstance(value, Closure) and value.open):
        return rebuild(value, [close_over(frame, part, closing) for part in children(value)])
    if value.node in closing:
        raise CompileError(
            f"`{value.node.name}` calls itself, and kernels cannot recurse",
            value.node.span,
            "write it as a loop, with an array from pk.private if it needs a stack",
        )
    # Not the names of a generator that calls it: it has carried those of any that made it.
    free = name_uses.free(value.node)
    seen = [name for name in free if _is_variable(frame, name) and name not in value.names]
    items = [*value.items, *(_read_variable(frame, name, value.node.span) for name in seen)]
    closed = [close_over(frame, item, (*closing, value.node)) for item in items]
    owners = (*value.owners, *[frame] * len(seen))
    return Closure(value.node, value.home, (*value.names, *seen), tuple(closed), owners, False)


def passed_through(value: Value, callee: Closure) -> Value:
    """A function made in `callee` may see variables that `callee` only sees itself."""
    if isinstance(value, Closure):
        outer = dict(zip(callee.names, callee.owners, strict=True))
        inherited = outer.keys() - name_uses.assigned(callee.node)
        owners = (
            outer[name] if name in inherited and _runs(owner, callee) else owner
            for name, owner in zip(value.names, value.owners, strict=True)
        )
        value = replace(value, owners=tuple(owners))
    return rebuild(value, [passed_through(part, callee) for part in children(value)])


def _runs(owner: object, function: Closure) -> bool:
    return isinstance(owner, Frame) and owner.node is function.node


def reopened(frame: Frame, value: Value) -> Value:
    """A function that comes back from a helper sees this one's variables again, as they change."""
    if isinstance(value, Closure) and frame in value.owners:
        kept = [owner is not frame for owner in value.owners]
        value = Closure(
            value.node,
            value.home,
            tuple(compress(value.names, kept)),
            tuple(compress(value.items, kept)),
            tuple(compress(value.owners, kept)),
        )
    return rebuild(value, [reopened(frame, part) for part in children(value)])
