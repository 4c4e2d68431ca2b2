"""Keeps `torch.compile` out of polykern's own code.

Its tracer, Dynamo, follows each call into the bytecode, and also takes over any new frame with a
tensor. It must be told to do neither before it first meets polykern, when nothing of polykern's
would run to tell it. So this module notices when Dynamo is imported.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
import types
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from typing import Any

_DYNAMO = "torch._dynamo"
# The language's own functions, such as `pk.cdiv`, are plain Python that Dynamo may follow.
_OPAQUE = ("polykern.runtime.", "polykern._arrays.", "polykern._operators.", "polykern._lazy")
_OPERATORS, _TRACED_OPERATORS = (
    "polykern._operators.operators",
    "polykern._operators.pytorch.dynamo",
)
# So are these, for the call of an operator.
_FOLLOWED = (_TRACED_OPERATORS, "polykern._operators.patterns", "polykern._operators.pytorch.forms")
_BINDING = "Operator.__get__"
_REASON = (
    "polykern's work cannot be part of the graph, unless it is done in a function that you "
    "decorate with `@pk.op`"
)

_seen = set(_FOLLOWED)  # modules
_has_started = False


def hide_new_modules() -> None:
    """A call of any of their functions then breaks the graph, and runs as it would uncompiled."""
    if not _has_started:
        return
    if _OPERATORS in sys.modules:
        importlib.import_module(_TRACED_OPERATORS)
    for name, module in list(sys.modules.items()):
        if name.startswith(_OPAQUE) and name not in _seen:
            _seen.add(name)
            for function in _functions(module, name):
                _hide(function)


def _hide(function: types.FunctionType) -> None:
    """As `torch.compiler.disable`, but with no wrapper, which would slow every launch."""
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    if not (hasattr(function, "_torchdynamo_inline") or function.__qualname__ == _BINDING):
        vars(function).update(_torchdynamo_disable=True, _torchdynamo_disable_msg=_REASON)


def _functions(owner: object, module: str) -> Iterator[types.FunctionType]:
    """Those of a module and its classes. A public one names `polykern` as its module."""
    for member in list(vars(owner).values()):
        value = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if isinstance(value, types.FunctionType) and value.__globals__.get("__name__") == module:
            yield value
        elif isinstance(value, type) and isinstance(owner, types.ModuleType):
            yield from _functions(value, module)


def _start() -> None:
    global _has_started
    try:
        _has_started = True
        hide_new_modules()
    except Exception as error:  # which must not stop a program that compiles no launch
        _has_started = False
        warnings.warn(f"polykern does not work with this torch.compile: {error!r}", stacklevel=2)


class _Watch:
    """The first finder. It lets the others find Dynamo, and adds a step after its loading."""

    _is_asking = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != _DYNAMO or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: types.ModuleType) -> None:
        self._loader.exec_module(module)
        _start()


def watch() -> None:
    if sys.modules.get(_DYNAMO):
        _start()
    else:
        sys.meta_path.insert(0, _Watch())
