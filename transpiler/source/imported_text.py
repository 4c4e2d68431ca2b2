"""Keeps the text of the user's modules as it is when they are imported.

A kernel is compiled from source, perhaps long after its helpers' files were imported and then
edited. Most edits show against the bytecode, but one to a local's annotation leaves no trace there.
Installed packages are not watched: they are large, and nobody edits them.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_KEPT = "_polykern_source"  # on a module's spec, so that a reload brings its own
_INSTALLED = (f"python{sys.version_info.major}.{sys.version_info.minor}", "-packages")

listeners: list[Callable[[ModuleSpec], None]] = []  # each hears of a module that is about to load


class _Watcher:
    """A finder that finds nothing itself: it passes on what those after it find."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                for listener in (_keep, *listeners):
                    listener(spec)
                return spec
        return None


def watch() -> None:
    """From now on, and for the modules that are already there."""
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and (spec := vars(module).get("__spec__")):
            _keep(spec)
    if PathFinder in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Watcher())


def of_module(names: Mapping[str, Any], file: str) -> bytes | None:
    """`names` are the module's globals."""
    spec: Any = names.get("__spec__")
    return getattr(spec, _KEPT, None) if getattr(spec, "origin", None) == file else None


def _keep(spec: ModuleSpec) -> None:
    loader, file = spec.loader, spec.origin or ""
    is_users = not (_INSTALLED[0] in file or _INSTALLED[1] in file)
    if isinstance(loader, SourceFileLoader) and is_users and spec.name.split(".")[0] != "polykern":
        with contextlib.suppress(OSError):  # importing it will say so
            setattr(spec, _KEPT, loader.get_data(file))
