"""Pickles of `pk.Array` from version 0.1 name `_restore` in this module, so it cannot move."""

from __future__ import annotations

import sys
from typing import Any


def _restore(values: Any, device: Any) -> Any:
    return sys.modules["polykern"].asarray(values, device=device)
