"""What a statement may do besides assigning variables and jumping.

Each statement declares its `effects`. They include those of the statements nested in it
and of the functions that it calls, so "may this be dropped or moved?" and "does this wait for
other work-items?" are each one test, such as `loop.effects & Effect.WAITS`.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import Flag, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from polykern.transpiler.ir.statements import Stmt


class Effect(Flag):
    NONE = 0
    OWN_STORE = auto()  # to a private array of the same function, which no caller sees
    STORE = auto()  # to any other memory
    ATOMIC = auto()
    FENCE = auto()
    ORDERS_MEMORY = auto()  # afterwards, the user's arrays may show what other work-items stored
    WAITS_FOR_GROUP = auto()
    WAITS_FOR_SUBGROUP = auto()
    PRINT = auto()
    ASSERT = auto()
    VENDOR_CODE = auto()  # runs the user's own, of which no pass can see the inside
    IMPURE_CALL = auto()  # whether or not the callee's body shows why

    STORES = OWN_STORE | STORE
    WAITS = WAITS_FOR_GROUP | WAITS_FOR_SUBGROUP
    PURE = OWN_STORE | VENDOR_CODE | ORDERS_MEMORY  # all that a pure function's body may have


def effects_of(statements: Iterable[Stmt]) -> Effect:
    total = none = Effect.NONE
    for statement in statements:
        if statement.effects is not none:  # most have none, and joining flags is slow
            total |= statement.effects
    return total
