"""What was measured, as the cache's folder keeps it.

A record is JSON: {"version": 1, "trials": [[choice, seconds or null, reason], ...]}. Its key holds
nothing of polykern's own version, so it outlives an upgrade.
"""

from __future__ import annotations

import json
from typing import NamedTuple

from polykern.runtime.compile import cache

VERSION = 1
_VARIANT = "tuning"


class Trial(NamedTuple):
    choice: str  # as in "group_size=256, TILE=16"
    seconds: float | None = None
    reason: str = ""  # why it could not run


def read(key: str) -> list[Trial] | None:
    """None if there is no record, or only one from a later version."""
    data = dict(cache.read(key)).get(_VARIANT)
    record = json.loads(data) if data else {}
    if record.get("version") != VERSION:
        return None
    cache.mark_used(key, _VARIANT)
    return [Trial(*trial) for trial in record["trials"]]


def write(key: str, trials: list[Trial]) -> None:
    cache.write(key, _VARIANT, json.dumps({"version": VERSION, "trials": trials}).encode())
