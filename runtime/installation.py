"""polykern's own files, which may be in a folder, in a zip file or in a frozen program."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable

_COMPILER_FOLDERS = ("transpiler", "templates", "targets", "runtime")


def read_text(module: str, name: str) -> str:
    """A file beside a module. `importlib.resources` is too slow to import for a cached launch."""
    spec: Any = sys.modules[module].__spec__
    data: bytes = spec.loader.get_data(os.path.join(os.path.dirname(spec.origin), name))
    return data.decode()


def files_under(folder: Traversable, name: str) -> Iterator[tuple[str, Traversable]]:
    """Each with its path, which starts with `name`. Links are followed."""
    for entry in folder.iterdir():
        if not entry.is_dir():
            yield f"{name}/{entry.name}", entry
        elif entry.name != "__pycache__":
            yield from files_under(entry, f"{name}/{entry.name}")


def version_marks() -> list[object]:
    """What changes with any file that decides a kernel's text."""
    package = os.path.dirname(os.path.dirname(__file__))
    if os.path.isdir(package) and not _is_frozen():
        return [sorted(_stamps(os.path.join(package, folder))) for folder in _COMPILER_FOLDERS]
    # An archive's times may be fixed, and a frozen program may unpack itself at each start.
    from importlib import resources

    root = resources.files("polykern")
    files = (each for folder in _COMPILER_FOLDERS for each in files_under(root / folder, folder))
    return [*sorted((name, hashlib.sha256(file.read_bytes()).digest()) for name, file in files)]


def compiler_environment() -> dict[str, str]:
    """PyInstaller puts its own libraries first on the path, and they may be too old for a program
    of this machine's."""
    environment = dict(os.environ)
    if _is_frozen() and sys.platform == "linux":
        environment.pop("LD_LIBRARY_PATH", None)
        if original := environment.get("LD_LIBRARY_PATH_ORIG"):
            environment["LD_LIBRARY_PATH"] = original
    return environment


def _is_frozen() -> bool:
    return hasattr(sys, "_MEIPASS")


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    """Sizes and times, by which Python too trusts its bytecode: reading every file is slow."""
    for entry in os.scandir(folder):
        if not entry.is_dir():
            status = entry.stat()
            yield entry.name, status.st_size, status.st_mtime_ns
        elif entry.name != "__pycache__":
            yield from _stamps(entry.path)
