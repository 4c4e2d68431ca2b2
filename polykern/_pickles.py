"""A pickle names a function or a class by its module, and stored data must outlive a move.

So each public one says that its module is the public one. The pickles of version 0.1 have the
private paths of that time, and importing such a path gives a module that knows where they went.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# By the module that had them, where its names are now. Each is within `polykern`.
_MOVED = {
    "_arrays.array": ("", "asarray empty zeros"),
    "_arrays.counting": ("", "bincount"),
    "_arrays.elementwise": ("", "foreach map"),
    "_arrays.fusion": ("", "fuse"),
    "_arrays.matmul": ("", "matmul"),
    "_arrays.reduction": ("", ""),
    "_arrays.reduction.functions": (
        "",
        "all any argmax argmin count_nonzero mapreduce max mean min prod reduce sum",
    ),
    "_arrays.scans": ("", "cumprod cumsum scan"),
    "_arrays.searching": ("", "searchsorted"),
    "_arrays.selection": ("", "compress"),
    "_arrays.sorting": ("", "argsort sort sort_by_key"),
    "runtime.backends": (".backend", "register_device"),
    "runtime.contract": (
        ".backend",
        "Address Backend Compiler Driver Interoperable Program Properties",
    ),
    "runtime.copies": ("", "copy"),
    "runtime.pinned": ("", "pinned_empty"),
    "runtime.profile": (".runtime.tools.profiling", "Line Profile profile"),
    "runtime.streams": ("", "Event Stream"),
    "runtime.tuning": ("", ""),
    "runtime.tuning.tuned": ("", "autotune"),
    "transpiler.philox": (".random", "bits normal uniform"),
    "transpiler.types": (".transpiler.ir.types", "Member Scalar Struct"),
}


def publish(module: str, values: Iterable[tuple[str, Any]]) -> None:
    """Makes pickles name these by a public module, if they are ours and known there by name."""
    for name, value in values:
        is_ours = getattr(value, "__module__", "").startswith("polykern.")
        if is_ours and getattr(value, "__qualname__", "") == name:
            value.__module__ = module


def moved_from(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module whose names have moved."""
    home, names = _MOVED[module.removeprefix("polykern.")]

    def find(name: str) -> Any:
        if name not in names.split():
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"polykern{home}"), name)

    return find


class _FormerModules:
    """The last finder, so it is asked only for modules that are gone."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, rest = name.partition(".")
        loader: Any = self
        known = package == "polykern" and rest in _MOVED
        return ModuleSpec(name, loader, is_package=True) if known else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = moved_from(module.__name__)


sys.meta_path.append(_FormerModules())
