"""The handler for CUDA, called as XLA would call it, over an emulated GPU and its driver."""

import ctypes
import importlib
from ctypes import c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_void_p
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polykern as pk
from polykern._operators.operators import Call
from polykern.runtime.devices.cpu import loading
from tests.api.frameworks.operators import looked_up, scaled
from tests.api.frameworks.test_jax_operators import WEIGHT, X, close, medley
from tests.emulators import EMULATORS
from tests.emulators.cupy_stand_in import Stream

pytestmark = pytest.mark.needs("jax", "clang")


class Cuda:
    """The functions of cuda.h that the handler calls."""

    def __init__(self):
        cuda = EMULATORS["cuda-emu"].binding().cuda
        self.runtime, self.waits, self.failures = cuda.runtime, 0, []
        self.cuLaunchKernel = self._in_c(
            lambda *given: cuda.driver.launchKernel(*given[:-1], given[-1] or 0),
            *(c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p),
        )
        self.cuMemcpyAsync = self._in_c(self._copy, c_void_p, c_void_p, c_size_t, c_void_p)
        self.cuMemsetD8Async = self._in_c(self._fill, c_void_p, c_ubyte, c_size_t, c_void_p)
        self.cuStreamSynchronize = self._in_c(self._wait, c_void_p)
        self.cuGetErrorString = self._in_c(self._describe, c_int, ctypes.POINTER(c_char_p))

    def _in_c(self, function, *types):
        def status(*given):
            try:
                function(*given)
            except Exception as error:
                self.failures.append(str(error).encode())
                return 1
            return 0

        return ctypes.CFUNCTYPE(c_int, *types)(status)

    def _copy(self, target, source, size, stream):
        to_host = self.runtime.pointerGetAttributes(target).device < 0
        self.runtime.memcpyAsync(target, source, size, 2 if to_host else 3, stream)

    def _fill(self, target, value, size, stream):
        stream = self.runtime._look_up(stream, Stream)
        memory = stream.gpu.find(target, size)
        stream.add(lambda: memory.fill(value))

    def _wait(self, stream):
        self.waits += 1
        self.runtime.streamSynchronize(stream)

    def _describe(self, status, text):
        text[0] = self.failures[-1]


@pytest.fixture(scope="module")
def xla():
    jax = importlib.import_module("jax")
    calls, handler, programs = (
        importlib.import_module(f"polykern._operators.xla.{name}")
        for name in ("calls", "handler", "programs")
    )
    text = Path(__file__).with_name("call_as_xla.c").read_text()
    compiler = pk.device("cpu")._context.driver.compiler
    call = loading.load(compiler.build(text, [f"-I{jax.ffi.include_dir()}"])).call
    call.restype, call.argtypes = c_char_p, [
        *[c_void_p] * 2,
        c_int,
        c_int,
        c_void_p,
        c_int,
        c_void_p,
    ]
    handler.connect(cuda := Cuda())
    return SimpleNamespace(**locals())


def run(xla, operator, *arrays, traced_on=1, ordinal=1):
    """What the operator returns, or else the message of XLA's error."""
    shapes = [xla.programs.Shaped(array.shape, array.dtype) for array in arrays]
    traced_on, device = (pk.device(f"cuda-emu:{k}") for k in (traced_on, ordinal))
    used = EMULATORS["cuda-emu"].gpus[1].memory_used
    program = xla.programs.program_of(Call.of(operator, arrays, {})[0], shapes, traced_on)
    assert EMULATORS["cuda-emu"].gpus[1].memory_used <= used
    operands = [pk.asarray(array, device=device) for array in (*arrays, *program.constants)]
    results = [pk.empty(*each, device=device) for each in (*program.results, *program.scratch)]
    pk.synchronize(device)
    addresses = np.array([a._memory.address if a.size else 0 for a in (*operands, *results)])
    runtime, entry = xla.cuda.runtime, xla.handler._library().polykern_on_cuda
    with device._context.driver._current():
        stream = runtime.streamCreateWithPriority(runtime.streamNonBlocking, 0)
        data, steps = addresses.ctypes.data, program.steps.ctypes.data
        error = xla.call(entry, data, len(operands), len(results), steps, ordinal, stream)
        runtime.streamSynchronize(stream)
        runtime.streamDestroy(stream)
    return error.decode() if error else program.pattern.filled(r.numpy() for r in results)


@pk.kernel
def reverse(x, y):
    tile = pk.shared(len(x), x.dtype)
    tile[pk.local_id()] = x[pk.local_id()]
    pk.barrier()
    y[pk.local_id()] = tile[len(x) - 1 - pk.local_id()]


@pk.op
def reversed_(x):
    y = pk.empty_like(x)
    reverse(x, y, groups=1, group_size=len(x))
    return y


def test_work_goes_on_the_stream_and_nothing_waits(xla):
    waits = xla.cuda.waits
    assert_array_equal(run(xla, scaled, WEIGHT), 2 * WEIGHT)
    assert xla.cuda.waits == waits
    assert_array_equal(run(xla, reversed_, WEIGHT), WEIGHT[::-1])


def test_views_copies_and_the_array_library(xla):
    xla.jax.tree.map(close, run(xla, medley, X), medley(X))


def test_faults_are_errors(xla):
    assert_array_equal(run(xla, looked_up, np.array([1, -1], np.int32)), [1, 19])
    assert "index 20 is out of bounds" in run(xla, looked_up, np.array([1, 20], np.int32))
    assert "has not traced it for this device" in run(xla, reversed_, WEIGHT, ordinal=0)


def test_the_drivers_errors_are_passed_on(xla, monkeypatch):
    driver = EMULATORS["cuda-emu"].binding().cuda.driver
    monkeypatch.setattr(driver, "launchKernel", lambda *_: driver.ctxSetCurrent(12345))
    assert "f(): cuda:1 failed: error 1: invalid context" in run(xla, scaled, WEIGHT)


def test_one_trace_serves_each_platform(xla, monkeypatch):
    monkeypatch.setattr(xla.calls, "_places", lambda: ["cuda-emu:0", "cuda-emu:1", "cpu"])
    monkeypatch.setattr(xla.handler, "_cuda_library", lambda: xla.cuda)
    f = xla.jax.jit(lambda x: scaled(x))
    texts = [f.trace(WEIGHT).lower(lowering_platforms=(p,)).as_text() for p in ("cuda", "cpu")]
    assert all(text.count("custom_call @polykern") == 1 for text in texts) and len(set(texts)) == 2
    assert_array_equal(f(WEIGHT), 2 * WEIGHT)
    assert_array_equal(run(xla, scaled, WEIGHT, ordinal=0), 2 * WEIGHT)

    only_there = pk.op(lambda x: pk.zeros(3, device="cuda-emu:0"))
    with pytest.raises(
        xla.jax.errors.JaxRuntimeError, match=r"cannot run on cpu: .* not allocated"
    ):
        xla.jax.jit(only_there)(WEIGHT).block_until_ready()
