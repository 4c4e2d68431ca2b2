"""The disk cache: checksummed files in one private folder.

A file appears whole, by a rename, so processes need no lock. Whatever cannot be read or
written is a miss.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from polykern.runtime import settings

MAX_VARIANTS = 64  # under one key, since a lookup may read them all

_MAGIC = b"polykern cache 1\n"
_OURS = re.compile(r"[0-9a-f]{32}-[0-9a-z_]+\.(pkc|pkc-partial)")
_STALE_AGE = 600  # seconds, after which a partial file must be that of a killed process
_warned: set[Path] = set()
# Measuring a full folder takes longer than compiling does. So by folder and limit, this has the
# bytes that may be written before measuring again: only a share of the limit, as others write too.
_room: dict[tuple[Path, int], int] = {}
_SHARES = 16


class Summary(NamedTuple):
    folder: Path
    entries: int
    size: int  # in bytes, like the limit
    limit: int
    problem: str | None  # why the folder is not used


def summary() -> Summary:
    folder = settings.cache_folder()
    sizes = [status.st_size for _, status in _files(folder)]
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    problem = _problem(folder) or (None if writable else "it cannot be written")
    return Summary(folder, len(sizes), sum(sizes), settings.cache_limit(), problem)


def clear() -> Summary:
    """Removes our files and no others, and says what there was. Raises `OSError`."""
    before = summary()
    for path, _ in _files(before.folder):
        Path(path).unlink(missing_ok=True)
    return before


def read(key: str) -> Iterator[tuple[str, bytes]]:
    """The name and contents of each sound variant under a key, most recently used first."""
    folder = settings.cache_folder()
    for path, _ in _files(folder, key) if _trusted(folder) else ():
        try:
            with open(path, "rb") as file:
                status, data = os.fstat(file.fileno()), file.read()
        except OSError:
            continue
        contents = data[len(_MAGIC) + hashlib.sha256().digest_size :]
        if _is_private(status) and data == _sealed(path.name, contents):
            yield Path(path).stem.partition("-")[2], contents


def mark_used(key: str, variant: str) -> None:
    with contextlib.suppress(OSError):
        os.utime(settings.cache_folder() / f"{key}-{variant}.pkc")


def write(key: str, variant: str, contents: bytes) -> None:
    folder, limit = settings.cache_folder(), settings.cache_limit()
    name = f"{key}-{variant}.pkc"
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _trusted(folder):
            return
        with _temporary(folder, data := _sealed(name, contents)) as partial:
            os.replace(partial, folder / name)
        for path, _ in _files(folder, key)[MAX_VARIANTS:]:
            Path(path).unlink(missing_ok=True)
        room = _room.get((folder, limit), 0) - len(data)
        _room[folder, limit] = room if room >= 0 else min(_evict(folder, limit), limit // _SHARES)


@contextlib.contextmanager
def scratch_file(contents: bytes) -> Iterator[str]:
    """A file to load code from: in the cache's folder if it can be, as /tmp may forbid that."""
    folder = settings.cache_folder()
    with contextlib.ExitStack() as stack:
        path = None
        with contextlib.suppress(OSError):
            if not _problem(folder) and not os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0):
                path = stack.enter_context(_temporary(folder, contents))
        if path is None:
            import tempfile

            path = stack.enter_context(_temporary(Path(tempfile.gettempdir()), contents))
        yield path


@contextlib.contextmanager
def _temporary(folder: Path, contents: bytes) -> Iterator[str]:
    # The loader knows a library by its path, so none may ever be used twice.
    path = os.path.join(folder, f"{os.urandom(16).hex()}-new.pkc-partial")
    handle = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(handle, "wb") as file:
            file.write(contents)
        yield path
    finally:
        Path(path).unlink(missing_ok=True)


def _sealed(name: str, contents: bytes) -> bytes:
    return _MAGIC + hashlib.sha256(name.encode() + contents).digest() + contents


def _evict(folder: Path, room: int) -> int:
    """Removes the files used longest ago until the rest fit. Gives the room that is left."""
    for path, status in _files(folder):
        if status.st_size > room:
            Path(path).unlink(missing_ok=True)
        else:
            room -= status.st_size
    return room


def _files(folder: Path, key: str = "") -> list[tuple[os.DirEntry[str], os.stat_result]]:
    """Our files, most recently used first, less those that another process may be making."""
    files = []
    with contextlib.suppress(OSError):
        for entry in os.scandir(folder):
            if entry.name.startswith(key) and _OURS.fullmatch(entry.name) and entry.is_file():
                with contextlib.suppress(FileNotFoundError):  # another process evicted it
                    status = entry.stat()
                    if entry.name.endswith(".pkc") or status.st_mtime < time.time() - _STALE_AGE:
                        files.append((entry, status))
    return sorted(files, key=lambda file: -file[1].st_mtime_ns)


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def _problem(folder: Path) -> str | None:
    with contextlib.suppress(OSError):
        if not _is_private(folder.stat()):
            return (
                "other users can write to it; if it is yours, run `chmod go-w` on it, "
                "or else set POLYKERN_CACHE_DIR to a folder of your own"
            )
    return None


def _trusted(folder: Path) -> bool:
    problem = _problem(folder)
    if problem and folder not in _warned:
        _warned.add(folder)
        warnings.warn(f"polykern is not using the cache in {folder}: {problem}", stacklevel=1)
    return problem is None
