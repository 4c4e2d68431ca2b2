"""Keeps a second SYCL runtime, such as that of PyTorch's XPU build, from crashing the process.

Two releases whose libraries have one name are no danger: the loader gives both users the first.
"""

from __future__ import annotations

import contextlib
import re
import sys
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, NoReturn

from polykern.transpiler.errors import DeviceError

_NAME = r"libsycl\.so\.\d+"
_ADVICE = (
    "use `opencl` for the same devices, run the two in separate processes, "
    "or put the icpx of that runtime's release on the PATH"
)


def loaded() -> list[Path]:
    """The SYCL runtimes in this process."""
    with contextlib.suppress(OSError):
        maps = Path("/proc/self/maps").read_text("utf-8", "surrogateescape")
        return list(map(Path, dict.fromkeys(re.findall(rf" (/.*/{_NAME}[.\d]*)", maps))))
    return []


def clash(other: Path, own: Path) -> str:
    return (
        f"this process has already loaded another SYCL runtime, {other}, as PyTorch's XPU build "
        f"does, and it cannot also hold icpx's, {own}: {_ADVICE}"
    )


def claim(own: Path) -> None:
    """Before loading this runtime."""
    for other in loaded():
        if _name(other) != _name(own):
            raise DeviceError(clash(other, own))
    if (guard := _TorchGuard(own)) not in sys.meta_path:
        sys.meta_path.insert(0, guard)


def _name(library: Path) -> list[str]:
    return re.findall(_NAME, library.name)


@dataclass
class _TorchGuard:
    """A finder and a loader of modules. Finding PyTorch stays harmless: only loading it fails."""

    own: Path

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "torch" and loaded() else None
        if not (spec and spec.origin):
            return None
        library = Path(spec.origin).parent / "lib/libc10_xpu.so"  # which other builds lack
        needed = library.is_file() and re.search(_NAME.encode(), library.read_bytes())
        if not needed or [needed[0].decode()] == _name(self.own):
            return None
        spec.loader = self  # type: ignore[assignment]
        return spec

    def create_module(self, _: object) -> NoReturn:
        raise DeviceError(
            "PyTorch's XPU build brings a SYCL runtime of its own, and a process cannot hold two: "
            f"polykern has loaded {self.own}, for `sycl` or for pk.devices(). "
            f"Import torch first; then {_ADVICE}"
        )

    exec_module = create_module
