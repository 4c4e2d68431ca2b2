"""The array library's main kernels, with the arguments that it gives them on an NVIDIA GPU."""

from functools import cache
from typing import NamedTuple
from unittest import mock

import numpy as np

import polykern as pk
import tests.emulators  # noqa: F401

DEVICE = "cuda-emu"


class Call(NamedTuple):
    kernel: pk.Kernel
    arguments: tuple
    keywords: dict

    def source(self, target: str) -> str:
        return self.kernel.source(target, *self.arguments, **self.keywords)

    def compile(self, target: str, arch: str):
        return self.kernel.compile(target, *self.arguments, arch=arch, **self.keywords)


def _floats(*shape):
    return pk.empty(shape, np.float32, device=DEVICE)


# What launches each, and which of that operation's launches it is.
OPERATIONS = {
    "library-sum": (lambda: pk.sum(_floats(1 << 20)), 0),
    "library-scan": (lambda: pk.cumsum(_floats(1 << 20)), -1),
    "library-matmul": (lambda: _floats(128, 64) @ _floats(64, 128), 0),
    "library-matmul-tall": (lambda: _floats(4096, 64) @ _floats(64, 4096), 0),
    "library-sort": (lambda: pk.sort(_floats(1 << 20)), 2),
    "library-add": (lambda: _floats(1 << 20) + _floats(1 << 20), 0),
}


@cache
def call(name: str) -> Call:
    operation, position = OPERATIONS[name]
    calls = []

    def record(kernel, *arguments, device, **keywords):
        calls.append(Call(kernel, arguments, keywords))

    with mock.patch.object(pk.Kernel, "__call__", record):
        operation()
    return calls[position]
