"""Collects what the vectoriser says of a kernel's slow lines, and keeps what a user should hear."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from polykern.targets.cpu.groups.ids import subgroup_part
from polykern.targets.cpu.groups.lane_formulas import Formulas
from polykern.targets.emitted import Remark, Slowness
from polykern.transpiler import library
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal

_LIBRARY = os.path.join(os.path.dirname(library.__file__), "")


@dataclass(frozen=True)
class Usually(ir.If, operands="condition", blocks="then otherwise"):
    """Its `otherwise` is for rarer cases, such as an array's edges, of which nothing is said."""


class Note(NamedTuple):
    span: Span
    what: Slowness
    reason: str


class Remarks:
    def __init__(self) -> None:
        self._notes: list[Note] = []

    def add(self, span: Span, what: Slowness, reason: str) -> None:
        self._notes.append(Note(span, what, reason))

    @contextlib.contextmanager
    def aside(self) -> Iterator[list[Note]]:
        """What is added meanwhile goes to this list alone."""
        outer, self._notes = self._notes, []
        yield self._notes
        self._notes = outer

    def add_call(self, call: Span, notes: Iterable[Note]) -> None:
        """The notes of a helper. Those in polykern's own belong to the line that calls it."""
        self._notes += (n._replace(span=call) if _is_own(n.span) else n for n in notes)

    def of_kernel(self, kernel: Span, regions: ir.Block, lane: ir.Var) -> tuple[Remark, ...]:
        """In the order of their lines. `regions` is the kernel's body, with its guards whole."""
        notes, self._notes = self._notes, []
        self.add_call(kernel, notes)
        lone = _for_one_lane(regions, lane) if notes else set()
        remarks = (
            Remark(span.file, span.line, span.text.strip(), what, reason)
            for span, what, reason in self._notes
            if what == "is not vectorised" or span not in lone
        )
        return tuple(sorted(dict.fromkeys(remarks), key=lambda r: (r.file, r.line)))


def _is_own(span: Span) -> bool:
    return not span.file or span.file.startswith(_LIBRARY)


def _for_one_lane(body: ir.Block, lane: ir.Var) -> set[Span]:
    """The statements that are only under a test such as `lid == 0`, and so lose nothing."""
    lone: set[Span] = set()
    others: set[Span] = set()

    def visit(block: ir.Block, formulas: Formulas | None) -> None:
        for statement in block:
            if isinstance(statement, ir.For) and statement.counter is lane:
                visit(statement.body, Formulas(statement.body, [lane]))
                continue
            others.update([] if traversal.blocks(statement) else [statement.span])
            for inner, holds in zip(traversal.blocks(statement), (True, False), strict=False):
                test = statement.condition if isinstance(statement, ir.If) else None
                if test and formulas and _picks_one(test, holds, formulas):
                    lone.update(s.span for s in traversal.statements(inner))
                else:
                    visit(inner, formulas)

    visit(body, None)
    return lone - others


def _picks_one(condition: ir.Expr, holds: bool, formulas: Formulas) -> bool:
    """Whether it has this outcome in at most one lane of a row, or of a subgroup."""
    match formulas.resolve(condition):
        case ir.Op("logical_not", (operand,)):
            return _picks_one(operand, not holds, formulas)
        case ir.Op(name, operands) if name == ("logical_and" if holds else "logical_or"):
            return any(_picks_one(operand, holds, formulas) for operand in operands)
        case ir.Op(name, operands) if name == ("eq" if holds else "ne"):
            varying = [formulas.resolve(each) for each in operands if formulas.varies(each)]
            return len(varying) == 1 and (
                bool(formulas.slope(varying[0])) or subgroup_part(varying[0], formulas) == "lane"
            )
    return False
