"""Refuses a barrier that only part of a group may reach."""

from __future__ import annotations

from polykern.transpiler import ir, traversal
from polykern.transpiler.analysis.uniformity import Level, Uniformity, uniformity
from polykern.transpiler.errors import CompileError

_CAPTIONS = {
    ir.If: "this condition can differ between the work-items of a group",
    ir.While: "this loop's condition can differ between the work-items of a group",
    ir.For: "this loop's range can differ between the work-items of a group",
    ir.Return: "some work-items may have returned here",
    ir.Break: "some work-items may have left the loop here",
    ir.Continue: "some work-items may have skipped the rest of the loop's body here",
}
_LOOP_ADVICE = (
    "give the loop bounds that the whole group shares, and guard the work inside it with an `if`"
)
_ADVICE = {
    ir.If: "move the barrier out of the `if`, and guard only the work before and after it",
    ir.While: _LOOP_ADVICE,
    ir.For: _LOOP_ADVICE,
}
_EXIT_ADVICE = "in place of leaving early, guard the work with an `if` that the barrier is outside"
_PROMISE = "if the whole group does agree on what is tested, wrap it in pk.uniform(...)"


def check_barriers(kernel: ir.Kernel) -> ir.Kernel:
    bodies = (function.body for function in traversal.functions(kernel.function))
    if any(isinstance(s, ir.Barrier) for body in bodies for s in traversal.statements(body)):
        levels = uniformity(kernel.function, kernel.group_size)
        if any(level is not Level.GROUP for level in levels.barriers().values()):
            raise _explain(levels)
    return kernel


def _explain(levels: Uniformity) -> CompileError:
    """Follows the calls from the kernel down to a barrier that is at fault."""
    calls: list[ir.Invoke] = []
    causes: list[ir.Stmt] = []
    while True:
        site = next(step.statement for step, level in levels.barriers().items() if causes or level)
        if not causes and levels.control(site) is not Level.GROUP:
            causes = levels.causes(site)
        if not isinstance(site, ir.Invoke):
            break
        calls.append(site)
        levels = levels.inside(site)

    related = [(f"`{call.function.name}` is called here", call.span) for call in reversed(calls)]
    related += [(_CAPTIONS[type(cause)], cause.span) for cause in causes]
    return CompileError(
        "every work-item of a group must reach this barrier, but some may not",
        site.span,
        f"{_ADVICE.get(type(causes[0]), _EXIT_ADVICE)}; or, {_PROMISE}",
        related,
    )
