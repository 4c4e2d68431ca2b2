"""NVRTC, and then the host's compiler on its PTX: binaries that `loading.Kernel` loads."""

import hashlib
import json
import math
import re
import tempfile
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from polykern.runtime.devices.cuda.compiler import Nvrtc
from polykern.transpiler.errors import DeviceError
from tests.emulators import compiling
from tests.emulators.hardware import POISON
from tests.emulators.languages import DYNAMIC_SHARED_BYTES
from tests.emulators.ptx.parsing import Function, Unknown, parse
from tests.emulators.ptx.translating import DYNAMIC_SHARED_START, Translation, size

HERE = Path(__file__).parent

# Unoptimised, so that the only optimiser under test is NVIDIA's, and for any x86-64 processor.
_FLAGS = (
    *("-O0", "-w", "-fwrapv", "-ffp-contract=off", "-fstack-clash-protection", f"-I{HERE}"),
    f"-DPOISON={POISON * 0x0001_0001_0001_0001}ull",
    f"-DSHARED_WINDOW_BYTES={DYNAMIC_SHARED_START + DYNAMIC_SHARED_BYTES}",
)
# NumPy's kind for a parameter, by the first of these that its declaration holds.
_KINDS = {r"\*": "*", r"\bbool\b": "b", r"\bunsigned\b|\bsize_t\b": "u", r"\b__nv_bfloat16\b": "V"}
_KINDS |= {r"\b(float|double|__half)\b": "f", "": "i"}


class PtxCompiler(Nvrtc):
    def __init__(self, architecture: str) -> None:
        super().__init__(architecture)
        self.identity = f"cuda-ptx {_version()} {self.identity}"

    def build(self, *arguments, **options):
        """With the PTX in place of the cubin, so that the real `compile` chooses the options."""
        built = super().build(*arguments, **options)
        if built.log.strip():
            warnings.warn(f"NVRTC warns:\n{built.log}", stacklevel=1)
        return built._replace(cubin=built.ptx.encode())

    def compile(self, sources):
        pairs = list(zip(sources, super().compile(sources), strict=True))
        batches = (pairs[k : k + compiling.BATCH] for k in range(0, len(pairs), compiling.BATCH))
        try:
            return [binary for batch in batches for binary in _build_library(batch)]
        except Unknown as unknown:
            raise DeviceError(f"cuda-ptx has no translation for `{unknown}`") from None


def _build_library(batch: Sequence) -> list[bytes]:
    parts, headers = ['#include "machine.h"'], []
    for number, (source, ptx) in enumerate(batch):
        tag = f"m{number}_"
        translation = Translation(parse(ptx.decode()), tag)
        [entry] = translation.entries
        parts += [translation.text, _glue(tag, translation.name(entry.name), entry, source.text)]
        headers.append(
            {
                "tag": tag,
                "entry": entry.name,
                "bound": math.prod(entry.bound) if entry.bound else None,
                "shared": translation.shared,
                "dynamic_shared": DYNAMIC_SHARED_START if translation.has_dynamic_shared else None,
            }
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "batch.c")
        path.write_text("\n".join(parts), encoding="utf-8")
        library = compiling.link(path, *_FLAGS).read_bytes()
    return [json.dumps(header).encode() + b"\n" + library for header in headers]


def _glue(tag: str, function: str, entry: Function, text: str) -> str:
    """A parameter has only a size in PTX, so its kind is read from the CUDA text."""
    code = re.sub(r"//.*|(?s:/\*.*?\*/)", "", text)
    signature = re.search(rf"__global__[^;{{]*?\b{entry.name}\s*\(([^)]*)\)", code)[1]
    description = []
    for declaration, parameter in zip(
        re.findall(r"\w[^,]*", signature), entry.parameters, strict=True
    ):
        kind = next(kind for sign, kind in _KINDS.items() if re.search(sign, declaration))
        description += [ord(kind), 1 if kind == "*" else size(parameter)]
    count = len(entry.parameters)
    arguments = ", ".join(f"(u64)arguments[{k}]" for k in range(count))
    stores = " ".join(f"out[{k}] = {word};" for k, word in enumerate(description))
    return (
        f"void {tag}call(void** arguments) {{ {function}({arguments}); }}\n"
        f"int {tag}describe(int* out) {{ {stores} return {count}; }}"
    )


@cache
def _version() -> str:
    """Changes with anything that goes into a binary."""
    files = sorted([*HERE.rglob("*.py"), *HERE.glob("*.h")])
    contents = (file.read_bytes() for file in files)
    return hashlib.sha256(b"".join([compiling.version().encode(), *contents])).hexdigest()
