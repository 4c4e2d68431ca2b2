"""The hand-written CUDA and HIP, through the compiler and the driver that polykern's text takes."""

import functools

import numpy as np

import polykern as pk
from benchmarks.gpu.with_polykern import OnDevice
from benchmarks.handwritten import PAIRS, by_hand
from polykern.runtime.devices.contract import Address
from polykern.targets.gpu.launches import dimensions


class Entry(OnDevice):
    def __init__(self, device):
        super().__init__(device)
        self.require("cuda", "hip", "cuda-emu", "hip-emu")
        self._context = self.device._context
        self.version = self._context.driver.target
        self._programs = {}
        for name in PAIRS:
            setattr(self, name, functools.partial(self._launch, name))

    def _launch(self, name, *arrays):
        pair, driver = PAIRS[name], self._context.driver
        if name not in self._programs:
            source = by_hand(name)
            self._programs[name] = driver.load(*driver.compiler.compile([source]), source.plan)
        program = self._programs[name]
        arguments = [
            *map(np.float32, pair.scalars),
            *(Address(array._memory.buffer, array._window.offset) for array in arrays),
            *map(np.uint32, pair.sizes(*arrays)),
        ]
        groups = dimensions(pk.cdiv(pair.threads(*arrays), pair.block))
        accesses = [array._access(array is arrays[-1]) for array in arrays]
        with self._context.queue.submitting(accesses, program) as stream:
            program.launch(arguments, groups, dimensions(pair.block), stream)
