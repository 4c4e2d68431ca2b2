"""What polykern's decorators make of a function."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

from polykern.transpiler.source.texts import remember


class Wrapper:
    """Stands in for a function, and is copied and pickled as one is: as itself, and by name.

    Where cloudpickle would send a function by value, it sends the wrapper's state too. That is all
    its attributes, but those that `_start` sets.
    """

    __name__: str
    __qualname__: str

    def __init__(self, function: FunctionType) -> None:
        functools.update_wrapper(self, function)  # type: ignore[arg-type]
        self.__wrapped__ = function
        remember(function)
        self._start()

    def _start(self) -> None:
        """Sets what belongs to one process, such as caches and locks. It reads no attribute."""

    def __reduce__(self) -> str | tuple[Any, ...]:
        return self.__qualname__

    def __getstate__(self) -> dict[str, Any]:
        blank = object.__new__(type(self))
        blank._start()
        return {name: value for name, value in vars(self).items() if name not in vars(blank)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start()
