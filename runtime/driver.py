"""What it takes to run kernels on a kind of device: a compiler and a binding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from polykern.runtime.launch import Launch
    from polykern.targets.emitted import Emitted, LaunchPlan

# Given a call's arguments and keywords, makes the launch and returns True, or declines.
Shortcut = Callable[[tuple[Any, ...], dict[str, Any]], bool]


class Compiler(Protocol):
    @property
    def identity(self) -> str:
        """Everything about the compiler and the hardware that can change a binary."""

    def compile(self, sources: Sequence[Emitted]) -> list[bytes]: ...


class Program(Protocol):
    """A loaded kernel. It is unloaded when it is collected."""

    def run(self, values: Sequence[Any], extent: tuple[int, ...]) -> None:
        """Takes a NumPy array or a Python number for each of the plan's parameters."""

    def shortcut(self, launch: Launch, previous: Shortcut | None) -> Shortcut | None:
        """A faster way to make launches like this one, and those that `previous` makes."""


class Binding(Protocol):
    def preparing(self) -> AbstractContextManager[None]:
        """Entered around compiling, so that a slow start can happen meanwhile."""

    def load(self, binary: bytes, plan: LaunchPlan) -> Program: ...


class Driver(NamedTuple):
    target: str
    compiler: Compiler
    binding: Binding
