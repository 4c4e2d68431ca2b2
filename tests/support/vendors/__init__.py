"""The vendors' compilers as checks that need no GPU: source text in, warnings and errors out.

complaints("nvrtc", {"saxpy": text})  # {} if the compiler has nothing to say
"""

import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

from polykern.runtime.devices.cuda.compiler import Nvrtc
from polykern.runtime.devices.hip.compiler import Hiprtc
from polykern.runtime.devices.opencl import backend as opencl
from polykern.transpiler.errors import InternalError
from tests.support.toolchains import TOOLCHAINS

HERE = Path(__file__).parent
WARNINGS = ["-Wall", "-Wextra"]
# The lines of clang's syntax tree that show a type which the source spells out.
TYPED_NODE = r"(?:(?:Var|Field|Function)Decl|(?:CStyle|Reinterpret|Static)CastExpr|Literal) .*"
# A conversion that no cast asks for, or a `+=` and its like that computes in `float`.
IMPLICIT_BFLOAT = re.compile(
    r"(?m)ImplicitCastExpr [^'\n]*'[^'\n]*(?:bfloat|bf16)'(?::'[^'\n]*')? <\w*Floating\w*>$"
    r"|CompoundAssignOperator [^'\n]*'[^'\n]*bfloat'.* ComputeResultTy='float'"
)
IMPLICIT_MEMBER = re.compile(r"(?m)^([ |]*)[|`]-CXX\w+Decl .* implicit .*\n(?:\1[ |] .*\n)*")


def _run(command: list, text: str = "") -> tuple[str, str]:
    """A program's output, and its log, which is never empty after a failure."""
    done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
    return done.stdout, done.stderr + (f"exit status {done.returncode}" if done.returncode else "")


def _at_run_time(compiler: Callable, options: list[str], texts: list[str]) -> list[str]:
    logs, build = [], compiler().build
    with tempfile.TemporaryDirectory() as folder, mock.patch("tempfile.tempdir", folder):
        for text in texts:
            try:
                logs.append(build(text, options).log)
            except InternalError as error:
                logs.append(str(error).partition("\n")[2] or "rejected")
    return logs


def _c(toolchain: str, texts: list[str]) -> list[str]:
    # Optimised, because some warnings come from the optimiser.
    flags = [*WARNINGS, "-O2", "-x", "c", "-S", "-o", "-", "-"]
    return [_run([TOOLCHAINS[toolchain], *flags], text)[1] for text in texts]


def _sycl(texts: list[str]) -> list[str]:
    """SYCL's header takes seconds to parse, so several texts share a file, a namespace each."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"text{number}.cpp") for number in range(len(texts))]
        lines = sorted({line for text in texts for line in re.findall("(?m)^#include .*", text)})
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
            lines.append(f'namespace {path.stem} {{\n#include "{path}"\n}}')
        batch = Path(folder, "batch.cpp")
        batch.write_text("\n".join(lines) if len(texts) > 1 else texts[0], encoding="utf-8")
        flags = [*WARNINGS, "-fsycl", "-fp-model=precise", "-O0", "-ferror-limit=0", "-c"]
        _, log = _run([TOOLCHAINS["icpx"], *flags, batch, "-o", batch.with_suffix(".o")])
    blamed = [re.findall(rf"(?m)^{re.escape(str(path))}:.*(?:\n .*)*", log) for path in paths]
    return ["\n".join(found) for found in blamed] if any(blamed) else [log] * len(texts)


def _opencl(texts: list[str]) -> list[str]:
    compiler = opencl.BACKEND.open(0).compiler
    versions = ("3.0" if "-cl-std=CL3.0" in text else "1.2" for text in texts)
    return [
        compiler.build(text, f"-cl-std=CL{version} -Werror")[1]
        for text, version in zip(texts, versions, strict=True)
    ]


def _metal(texts: list[str]) -> list[str]:
    """Apple's compiler runs on macOS alone. C++ for OpenCL has the same address spaces."""
    command = [
        *(TOOLCHAINS["clang"], "-x", "clcpp", "-cl-std=clc++2021", "-target", "x86_64-linux"),
        *("-cl-no-stdinc", "-nostdinc", "-isystem", HERE / "metal", "-fsyntax-only"),
        *(*WARNINGS, "-Wno-unknown-pragmas"),
        # With no cl_khr_fp64, clang objects to every double.
        *("-Xclang", "-cl-ext=-all,+cl_khr_fp16,+__opencl_c_generic_address_space"),
        *("-Xclang", "-ast-dump", "-"),
    ]
    logs = []
    for text in texts:
        text = text.replace("[[threadgroup(", "[[STAND_IN_THREADGROUP(")
        tree, log = _run(command, text.replace("coherent(device) device", "STAND_IN_COHERENT"))
        for node in IMPLICIT_BFLOAT.findall(tree):
            log += f"no implicit conversion to bfloat: {node}\n"
        # A class's own members reach it through clang's generic space.
        for node in re.findall(TYPED_NODE, IMPLICIT_MEMBER.sub("", tree)):
            if "__generic" in node:  # clang's default for a pointer
                log += f"no address space: {node}\n"
            if "long long" in node:
                log += f"Metal has no long long: {node}\n"
        logs.append(log)
    return logs


class Check(NamedTuple):
    target: str
    toolchain: str
    logs: Callable[[list[str]], list[str]]


def _hiprtc(architecture: str, texts: list[str]) -> list[str]:
    return _at_run_time(partial(Hiprtc, architecture), WARNINGS, texts)


def _hiprtc_in_one_file(architecture: str, texts: list[str]) -> list[str]:
    """Far faster, and enough for a second architecture once each text has compiled alone."""
    mangled = (text.replace('extern "C" ', "") for text in texts)  # variants share a name
    batch = "".join(f"namespace text{n} {{\n{text}\n}}\n" for n, text in enumerate(mangled))
    [log] = _hiprtc(architecture, [batch])
    return _hiprtc(architecture, texts) if log else [""] * len(texts)


CHECKS = {
    "nvrtc": Check("cuda", "nvrtc", partial(_at_run_time, partial(Nvrtc, "sm_80"), [])),
    "hiprtc-cdna": Check("hip", "hiprtc", partial(_hiprtc, "gfx90a")),
    "hiprtc-rdna": Check("hip", "hiprtc", partial(_hiprtc_in_one_file, "gfx1100")),
    "icpx": Check("sycl", "icpx", _sycl),
    "metal": Check("metal", "clang", _metal),
    "opencl": Check("opencl", "opencl", _opencl),
    "gcc": Check("cpu", "gcc", partial(_c, "gcc")),
    "clang": Check("cpu", "clang", partial(_c, "clang")),
}

# For `parametrize`: each is skipped where its toolchain is missing.
EVERY_CHECK = [
    pytest.param(name, marks=pytest.mark.needs(check.toolchain)) for name, check in CHECKS.items()
]


def complaints(check: str, texts: Mapping[str, str]) -> dict[str, str]:
    """The log of each named text that the compiler warns about or rejects."""
    logs = CHECKS[check].logs(list(texts.values()))
    return {name: log for name, log in zip(texts, logs, strict=True) if log.strip()}
