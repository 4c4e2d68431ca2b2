"""The error for source that a vendor's compiler rejects."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from polykern.targets.emitted import Emitted
from polykern.transpiler.errors import CompileError, InternalError, Span

_LOG_CHARACTERS = 2000


class RejectedError(InternalError):
    compiler: str
    folder: Path
    log: str


def rejected(compiler: str, file_name: str, text: str, log: str) -> InternalError:
    """Keeps the source and the log, in a folder that the error names."""
    import tempfile

    folder = Path(tempfile.mkdtemp(prefix="polykern-rejected-"))
    (folder / file_name).write_text(text, encoding="utf-8")
    (folder / "log.txt").write_text(log, encoding="utf-8")
    error = RejectedError(
        f"{compiler} rejected polykern's code. This is a bug in polykern, not in "
        f"your kernel: please report it with the files in {folder}\n{log[:_LOG_CHARACTERS]}"
    )
    error.compiler, error.folder, error.log = compiler, folder, log
    return error


@contextlib.contextmanager
def blaming_vendor_code(sources: Sequence[Emitted]) -> Iterator[None]:
    """Around compiling: where the text holds the user's own code, that is the likely fault."""
    try:
        yield
    except RejectedError as error:
        natives = {native: source for source in sources for native in source._natives}
        if not natives:
            raise
        named = [n for n, source in natives.items() if _is_named(n[1], source, error.log)]
        (name, span), *others = named or natives
        raise CompileError(
            f"{error.compiler} rejected the vendor code of `{name}`:\n"
            + error.log[:_LOG_CHARACTERS].strip(),
            span,
            f"correct its code or its `includes`; the whole file and log are in {error.folder}",
            [(f"or that of `{other}`:", place) for other, place in others],
        ) from None


def _is_named(span: Span, source: Emitted, log: str) -> bool:
    """Whether the log quotes a line of this function, or gives its number for an error."""
    numbers = set(map(int, re.findall(r"(?m)^(?=.*\berror\b).*?[:(](\d+)[:)]", log)))
    lines = zip(source.text.split("\n"), source.source_map, strict=False)
    return any(
        number in numbers or (line.strip().endswith(";") and line.strip() in log)
        for number, (line, origin) in enumerate(lines, 1)
        if origin == (span.file, span.line)
    )
