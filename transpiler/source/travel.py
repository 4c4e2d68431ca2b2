"""Has cloudpickle send each function with its source, and each kernel by value where it must.

cloudpickle sends bytecode, and polykern compiles text. A lambda may first meet polykern on the
worker, so nothing in its pickle could ask for the text: the pickler itself has to add it.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

from polykern.transpiler import structs
from polykern.transpiler.source import imported_text
from polykern.transpiler.source.wrappers import Wrapper


def extend_cloudpickle() -> None:
    """Now, or when it is imported. Ray, PySpark and older joblibs have copies of their own."""
    for name, module in list(sys.modules.items()):
        if _is_cloudpickle(name):
            _extend(module)
    imported_text.listeners.append(_extend_once_loaded)


def _is_cloudpickle(name: str) -> bool:
    return name.rpartition(".")[2] == "cloudpickle"


def _extend_once_loaded(spec: ModuleSpec) -> None:
    if _is_cloudpickle(spec.name) and spec.loader:
        loader: Any = _ExtendingLoader(spec.loader)
        spec.loader = loader


class _ExtendingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _extend(module)


def _extend(cloudpickle: ModuleType) -> None:
    pickler: Any = getattr(cloudpickle, "CloudPickler", None)
    usual = getattr(pickler, "reducer_override", None)
    if usual is None or usual.__module__ == __name__:  # a package and its module share the class
        return

    def reducer_override(self: object, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, Wrapper) and _goes_by_value(value, cloudpickle):
            return object.__new__, (kind,), value.__getstate__()
        if issubclass(kind, type) and structs.is_struct_class(value):
            structs.keep_hints(value)
        reduced = usual(self, value)
        if kind is FunctionType and reduced is not NotImplemented:
            from polykern.transpiler.source.packing import with_source

            return usual(self, with_source(value))
        return reduced

    pickler.reducer_override = reducer_override


def _goes_by_value(wrapper: Wrapper, cloudpickle: ModuleType) -> bool:
    """By cloudpickle's rule for a function: unless the worker can import it."""
    name, module = wrapper.__reduce__(), str(wrapper.__module__)
    if not isinstance(name, str):  # a bound method, which goes with its object
        return False
    registered = ["__main__", *cloudpickle.list_registry_pickle_by_value()]
    if not f"{module}.".startswith(tuple(f"{package}." for package in registered)):
        with contextlib.suppress(AttributeError):
            found: object = functools.reduce(getattr, name.split("."), sys.modules.get(module))
            return found is not wrapper
    return True
