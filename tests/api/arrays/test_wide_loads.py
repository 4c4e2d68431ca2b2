"""The library's passes over a contiguous array load 128 bits at a time on both vendors."""

import re

import pytest

import polykern as pk

# Each call, and how many of its kernels read the whole array.
CALLS = {
    "add": (lambda x: x + x, 1),
    "fused": (pk.fuse(lambda x: pk.sqrt(x * x + 1)), 1),
    "sum": (lambda x: pk.sum(x, keepdims=True), 1),
    "cumsum": (pk.cumsum, 2),
}


@pytest.mark.parametrize(
    ("target", "arch"),
    [
        pytest.param("hip", "gfx942", marks=pytest.mark.needs("hiprtc")),
        pytest.param("hip", "gfx1100", marks=[pytest.mark.needs("hiprtc"), pytest.mark.slow]),
        pytest.param(
            "cuda", "sm_80", marks=[pytest.mark.needs("nvrtc", "nvdisasm"), pytest.mark.slow]
        ),
    ],
)
@pytest.mark.parametrize("name", CALLS)
def test_loads_are_wide(name, target, arch, monkeypatch):
    call, passes = CALLS[name]
    x, compiled = pk.empty(1 << 20, device="sim:64" if arch == "gfx942" else "sim"), []

    def compile_instead(kernel, args, kwargs, warm):
        if any(isinstance(a, pk.Array) and a.size >= x.size // 8 for a in _leaves(args)):
            compiled.append(kernel.compile(target, *args, arch=arch, **kwargs))

    monkeypatch.setattr(pk.Kernel, "_launch", compile_instead)
    call(x)
    assert len(compiled) == passes
    for kernel in compiled:
        assert re.search(r"LDG\.E\.128|global_load_(dwordx4|b128)", kernel.assembly)
        assert kernel.spill_bytes == 0


def _leaves(value):
    return (
        [leaf for item in value for leaf in _leaves(item)] if isinstance(value, tuple) else [value]
    )
