"""Finding DPC++'s compiler, and making shared libraries with it."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from pathlib import Path

from polykern.runtime.compile import cache
from polykern.runtime.compile.fingerprints import digest
from polykern.runtime.compile.rejection import rejected
from polykern.runtime.installation import compiler_environment
from polykern.transpiler.errors import DeviceError

HERE = resources.files(__package__)
ADVICE = (
    "install Intel's oneAPI DPC++ compiler (2025.3 or later) and source its setvars.sh, "
    "or run `conda install -c conda-forge dpcpp_linux-64` and activate that environment"
)
# Together these more than halve the time, but they rest on how DPC++'s headers are written.
_LEAN_HEADER = "lean/sycl/sycl.hpp"
_SHORTCUTS = ("-I", "./lean", "-fdelayed-template-parsing")

_showing = threading.Lock()


class _Rejected(Exception):
    """Holds the command and what it printed."""


class Icpx:
    def __init__(self, program: Path) -> None:
        self.program = program.resolve()
        self.prefix = self.program.parent.parent
        status = self.program.stat()
        configuration = os.environ.get("ICPXCFG")  # with which conda chooses its C++ library
        self.identity = digest(str(self.program), status.st_size, status.st_mtime_ns, configuration)

    @staticmethod
    def find() -> Icpx:
        if not (program := shutil.which("icpx")):
            raise DeviceError(f"sycl needs icpx on the PATH: {ADVICE}")
        return Icpx(Path(program))

    def build(self, text: str, options: Sequence[str], subject: str) -> bytes:
        with progress(subject):
            with contextlib.suppress(_Rejected):
                return self._run(text, [*options, *_SHORTCUTS])
            try:
                return self._run(text, options)
            except _Rejected as log:
                self._check(options)
                raise rejected("icpx", "source.cpp", text, str(log)) from None

    def _check(self, options: Sequence[str]) -> None:
        try:
            self._run("#include <sycl/device.hpp>\nvoid make() { sycl::device(); }\n", options)
        except _Rejected as log:
            raise self._broken(log) from None

    def _broken(self, reason: Exception) -> DeviceError:
        return DeviceError(
            f"{self.program} does not work. It needs g++'s headers and linker; "
            f"if they are there, {ADVICE}\n{str(reason)[:2000]}"
        )

    def _run(self, text: str, options: Sequence[str]) -> bytes:
        command = [str(self.program), *options, "-w", "-fPIC", "-shared", "source.cpp"]
        command += ["-o", "library.so", "-Xlinker", f"-rpath={self.prefix / 'lib'}"]
        with tempfile.TemporaryDirectory(prefix="polykern-") as folder:
            library = Path(folder, "library.so")
            Path(folder, "source.cpp").write_text(text, encoding="utf-8")
            header = Path(folder, _LEAN_HEADER)  # a copy, since polykern may be in a zip file
            header.parent.mkdir(parents=True)
            header.write_bytes(HERE.joinpath(_LEAN_HEADER).read_bytes())
            try:
                done = subprocess.run(
                    command,
                    cwd=folder,
                    env=compiler_environment() | {"TMPDIR": folder},  # icpx leaves folders behind
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                )
            except OSError as error:
                raise self._broken(error) from None
            if done.returncode or not library.is_file():
                log = done.stdout.decode(errors="replace")
                raise _Rejected(f"{shlex.join(command)}\n{log}exit status {done.returncode}\n")
            return library.read_bytes()


def stored(key: str) -> bytes | None:
    """A library from the disk cache."""
    for variant, library in cache.read(key):
        cache.mark_used(key, variant)
        return library
    return None


def stored_or_built(key: str, build: Callable[[], bytes]) -> bytes:
    if (library := stored(key)) is None:
        library = build()
        cache.write(key, "library", library)
    return library


@contextlib.contextmanager
def progress(subject: str) -> Iterator[None]:
    """On a terminal, a line that lasts as long as the compile. The first of several shows it."""
    terminal = sys.stderr
    if not (terminal and not terminal.closed and terminal.isatty() and _showing.acquire(False)):
        yield
        return
    line = f"polykern: compiling {subject} with icpx..."[: shutil.get_terminal_size().columns - 1]
    try:
        print(line, end="", file=terminal, flush=True)
        yield
    finally:
        _showing.release()
        print("\r" + " " * len(line), end="\r", file=terminal, flush=True)
