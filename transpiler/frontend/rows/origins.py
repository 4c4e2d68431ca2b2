"""Where a length comes from, through variables and helpers, back to the kernel's
arguments. It is worked out on demand, from what has been emitted so far."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

from polykern.transpiler.frontend.core.frame import Deferred, Frame
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.traversal import operands, statements


def origins(frame: Frame, expr: ir.Expr) -> list[ir.Expr]:
    """What it is computed from, other than constants. The length of a window is its own."""
    found, windows = [expr], frame.program.captures.axes.windows
    for each in reversed(frame.program.frames):
        received = (*each.parameters.values(), *each.needs.values())
        given = {part.var: part.kind for parameter in received for part in parameter.parts}
        found = _Function(each.open_blocks, windows).origins(found, given)
        found = [given[e].expr if isinstance(e, ir.Var) and e in given else e for e in found]
    return found


class _Function:
    def __init__(self, blocks: Iterable[Sequence[ir.Stmt]], kept: Container[int]) -> None:
        self._kept = kept  # the ids of expressions that are origins themselves
        self._assignments: dict[ir.Var, list[ir.Assign | ir.Invoke]] = defaultdict(list)
        for block in blocks:
            self._note(block)

    def _note(self, block: Sequence[ir.Stmt]) -> None:
        for statement in statements(tuple(block)):
            match statement:
                case ir.Assign(var):
                    self._assignments[var].append(statement)
                case ir.Invoke(results=results):
                    for var in results:
                        self._assignments[var].append(statement)
                case Deferred(statements=later):
                    self._note(later)

    def origins(self, exprs: Iterable[ir.Expr], parameters: Container[ir.Var]) -> list[ir.Expr]:
        found: list[ir.Expr] = []
        pending = [*exprs]
        seen: dict[int, ir.Expr] = {}
        while pending:
            if id(expr := pending.pop()) in seen or isinstance(expr, ir.Literal | ir.Constant):
                continue
            seen[id(expr)] = expr
            sources = None if id(expr) in self._kept else self._sources(expr)
            pending += sources or ()
            if sources is None or (isinstance(expr, ir.Var) and expr in parameters):
                found.append(expr)
        return found

    def _sources(self, expr: ir.Expr) -> list[ir.Expr] | None:
        match expr:
            case ir.Var() if expr in self._assignments:
                return [
                    source
                    for s in self._assignments[expr]
                    for source in (
                        [s.value]
                        if isinstance(s, ir.Assign)
                        else self._passed(s, s.results.index(expr))
                    )
                ]
            case ir.Call() if not expr.function.is_native:
                return [*self._passed(expr, 0)]
            case ir.Select(_, if_true, if_false):
                return [if_true, if_false]
            case ir.Op() | ir.Cast() | ir.Valid():
                return [*operands(expr)]
        return None

    def _passed(self, call: ir.Call | ir.Invoke, position: int) -> Iterator[ir.Expr]:
        """The origins of one of a helper's results, in its caller's terms."""
        function = call.function
        results = [
            s.values[position] for s in statements(function.body) if isinstance(s, ir.Return)
        ]
        given = dict(zip(function.parameters, call.arguments, strict=True))
        for origin in _Function([function.body], self._kept).origins(results, given):
            yield given.get(origin, origin) if isinstance(origin, ir.Var) else origin
