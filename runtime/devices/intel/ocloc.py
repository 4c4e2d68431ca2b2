"""Intel's compiler for its GPUs, which needs none of them."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from polykern.runtime.installation import compiler_environment
from polykern.transpiler.errors import DeviceError

_ADVICE = "install intel-ocloc (on Debian 12, intel-opencl-icd), or Intel's oneAPI toolkit"
_ARCHITECTURES = re.compile(r"<device_type> can be: ([\w, -]+)")
_FAMILY = re.compile(r"gen\d\w*|xe\w*(-.*)?")  # for which it builds an archive of several
# In older versions, `dg2` is a stepping from before production, with other memory instructions.
_PRODUCTS = {"dg2": "acm-g10"}


class Rejected(Exception):
    """Holds what ocloc printed."""


class Ocloc:
    def __init__(self, architecture: str) -> None:
        if not (program := shutil.which("ocloc")):
            raise DeviceError(f"compiling for an Intel GPU needs ocloc on the PATH: {_ADVICE}")
        self.program = str(Path(program).absolute())
        self.architecture = architecture

    def check(self) -> None:
        """That it runs, and knows the architecture."""
        usage = self._run(["compile", "--help"]).stdout
        listed = ",".join(_ARCHITECTURES.findall(usage))
        words = dict.fromkeys(map(str.strip, listed.split(",")))
        known = [w for w in words if re.fullmatch(r"[\w-]+", w) and not _FAMILY.fullmatch(w)]
        if not known:
            raise self.broken(usage)
        if self.architecture not in known:
            raise DeviceError(
                f"ocloc cannot compile for {self.architecture!r}: "
                f"its architectures are {', '.join(known)}; newer GPUs need a newer ocloc"
            )

    def broken(self, log: object) -> DeviceError:
        return DeviceError(f"{self.program} does not work: {_ADVICE}\n{str(log)[:2000]}".strip())

    def build(self, source: str | bytes, options: str) -> tuple[bytes, str]:
        """OpenCL C, or SPIR-V, to a zebin and the log."""
        is_text = isinstance(source, str)
        name = "source.cl" if is_text else "source.spv"
        device = _PRODUCTS.get(self.architecture, self.architecture)
        command = ["compile", "-file", name, *["-spirv_input"] * (not is_text), "-device", device]
        command += ["-options", options, "--format", "zebin", "-exclude_ir"]
        command += ["-output", "code", "-output_no_suffix"]
        with tempfile.TemporaryDirectory(prefix="polykern-") as folder:
            Path(folder, name).write_bytes(source.encode() if isinstance(source, str) else source)
            done = self._run(command, folder)
            # Only newer versions add `.bin`.
            made = [path for path in Path(folder).glob("code*") if path.suffix != ".spv"]
            if done.returncode or not made:
                raise Rejected(f"{done.stdout}exit status {done.returncode}\n")
            return made[0].read_bytes(), done.stdout

    def disassemble(self, binary: bytes, kernel: str) -> str:
        with tempfile.TemporaryDirectory(prefix="polykern-") as folder:
            Path(folder, "code.bin").write_bytes(binary)
            log = self._run(["disasm", "-file", "code.bin", "-dump", "."], folder).stdout
            if (listing := Path(folder, f".text.{kernel}.asm")).exists():
                lines = [line.rstrip() for line in listing.read_text("utf-8").splitlines()]
                while lines[-1].strip() in ("", "illegal"):  # padding
                    lines.pop()
                return "\n".join(lines) + "\n"
        raise DeviceError(
            f"showing Intel's assembly needs libiga64.so: on Debian 12, install libigc-dev\n{log}"
        )

    def _run(
        self, arguments: Sequence[str], folder: str | None = None
    ) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                [self.program, *arguments],
                cwd=folder,
                env=compiler_environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise self.broken(error) from None
