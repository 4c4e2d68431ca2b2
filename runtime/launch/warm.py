"""The warm path: making a launch that is like an earlier one, without preparing it again.

Preparing takes about a hundred times as long as a small kernel does. So a launch that has run is
written down as a *route* (`routes.py`): the lookups and tests that tell whether a later call would
be prepared in the same way, and where its arguments then come from. A route never raises and never
guesses. At any doubt it declines, and the call is prepared in full.

A driver that has a compiled launcher follows its routes in C (`host_routes.py`), and the others'
are followed in Python (`device_routes.py`).
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from polykern.runtime.locks import COMPILING

if TYPE_CHECKING:
    from polykern.runtime.launch.preparing import Launch

# Given a call's arguments and keywords, makes the launch and returns True, or declines.
FastPath = Callable[[tuple[Any, ...], dict[str, Any]], bool]
# Routes, newest first, by a key that is quick to compute from a call and tells most calls apart.
Table = dict[object, tuple[Any, ...]]
# Gives a launch's key, its route, and what follows a table's routes of that kind; or else None.
Record = Callable[["Launch", Table], tuple[object, object, FastPath] | None]

MAX_ALIKE = 64  # routes with one key, which are tried in turn
MAX_KEYS = 1024


class WarmPath:
    """The routes of one kernel. Threads use it without a lock."""

    def __init__(self) -> None:
        self.follow: FastPath = _decline
        self._table: Table = {}
        self._followers: dict[bool, FastPath] = {}  # by whether it is compiled

    def __bool__(self) -> bool:
        return bool(self._table)

    def remember(self, launch: Launch) -> None:
        """Printing costs far more than preparing does, so it gets no route."""
        traits, plan = launch.device._context.traits, launch.plan
        if plan.prints or traits.interprets or launch.compilation.program is None:
            return
        table, compiled = self._table, traits.has_launcher
        if (recorded := _recorder(compiled)(launch, table)) is None:
            return
        key, route, follow = recorded
        table[key] = (route, *table.get(key, ())[: MAX_ALIKE - 1])
        for oldest in list(table)[:-MAX_KEYS]:
            table.pop(oldest, None)
        followers = self._followers
        followers[compiled] = follow
        # With one kind of route, as is usual, nothing comes between the kernel and its follower.
        both = len(followers) > 1
        self.follow = (
            functools.partial(_either, followers[True], followers[False]) if both else follow
        )


def _decline(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return False


def _either(
    first: FastPath, second: FastPath, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> bool:
    return first(args, kwargs) or second(args, kwargs)


@functools.cache
def _recorder(compiled: bool) -> Record:
    """Imported on first use, so that `import polykern` does without both."""
    with COMPILING:
        if compiled:
            from polykern.runtime.launch.host_routes import record
        else:
            from polykern.runtime.launch.device_routes import record

    return record
