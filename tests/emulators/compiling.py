"""Compiles vendors' texts for the host, many to a library."""

import hashlib
import json
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from polykern.runtime.compile.rejection import rejected
from polykern.transpiler.errors import DeviceError
from tests.emulators.languages import LANGUAGES, NATIVE, Glue, Language, Rejected
from tests.support.toolchains import TOOLCHAINS

BATCH = 32  # each binary holds the whole of its library

# Unoptimised: it compiles fastest, and assumes nothing of a division or of `restrict`.
KERNEL_FLAGS = (
    *("-O0", "-w", "-nostdinc", "-fno-exceptions", "-fstack-clash-protection"),
    "-mf16c",  # or halves would need the compiler's run-time library
    *("-fsanitize=alignment", "-fsanitize-trap=alignment"),  # x86 would forgive it
)


def check_toolchain() -> None:
    if not TOOLCHAINS["clang"] or (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise DeviceError("the emulators need x86-64 Linux and clang-19: run `make toolchains`")


def link(source: Path, *flags: str) -> Path:
    """Compiles a file to a library beside it."""
    library = source.with_suffix(".so")
    _clang(*flags, source, "-o", library, "-shared", "-nostdlib", "-Wl,-Bsymbolic", "-lm", "-lc")
    return library


def _clang(*arguments) -> str:
    command = [TOOLCHAINS["clang"], "-I", NATIVE, "-fPIC", *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise Rejected(done.stderr)
    return done.stdout


def _replace_remainders(source: Path, flags: Sequence[str]) -> Path:
    """The source as LLVM's IR, in which each signed `%` calls a function of the header."""
    code = _clang(*flags, "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", source, "-o", "-")
    code = re.sub(
        r"= srem (i\d+) (\S+), ([^\s,]+)", r"= call \1 @emulator_srem_\1(\1 \2, \1 \3)", code
    )
    replaced = source.with_suffix(".ll")
    replaced.write_text(code, encoding="utf-8")
    return replaced


def build(target: str, texts: Sequence[str]) -> list[bytes]:
    """A binary for each text: a line of JSON, then a library."""
    language = LANGUAGES[target]
    glues = {text: language.glue(text) for text in texts}
    # An `extern` array has one name in a whole library.
    batches = [[text] for text, glue in glues.items() if glue.dynamic_shared]
    rest = [text for text, glue in glues.items() if not glue.dynamic_shared]
    batches += [rest[start : start + BATCH] for start in range(0, len(rest), BATCH)]
    binaries = {}
    for batch in batches:
        binaries |= _build_library(language, {text: glues[text] for text in batch})
    return [binaries[text] for text in texts]


def _build_library(language: Language, glues: dict[str, Glue]) -> dict[str, bytes]:
    tags = {text: f"emulator_text{number}_" for number, text in enumerate(glues)}
    with tempfile.TemporaryDirectory() as folder:
        parts = [f'#include "{language.header}"']
        for text, tag in tags.items():
            Path(folder, tag).write_text(text, encoding="utf-8")
            parts.append(_wrap(language, tag, glues[text]))
        source = Path(folder, "batch.cpp")
        source.write_text("\n".join(parts), encoding="utf-8")
        flags = (*KERNEL_FLAGS, *language.flags)
        if not language.negative_remainders and any("%" in text for text in tags):
            source, flags = _replace_remainders(source, flags), (*flags, "-x", "ir")
        path = link(source, *flags)
        library, variables = path.read_bytes(), _variables(path)
    binaries = {}
    for text, tag in tags.items():
        glue = glues[text]
        shared = [place for name, place in variables.items() if tag in name]
        total = sum(size for _, size in shared)
        if language.static_shared_bytes and total > language.static_shared_bytes:
            raise Rejected(f"{glue.entry} uses too much shared data ({total} bytes)")
        header = {
            "tag": tag,
            "entry": glue.entry,
            "bound": glue.bound,
            "shared": shared,
            "threadgroups": glue.threadgroups,
            "dynamic_shared": glue.dynamic_shared and variables[glue.dynamic_shared][0],
        }
        binaries[text] = json.dumps(header).encode() + b"\n" + library
    return binaries


def _wrap(language: Language, tag: str, glue: Glue) -> str:
    """Kernels have C linkage, so only these attributes let two of one name share a library."""
    word, host_word = language.kernel_word
    return f"""
#undef {word}
#define {word} __attribute__((overloadable, abi_tag("{tag}"))) {host_word}
namespace {tag} {{
#include "{tag}"
{glue.definitions}
extern "C" void {tag}call(void** emulator_arguments) {{ {glue.call} }}
extern "C" int {tag}describe(int* emulator_out) {{ {glue.describe} }}
}}"""


def _variables(library: Path) -> dict[str, tuple[int, int]]:
    """The distance from the anchor and the size of each variable with no initial value."""
    table = subprocess.run(["nm", "-S", library], capture_output=True, text=True, check=True)
    rows = [line.split() for line in table.stdout.splitlines()]
    places = {row[3]: row[:2] for row in rows if len(row) == 4 and row[2] in "bB"}
    anchor = int(places["emulator_anchor"][0], 16)
    return {name: (int(at, 16) - anchor, int(size, 16)) for name, (at, size) in places.items()}


@cache
def version() -> str:
    """Changes with anything that goes into a binary."""
    here = Path(__file__)
    files = [here, here.with_name("languages.py"), *sorted(NATIVE.iterdir())]
    files += sorted((here.parent.parent / "support" / "vendors" / "metal").iterdir())
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class HostCompiler:
    """Stands in for NVRTC or hiprtc."""

    def __init__(self, target: str) -> None:
        self.target = target
        self.identity = f"{target}-emu {version()} {LANGUAGES[target].flags}"

    def compile(self, sources):
        texts = [source.text for source in sources]
        try:
            return build(self.target, texts)
        except Rejected as error:
            raise rejected(
                f"{self.target}-emu", "batch.txt", "\n".join(texts), str(error)
            ) from None
