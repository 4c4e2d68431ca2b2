"""What the compiler and the driver both need of pyopencl."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from polykern.transpiler.errors import DeviceError


@contextlib.contextmanager
def reporting(cl: Any) -> Iterator[None]:
    """Turns pyopencl's errors into ours."""
    try:
        yield
    except cl.Error as error:
        raise DeviceError(f"OpenCL: {error}") from None


def version(text: str) -> tuple[int, int]:
    """From `OpenCL 3.0 ...` or `OpenCL C 1.2 ...`."""
    found = re.search(r"(\d+)\.(\d+)", text)
    return (int(found[1]), int(found[2])) if found else (0, 0)
