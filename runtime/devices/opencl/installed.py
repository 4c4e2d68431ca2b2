"""Loads the installed OpenCL drivers ahead of the ICD loader, which hides why one fails.

SYCL reaches CPUs through them too.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import sys
from pathlib import Path

from polykern.runtime.compile import cache

SYSTEM_FOLDER = Path("/etc/OpenCL/vendors")

_OLD_LIBSTDCXX = re.compile(r"libstdc\+\+\.so\.6: version .*required by (.*)\)")


def preload(default_folder: Path = SYSTEM_FOLDER) -> list[str]:
    """Why each driver that cannot be loaded cannot."""
    problems = []
    for library in _libraries(default_folder) if sys.platform == "linux" else ():
        try:
            load_library(library)
        except OSError as error:
            problems.append(f"{library} does not load: {error}")
    return problems


def linking_mode() -> int:
    """For loading a vendor's library. Once started, PoCL 7 offers its symbols, LLVM's among them,
    to the whole process, and a later library must be told to prefer those of its own dependencies.

    Only then, since that also passes over a preloaded allocator.
    """
    is_offered = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "pocl_get_string_option")
    return os.RTLD_DEEPBIND if is_offered else ctypes.DEFAULT_MODE


def load_library(path: str) -> ctypes.CDLL:
    """Loads a library even if it, or one that it needs, is a little newer than our libstdc++.

    A process has one libstdc++, and NumPy has already loaded the system's. conda-forge builds TBB,
    which Intel's CPU runtime needs, against its own. Raises `OSError`.
    """
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        # In a frozen program, the loader's own message is only the cause.
        if not (found := _OLD_LIBSTDCXX.search(str(error.__cause__ or error))):
            raise
        needy = Path(found[1]).resolve()
        with contextlib.suppress(OSError):
            # The loader knows the copy by the name inside it, and uses it for the original.
            with cache.scratch_file(_backdated(needy.read_bytes())) as copy:
                ctypes.CDLL(copy)
            return ctypes.CDLL(path)
        newer = needy.with_name("libstdc++.so.6")
        raise OSError(
            f"{error}; start Python with LD_PRELOAD set to "
            f"{newer if newer.exists() else 'a newer libstdc++.so.6'}"
        ) from None


def _backdated(library: bytes) -> bytes:
    """The library, calling `std::terminate` as it would if a GCC before 14 had built it.

    CXXABI_1.3.15 added one function: that with which GCC 14 ends a `noexcept` that throws.
    """
    new, old = b"CXXABI_1.3.15", b"GLIBCXX_3.4"
    for before, after in (new, old), (b"__cxa_call_terminate", b"_ZSt9terminatev"):
        library = library.replace(b"\0%b\0" % before, b"\0%b\0" % after.ljust(len(before), b"\0"))
    # An `Elf64_Vernaux` starts with the hash of the version's name, and flags.
    return library.replace(_elf_hash(new) + bytes(2), _elf_hash(old) + bytes(2), 1)


def _elf_hash(name: bytes) -> bytes:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value.to_bytes(4, sys.byteorder)


def _libraries(default_folder: Path) -> list[str]:
    libraries = os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep)
    chosen = Path(os.environ.get("OCL_ICD_VENDORS") or default_folder)
    for file in [default_folder / chosen] if chosen.suffix == ".icd" else chosen.glob("*.icd"):
        with contextlib.suppress(OSError):
            libraries.append(os.fsdecode(file.read_bytes().strip()))
    return sorted(filter(None, libraries))
