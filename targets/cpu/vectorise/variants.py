"""Gives a helper a vector form, for one unit of lanes, and calls it.

There is a variant for each choice of the arguments that vary, and of integer constants.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from polykern.targets.cpu.remarks import Note, Remarks
from polykern.targets.cpu.vectorise.registers import Register, Wide, action, has_register
from polykern.targets.cpu.vectorise.statements import Vectoriser
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import rename, substitute_all
from polykern.transpiler.passes.dead_code import prune
from polykern.transpiler.passes.declare import declare
from polykern.transpiler.passes.jumps import remove_jumps

# Makes the vectoriser of a block in which these variables vary, and gives the block for it.
Prepare = Callable[[ir.Block, list[ir.Var]], tuple[Vectoriser, ir.Block]]
_Kind = bool | ir.Literal  # of an argument: whether it varies, or its value


class Variant(ir.Function):
    """It is in vector form already."""


class _Callee(NamedTuple):
    function: Variant
    registers: dict[int, Register]  # of the arguments that vary, by position
    results: list[Register]
    masks: Register
    used: list[bool]  # for each scalar and register, and then the mask's
    notes: list[Note]


class Variants:
    def __init__(self, prepare: Prepare, remarks: Remarks) -> None:
        self._prepare, self._remarks = prepare, remarks
        self._variant = functools.cache(self._make)

    def call(self, caller: Vectoriser, call: ir.Call | ir.Invoke) -> list[Wide] | None:
        """The results, or None if the function has no vector form."""
        code, function = caller.code, call.function
        kinds = tuple(_kind(argument, caller) for argument in call.arguments)
        varying = (a for a, kind in zip(call.arguments, kinds, strict=True) if kind is True)
        if not all(has_register(each.type) for each in (*varying, *function.results)):
            return None
        if (
            any(f.is_native for f in traversal.functions(function))
            or Effect.PRINT in function.effects
        ):
            return None
        callee = self._variant(function, kinds)
        if not isinstance(function.meaning, ir.Elementary):  # which is slow only for rare operands
            self._remarks.add_call(code.span, callee.notes)
        passed: list[Wide | ir.Expr] = [
            code.convert(caller.wide(argument), callee.registers[k]) if kind is True else argument
            for k, (argument, kind) in enumerate(zip(call.arguments, kinds, strict=True))
            if isinstance(kind, bool)
        ]
        passed.append(
            code.convert(caller.mask, callee.masks)
            if caller.mask
            else code.splat(builder.TRUE, callee.masks)
        )
        units = []
        for unit in range(code.units):
            parts = (
                p for e in passed for p in (code.unit(e, unit) if isinstance(e, tuple) else (e,))
            )
            units.append(tuple(part for part, used in zip(parts, callee.used, strict=True) if used))
        # With several units, some lane of the pack is active, but perhaps none of this unit.
        is_guarded = bool(caller.mask) and code.units > 1 and not _is_harmless(function)
        if function.pure and len(callee.function.results) == 1 and not is_guarded:
            return [tuple(ir.Call(callee.function, arguments) for arguments in units)]
        results = [
            code.copy(code.splat(builder.zero(r.lane)), "result", "variable")
            for r in callee.results
        ]
        for unit, arguments in enumerate(units):
            own = tuple(
                v for result in results for v in code.unit(result, unit) if isinstance(v, ir.Var)
            )
            invoke: ir.Stmt = ir.Invoke(callee.function, arguments, own, span=code.span)
            if is_guarded and caller.mask:
                invoke = ir.If(code.any(code.unit(caller.mask, unit)), (invoke,), span=code.span)
            code.emit(invoke)
        return results

    def _make(self, function: ir.Function, kinds: tuple[_Kind, ...]) -> _Callee:
        given = {var: builder.twin(var) for var in function.parameters}
        results = tuple(map(builder.twin, function.results))
        span, pairs = function.span, list(zip(given.values(), kinds, strict=True))
        # A variable has one name in a file, so no other form of the function may share it.
        declared = (v for s in traversal.statements(function.body) for v in traversal.declared(s))
        local = {var: builder.twin(var) for var in (*traversal.writes(function.body), *declared)}
        copies = (ir.Assign(local[var], given[var], span=span) for var in given if var in local)
        body = (*copies, *rename(function.body, given | local))
        body = substitute_all(
            body, {var: kind for var, kind in pairs if isinstance(kind, ir.Literal)}
        )
        body = (*remove_jumps(body, results), action("keep", span, *results))
        body = prune(declare(ir.Function("", tuple(given.values()), (), body, span)).body)
        vectoriser, body = self._prepare(body, [var for var, kind in pairs if kind is True])
        code, vectoriser.has_rare_branches = vectoriser.code, isinstance(
            function.meaning, ir.Elementary
        )
        parameters: list[ir.Var] = []
        registers: dict[int, Register] = {}
        for position, (var, kind) in enumerate(pairs):
            if kind is True:
                registers[position] = code.register(var.type)
                vectoriser.values[var] = own = code.variables(
                    var.name, registers[position], var.generated
                )
                parameters += own
            elif kind is False:
                parameters.append(var)
        mask = code.variables("active", code.masks)
        parameters += mask
        with self._remarks.aside() as notes:
            vectoriser.under(mask, body[:-1])
        kinds_out = [code.register(var.type) for var in results]
        values = [
            code.convert(vectoriser.wide(v), r) for v, r in zip(results, kinds_out, strict=True)
        ]
        returned = tuple(part for value in values for part in value)
        body = prune((*code.code, action("keep", span, *returned)))[:-1]
        body += (ir.Return(returned, span=span),) * bool(returned)
        mentioned = traversal.mentions(body)
        variant = Variant(
            f"{function.name}_lanes",
            tuple(var for var in parameters if var in mentioned),
            tuple(
                v
                for var, r in zip(results, kinds_out, strict=True)
                for v in code.variables(var.name, r)
            ),
            body,
            span,
            function.docstring,
            function.pure,
            function.prelude,
        )
        used = [var in mentioned for var in parameters]
        return _Callee(variant, registers, kinds_out, code.masks, used, notes)


def _kind(argument: ir.Expr, caller: Vectoriser) -> _Kind:
    known = integer_value(argument)
    return (
        caller.shapes.varies(argument)
        if known is None
        else ir.Literal(known, builder.scalar(argument))
    )


def _is_harmless(root: ir.Function) -> bool:
    """Whether it may be called with no lane active."""
    return root.pure and not any(
        traversal.contains(function.body, ir.For, ir.While)
        or any(
            isinstance(e, ir.Element | ir.Lookup) for e in traversal.all_expressions(function.body)
        )
        for function in traversal.functions(root)
    )
