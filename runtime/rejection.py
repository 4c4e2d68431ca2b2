"""The error for source that a vendor's compiler rejects."""

from __future__ import annotations

import tempfile
from pathlib import Path

from polykern.transpiler.errors import InternalError


def rejected(compiler: str, file_name: str, text: str, log: str) -> InternalError:
    """Keeps the source and the log, in a folder that the error names."""
    folder = Path(tempfile.mkdtemp(prefix="polykern-rejected-"))
    (folder / file_name).write_text(text, encoding="utf-8")
    (folder / "log.txt").write_text(log, encoding="utf-8")
    return InternalError(
        f"{compiler} rejected polykern's code. This is a bug in polykern, not in "
        f"your kernel: please report it with the files in {folder}\n{log[:2000]}"
    )
