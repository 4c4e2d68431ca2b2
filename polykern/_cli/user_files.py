"""Runs a user's file, and finds the kernels in it."""

from __future__ import annotations

import contextlib
import runpy
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from polykern._arrays.elementwise.fusion import Fused
from polykern.runtime.kernel import Kernel
from polykern.transpiler.errors import Error

_MODULE_NAME = "__polykern__"  # not "__main__", and no real module's name

Found = Kernel | Fused


def run_file(file: Path) -> dict[str, Any]:
    """The file's globals. It imports its siblings, or from its package, as it usually would."""
    if not file.is_file():
        raise Error(f"{file} is a pipe or a device: save the kernels in a file")
    path = file.absolute()
    root = folder = path.resolve().parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    name = ".".join([*folder.relative_to(root).parts, _MODULE_NAME])
    # Restored afterwards, so that a sibling hides none of the modules that polykern loads later.
    search_path, arguments = sys.path, sys.argv
    sys.path, sys.argv = [str(root), str(folder), *search_path], [str(path)]
    try:
        # What it prints must not end up in piped source.
        with contextlib.redirect_stdout(sys.stderr), contextlib.chdir("."):
            return runpy.run_path(str(path), run_name=name)
    except SystemExit:
        raise Error(
            f"{file} exits while it is imported\n"
            'hint: put its script under `if __name__ == "__main__":`'
        ) from None
    except Exception as error:
        raise Error(f"cannot import {file}: {_describe(error, root)}") from None
    finally:
        sys.path, sys.argv = search_path, arguments


def _describe(error: Exception, root: Path) -> str:
    """The error, and the last of the user's own lines that led to it."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        place = f"  {error.filename}:{error.lineno}\n    {(error.text or '').strip()}"
        return f"{type(error).__name__}: {error.msg}\n{place.rstrip()}"
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if frame.name == "<module>" and path.is_absolute() and path.resolve().is_relative_to(root):
            return f"{text}\n  {frame.filename}:{frame.lineno}\n    {frame.line}"
    return text


def look_up(dotted: str, names: Mapping[str, Any]) -> Any:
    """Raises `KeyError` or `AttributeError`."""
    first, *attributes = dotted.split(".")
    value = names[first]
    for attribute in attributes:
        value = getattr(value, attribute)
    return value


def find_kernels(file: Path, names: Mapping[str, Any], wanted: str | None) -> dict[str, Found]:
    """The wanted kernel, or else each of the file's, by the name that it has there. Fused functions
    count if they are asked for, or if there is no kernel."""
    kernels = _own(Kernel, names) or _own(Fused, names)
    if wanted is None:
        if not kernels:
            raise Error(
                f"{file} has no kernel at its top level\n"
                "hint: decorate a function with @pk.kernel, or name one in a class: -k Class.name"
            )
        return kernels
    try:
        found = look_up(wanted, names)
    except (KeyError, AttributeError):
        known = f"its kernels are {', '.join(kernels)}" if kernels else "it has none"
        raise Error(f"{file} has no kernel called `{wanted}`: {known}") from None
    if not isinstance(found, Found):
        raise Error(f"`{wanted}` in {file} is not a kernel\nhint: decorate it with @pk.kernel")
    return {wanted: found}


def _own(kind: type[Found], names: Mapping[str, Any]) -> dict[str, Found]:
    """Each under its first name. Imported ones count only in a file that has no others."""
    first_names: dict[Found, str] = {}
    for name, value in names.items():
        if isinstance(value, kind):
            first_names.setdefault(value, name)
    own = {name: kernel for kernel, name in first_names.items() if not _is_imported(kernel)}
    return own or {name: kernel for kernel, name in first_names.items()}


def _is_imported(kernel: Found) -> bool:
    home = sys.modules.get(kernel.__module__)  # the file's own module is there no longer
    return home is not None and any(value is kernel for value in vars(home).values())
