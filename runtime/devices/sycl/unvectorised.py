"""Keeps the vectoriser of Intel's CPU runtime away from SYCL's kernels.

The runtime heeds `vec_type_hint`, which DPC++ drops. So the text carries another hint, which
nothing heeds, and that is overwritten in the SPIR-V inside the compiled library.
"""

from __future__ import annotations

import re
import struct

from polykern.targets.gpu.workarounds import SYCL_HEAD, VECTORISER_SETTING
from polykern.transpiler.errors import DeviceError

# From SPIR-V's specification. An instruction starts with its length in words, above its opcode.
_EXECUTION_MODE, _SOURCE_EXTENSION = 16, 4
_LOCAL_SIZE_HINT, _VEC_TYPE_HINT = 18, 30
_FLOAT4 = 4 << 16 | 5

_MARK = 0x706B7663  # no real group's size
_PLACEHOLDER = re.compile(
    re.escape(struct.pack("I", 6 << 16 | _EXECUTION_MODE))
    + b"(.{4})"  # the kernel
    + re.escape(struct.pack("4I", _LOCAL_SIZE_HINT, _MARK, 1, 1)),
    re.DOTALL,
)


def with_placeholders(text: str) -> str:
    hint = f"[[sycl::work_group_size_hint({_MARK})]] {{"
    return SYCL_HEAD.sub(lambda head: head[0].removesuffix("{") + hint, text)


def with_hints(library: bytes, kernels: int) -> bytes:
    def hint(placeholder: re.Match[bytes]) -> bytes:
        mode = 4 << 16 | _EXECUTION_MODE, placeholder[1], _VEC_TYPE_HINT, _FLOAT4
        return struct.pack("I4s4I", *mode, 2 << 16 | _SOURCE_EXTENSION, 0)  # padding: an empty note

    library, found = _PLACEHOLDER.subn(hint, library)
    if found < kernels:
        raise DeviceError(
            "with this icpx, polykern cannot turn off the vectoriser of Intel's CPU runtime, which "
            f"gives wrong results: use DPC++ 2025.3, or set {VECTORISER_SETTING}=True to run anyway"
        )
    return library
