"""IPython's `%autoreload`, which brings old functions up to date but not what wraps them."""

from __future__ import annotations

import sys

_kinds: set[type] = set()


def follow_reloads(kind: type) -> None:
    """Has an old object of this class become the new one of its name. Call it whenever one is made:
    a reload makes the new object before it looks for a rule."""
    _kinds.add(kind)
    rules = getattr(sys.modules.get("IPython.extensions.autoreload"), "UPDATE_RULES", None)
    if rules is not None and (_are_alike, _become) not in rules:
        rules.append((_are_alike, _become))


def _are_alike(old: object, new: object) -> bool:
    return any(isinstance(old, kind) and isinstance(new, kind) for kind in _kinds)


def _become(old: object, new: object) -> None:
    old.__class__, old.__dict__ = type(new), vars(new)
