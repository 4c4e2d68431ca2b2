"""Atomic updates by many lanes at once, with the result of making them in the lanes' order."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from polykern.runtime.devices.sim.arithmetic import MEANINGS, cast
from polykern.runtime.devices.sim.lanes import Values, bits, starts
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir

_UPDATES: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_CROWD = 16  # past so many lanes on one address, it is quicker to treat it alone


def update(
    atomic: ir.Atomic, memory: Values, addresses: Values, operands: Sequence[Values]
) -> Values:
    """Gives the old values."""
    kind = atomic.kind
    if kind == "load":
        return memory[addresses]
    order = np.argsort(addresses, kind="stable")
    addresses, operands = addresses[order], [operand[order] for operand in operands]
    first = starts(addresses)
    counts = np.diff(first, append=len(addresses))
    old = np.empty(len(addresses), memory.dtype)

    crowded = (counts > _CROWD) & all(each.type is atomic.type for each in atomic.operands)
    for start, count in zip(first[crowded], counts[crowded], strict=True):
        run = slice(start, start + count)
        states = _states(kind, memory[addresses[run][:1]], [operand[run] for operand in operands])
        old[run], memory[addresses[start]] = states[:-1], states[-1]
    for turn in range(counts[~crowded].max(initial=0)):
        now = first[~crowded & (counts > turn)] + turn
        old[now] = memory[addresses[now]]
        memory[addresses[now]] = _next(atomic, old[now], [operand[now] for operand in operands])
    return old[np.argsort(order)]


def check(augmented: ir.Atomic, old: Values, operand: Values) -> None:
    """Finds the faults that the plain update would have had, such as an overflow."""
    own, common = augmented.type, builder.scalar(augmented.operands[0])
    operation = MEANINGS[ir.UPDATE_OPERATIONS[augmented.kind]]
    cast(operation(cast(old, own, common), operand), common, own)


def _next(atomic: ir.Atomic, old: Values, operands: Sequence[Values]) -> Values:
    if atomic.kind == "cas":
        return np.where(bits(old) == bits(operands[0]), operands[1], old)
    if atomic.kind not in _UPDATES:
        return operands[0]
    own, common = atomic.type, builder.scalar(atomic.operands[0])
    return _UPDATES[atomic.kind](old.astype(common.dtype), operands[0]).astype(own.dtype)


def _states(kind: ir.AtomicKind, initial: Values, operands: Sequence[Values]) -> Values:
    """Of one address: before each lane, and after the last."""
    states = np.concatenate((initial, operands[-1]))
    if kind in _UPDATES:
        return _UPDATES[kind].accumulate(states, dtype=states.dtype)
    lane = 0
    while kind == "cas" and lane < len(operands[0]):
        matches = np.flatnonzero(bits(operands[0][lane:]) == bits(states)[lane])
        winner = lane + int(matches[0]) if len(matches) else len(operands[0])
        states[lane : winner + 1] = states[lane]
        lane = winner + 1
    return states
