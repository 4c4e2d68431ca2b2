"""Finding a C compiler, and making shared libraries with it.

A launch from the disk cache only finds it, so what runs programs is imported when one is run.
"""

from __future__ import annotations

import contextlib
import os
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from polykern.runtime.compile.fingerprints import digest
from polykern.runtime.compile.rejection import rejected
from polykern.runtime.installation import compiler_environment, read_text
from polykern.targets.cpu.flags import flags
from polykern.targets.emitted import Emitted
from polykern.transpiler.errors import DeviceError

_ADVICE = "install gcc or clang, or run `pip install 'polykern[cc]'`"
# Or vendor code that lacks a header gets wrong types, and a misspelt name fails only on loading.
_DECLARED = "-Werror=implicit-function-declaration"
# Otherwise zig spends seconds building run-time libraries; the process has all that we need.
_ZIG_FLAGS = ("-nostdlib", "-rtlib=none", "-fno-sanitize=all", "-g0")
# Unless these are set, zig keeps a cache under the home folder, and fails without one.
_ZIG_CACHES = ("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR")
# What /proc/cpuinfo calls the model and its features, on x86 and on ARM.
_MODEL_FIELDS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU impl", "CPU part")


class _Rejected(Exception):
    """Holds the command and what it printed."""


class CCompiler:
    def __init__(self, command: Sequence[str]) -> None:
        self.command = list(command)
        self._is_zig = "zig" in Path(command[0]).name or "ziglang" in command
        programs = [Path(path).resolve() for path in map(_which, command) if path]
        stamps = [(str(p), p.stat().st_size, p.stat().st_mtime_ns) for p in programs]
        self.identity = digest(self.command, stamps, _processor(), flags(False), flags(True))

    @staticmethod
    def find() -> CCompiler:
        """`$CC`, or else the system's, or else the one that the `cc` extra installs."""
        if chosen := os.environ.get("CC", "").strip():
            import shlex

            with contextlib.suppress(ValueError):  # an unclosed quotation
                command = [chosen] if _which(chosen) else shlex.split(chosen)
                if program := _which(command[0]):
                    return CCompiler([os.path.abspath(program), *command[1:]])
            raise DeviceError(
                f"CC is {chosen!r}, and there is no such C compiler: correct it, "
                f"or unset it and, if there is no other, {_ADVICE}"
            )
        for name in ("cc", "gcc", "clang"):
            if (program := _which(name)) and not _is_apple_placeholder(program):
                return CCompiler([os.path.abspath(program)])
        from importlib.util import find_spec

        if (package := find_spec("ziglang")) and package.origin:
            return CCompiler([str(Path(package.origin).with_name("zig")), "cc"])
        raise DeviceError(f"running kernels on the cpu needs a C compiler: {_ADVICE}")

    def compile(self, sources: Sequence[Emitted]) -> list[bytes]:
        return [self.build(_guarded(s), [*flags(s.plan.fast_math), _DECLARED]) for s in sources]

    def build(self, text: str, options: Sequence[str]) -> bytes:
        with self.building(text, options) as result:
            return result()

    @contextlib.contextmanager
    def building(self, text: str, options: Sequence[str]) -> Iterator[Callable[[], bytes]]:
        """Starts the compiler, and gives a function that waits for the library."""

        def result() -> bytes:
            try:
                return wait()
            except _Rejected as log:
                self.check(options)
                raise rejected("the C compiler", "source.c", text, str(log)) from None

        with self._running(text, options) as wait:
            yield result

    def check(self, options: Sequence[str]) -> None:
        """Raises `DeviceError` unless the compiler can build the simplest of C libraries."""
        try:
            with self._running("int first(int* restrict p) { return *p; }\n", options) as wait:
                wait()
        except _Rejected as log:
            raise self._broken(log) from None

    def _broken(self, reason: Exception) -> DeviceError:
        return DeviceError(
            f"the C compiler {self.command[0]} does not work: set CC to one that does "
            f"(to get one, {_ADVICE})\n{str(reason)[:2000]}"
        )

    @contextlib.contextmanager
    def _running(self, text: str, options: Sequence[str]) -> Iterator[Callable[[], bytes]]:
        import shlex
        import subprocess
        import tempfile

        command = [*self.command, *options, "-fPIC", "-shared", "source.c", "-o", "library.so"]
        command += _ZIG_FLAGS if self._is_zig else ["-pipe", "-lm"]
        if sys.platform == "darwin":
            command += ["-undefined", "dynamic_lookup"]  # for Python's own functions

        def wait() -> bytes:
            log = process.communicate()[0].decode(errors="replace")
            if process.returncode or not library.is_file():
                raise _Rejected(f"{shlex.join(command)}\n{log}exit status {process.returncode}\n")
            return library.read_bytes()

        with tempfile.TemporaryDirectory(prefix="polykern-") as folder:
            library = Path(folder, "library.so")
            Path(folder, "source.c").write_text(text, encoding="utf-8")
            try:
                process = subprocess.Popen(
                    command,
                    cwd=folder,
                    env=compiler_environment() | dict.fromkeys(_ZIG_CACHES, folder),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                )
            except OSError as error:
                raise self._broken(error) from None
            with process:
                yield wait


def _guarded(source: Emitted) -> str:
    """With what lets Ctrl-C abandon it, unless it has native code, which may hold any lock."""
    return source.text if source._natives else read_text(__name__, "guards.h") + source.text


def _which(name: str) -> str | None:
    """`shutil.which`, whose module takes a quarter as long to import as such a launch."""
    folders = [""] if os.sep in name else os.get_exec_path()
    paths = (os.path.join(folder, name) for folder in folders)
    return next((p for p in paths if os.access(p, os.X_OK) and not os.path.isdir(p)), None)


def _is_apple_placeholder(program: str) -> bool:
    """Without Apple's developer tools, /usr/bin/cc only offers to install them."""
    if sys.platform != "darwin" or not program.startswith("/usr/bin/"):
        return False
    import subprocess

    return subprocess.run(["/usr/bin/xcode-select", "-p"], capture_output=True).returncode != 0


def _processor() -> list[str]:
    """What `-march=native` depends on: a cache may be shared by different machines."""
    lines = [sys.platform, platform.machine(), *platform.libc_ver()]
    if sys.platform == "darwin":
        import subprocess

        query = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return [*lines, subprocess.run(query, capture_output=True, text=True).stdout]
    try:
        with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
            first_core = list(iter(lambda: file.readline().strip(), ""))
    except OSError:
        return [*lines, platform.node()]
    return lines + [line for line in first_core if line.startswith(_MODEL_FIELDS)]
