"""The variables of one call, for a batch of work-items."""

from __future__ import annotations

import numpy as np

from polykern.runtime.devices.sim.lanes import Lanes, Values, dtype_of, forbid
from polykern.transpiler.checks import unassigned
from polykern.transpiler.ir import nodes as ir


class Variables:
    def __init__(self, batch: int, callers: int) -> None:
        self._batch = batch
        self._callers = callers  # the lanes that made the call
        self._values: dict[ir.Var, Values] = {}
        self._unassigned: dict[ir.Var, Values] = {}  # where, if in any of those

    def assign(self, var: ir.Var, values: Values, lanes: Lanes) -> None:
        held = self._held(var)
        held[self._index(lanes)] = values
        if len(lanes) == self._callers:
            self._unassigned.pop(var, None)
        elif var in self._unassigned:
            self._unassigned[var][lanes] = False

    def read(self, var: ir.Var, lanes: Lanes) -> Values:
        """The result is good until the variable is next assigned."""
        held = self._held(var)
        if var in self._unassigned:
            name = var.slot.partition(".")[0] if var.slot else var.name
            forbid(
                self._unassigned[var][lanes],
                lambda _: unassigned(name),
                f"give `{name}` a value before the `if` or the loop that assigns it",
            )
        return held[self._index(lanes)]

    def contents(self) -> list[bytes]:
        return [values.tobytes() for values in self._values.values()]

    def _index(self, lanes: Lanes) -> Lanes | slice:
        return slice(None) if len(lanes) == self._batch else lanes

    def _held(self, var: ir.Var) -> Values:
        if var not in self._values:
            self._values[var] = np.zeros(self._batch, dtype_of(var.type))
            if var.slot or not var.generated:
                self._unassigned[var] = np.ones(self._batch, np.bool_)
        return self._values[var]
