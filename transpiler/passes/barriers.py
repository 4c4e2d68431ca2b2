"""Refuses a barrier, or a group or subgroup operation, that some of its work-items may miss."""

from __future__ import annotations

from polykern.transpiler.analysis.uniformity import (
    Level,
    Uniformity,
    agreed_operand,
    uniformity,
)
from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal

_CAPTIONS = {
    ir.If: "this condition can differ between the work-items of a {scope}",
    ir.While: "this loop's condition can differ between the work-items of a {scope}",
    ir.For: "this loop's range can differ between the work-items of a {scope}",
    ir.Return: "some work-items may have returned here",
    ir.Break: "some work-items may have left the loop here",
    ir.Continue: "some work-items may have skipped the rest of the loop's body here",
}
_LOOP_ADVICE = (
    "give the loop bounds that the whole {scope} shares, and guard the work inside it with an `if`"
)
_ADVICE = {
    ir.If: "move {it} out of the `if`, and guard only the work before and after it",
    ir.While: _LOOP_ADVICE,
    ir.For: _LOOP_ADVICE,
}
_EXIT_ADVICE = "in place of leaving early, guard the work with an `if` that {it} is outside"
_PROMISE = "or, if the whole {scope} does agree on {what}, wrap it in pk.uniform(...)"


def check_barriers(kernel: ir.Kernel) -> ir.Kernel:
    functions = traversal.functions(kernel.function)
    if any(map(_cooperates, functions)):
        for function in functions:
            if isinstance(function.meaning, ir.Collective):
                _check_operator(function)
        levels = uniformity(kernel.function, kernel.group_size)
        if not all(met for _, met in levels.demands()):
            raise _explain(levels)
    return kernel


def _cooperates(function: ir.Function) -> bool:
    return any(map(_operation, traversal.statements(function.body)))


def _operation(statement: ir.Stmt) -> str | None:
    """The name that the user calls it by, if work-items must reach a statement together."""
    match statement:
        case ir.Barrier(scope):
            return "barrier" if scope == "group" else "subgroup_barrier"
        case ir.Exchange(kind):
            return kind
        case ir.Invoke(ir.Function(meaning=ir.Collective(scope, kind))):
            return f"{scope}_{kind}"
    return None


def _check_operator(collective: ir.Function) -> None:
    """The user's functions under a collective are its `op` and what that calls."""
    for function in traversal.functions(collective)[:-1]:
        for statement in traversal.statements(() if function.prelude else function.body):
            if name := _operation(statement):
                raise CompileError(
                    f"the `op` of a reduction or a scan cannot use `pk.{name}()`, "
                    "because only some work-items call it",
                    statement.span,
                    "compute the result of `op` from its two arguments alone",
                )


def _explain(levels: Uniformity) -> CompileError:
    """Follows the calls from the kernel down to an operation that is at fault."""
    demand = next(demand for demand, met in levels.demands() if not met)
    level = demand.level
    sites: list[ir.Stmt] = []  # in the user's own functions, as `causes` are
    causes: list[ir.Stmt] = []
    missed, in_prelude = False, False
    while True:
        site = demand.statement
        if not in_prelude:
            sites.append(site)
        if not missed and levels.control(site) > level:
            missed, causes = True, [] if in_prelude else levels.causes(demand)
        if name := _operation(site):
            break
        assert isinstance(site, ir.Invoke)
        levels, in_prelude = levels.inside(site), site.function.prelude
        demand = next(d for d, met in levels.demands() if d.level is level and (missed or not met))

    scope = level.name.lower()
    if missed:
        it = "the barrier" if name == "barrier" else f"`pk.{name}()`"
        this = "barrier" if name == "barrier" else it
        message = f"every work-item of a {scope} must reach this {this}, but some may not"
        advice = _ADVICE.get(type(causes[0] if causes else None), _EXIT_ADVICE)
        hint = f"{advice}; {_PROMISE}".format(it=it, scope=scope, what="what is tested")
    else:
        causes = [] if in_prelude else levels.causes(demand, agreed_operand(site))
        operand = {"group_broadcast": "linear_id", "shuffle_xor": "mask"}.get(name, "delta")
        message = (
            f"the `{operand}` of `pk.{name}()` must be the same for every work-item of a {scope}, "
            "but it can differ"
        )
        advice = (
            "to let each read from a different work-item, use an array from pk.shared"
            if level is Level.GROUP
            else "to let each lane choose its own source, use pk.shuffle(v, lane)"
        )
        hint = f"{advice}; {_PROMISE}".format(scope=scope, what=f"`{operand}`")
    return CompileError(message, sites[-1].span, hint, _related(sites[:-1], causes, scope))


def _related(calls: list[ir.Stmt], causes: list[ir.Stmt], scope: str) -> list[tuple[str, Span]]:
    related = [
        (f"`{call.function.name}` is called here", call.span)
        for call in reversed(calls)
        if isinstance(call, ir.Invoke)
    ]
    return related + [(_CAPTIONS[type(c)].format(scope=scope), c.span) for c in causes]
