"""Other libraries' arrays, on streams that wait for no other.

Whichever side must go first is stalled, so that a missing wait gives a wrong result.
"""

import contextlib
import importlib
from functools import partial

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import polykern as pk
from polykern.conformance._kernels.devices import number, step, stepped
from polykern.conformance._operations import raising
from polykern.conformance._suite import Lacking, Result, attempt
from tests.api.frameworks.operators import looked_up, rms_norm, rms_norm_reference

VALUES = np.arange(1001, dtype=np.int32)
CYCLES = 100_000_000  # about 50 ms
LARGE = 80 << 20  # elements, which are more bytes than polykern holds of a library's at a time
SLEEP = """extern "C" __global__ void stall(long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
}"""


def place(device) -> tuple[str, int]:
    """The vendor and the index."""
    kind, _, index = device.name.partition(":")
    return kind.removesuffix("-emu"), int(index or 0)


class CuPy:
    def __init__(self, cupy, device) -> None:
        kind, self._index = place(device)
        if kind == "cpu":
            raise Lacking("CuPy has no arrays on the CPU")
        self._cupy = cupy
        self.array, self.from_dlpack, self.from_interface = (
            cupy.array,
            cupy.from_dlpack,
            cupy.asarray,
        )
        self.host = cupy.asnumpy
        self._stall = cupy.RawKernel(SLEEP, "stall")

    @contextlib.contextmanager
    def on_new_stream(self):
        with self._cupy.cuda.Device(self._index), self._cupy.cuda.Stream(non_blocking=True):
            yield

    def stall(self) -> None:
        self._stall((1,), (1,), (np.int64(CYCLES),))

    def stream(self):
        return self._cupy.cuda.get_current_stream(self._index)

    def is_idle(self) -> bool:
        return self.stream().done

    def on_stream(self, ours):
        return self._cupy.cuda.Stream.from_external(ours)

    def captured(self, work):
        """What replays the work on the current stream."""
        self.stream().begin_capture()
        try:
            work()
        finally:
            graph = self.stream().end_capture()
        return lambda: graph.launch(self.stream())


class PyTorch:
    def __init__(self, torch, device) -> None:
        kind, index = place(device)
        built_for = "hip" if torch.version.hip else "cuda"
        if kind != "cpu" and not (kind == built_for and torch.cuda.is_available()):
            raise Lacking(f"this PyTorch is not built for {kind}")
        self._torch, self._place = torch, "cpu" if kind == "cpu" else f"cuda:{index}"
        self.array = partial(torch.tensor, device=self._place)
        self.from_dlpack = torch.from_dlpack
        self.from_interface = partial(torch.as_tensor, device=self._place)

    def host(self, tensor):
        return tensor.cpu().numpy()

    def on_new_stream(self):
        cuda = self._torch.cuda
        return cuda.stream(None if self._place == "cpu" else cuda.Stream(self._place))

    def stall(self) -> None:
        if self._place != "cpu":
            self._torch.cuda._sleep(CYCLES)

    def stream(self):
        return self._torch.cuda.current_stream(self._place)

    def is_idle(self) -> bool:
        return self.stream().query()

    def on_stream(self, ours):
        _, handle = ours.__cuda_stream__()
        return self._torch.cuda.stream(self._torch.cuda.ExternalStream(handle, self._place))

    def captured(self, work):
        cuda = self._torch.cuda
        graph = cuda.CUDAGraph()
        with cuda.device(self._place), cuda.graph(graph, cuda.graph_pool_handle(), cuda.Stream()):
            work()
        return graph.replay


class Numba:
    """Its arrays have only the CUDA array interface, which names no stream for the default one."""

    def __init__(self, numba, device) -> None:
        kind, index = place(device)
        cuda = importlib.import_module("numba.cuda")
        if kind != "cuda" or not cuda.is_available():
            raise Lacking(f"this numba has no {kind} device")
        cuda.select_device(index)
        self.array, self.on_new_stream = cuda.to_device, contextlib.nullcontext

        @cuda.jit
        def slow_step(x, k, rounds):
            i = cuda.grid(1)
            for _ in range(rounds):
                cuda.nanosleep(100_000)
            if i < len(x):
                x[i] = 3 * x[i] + k

        self.slow_step = lambda x, k: slow_step[8, 128](x, k, 500)

    def host(self, array):
        return array.copy_to_host()


class Jax:
    def __init__(self, jax, device) -> None:
        kind, index = place(device)
        try:
            found = jax.devices({"hip": "rocm"}.get(kind, kind))[index]
        except RuntimeError:
            raise Lacking(f"this JAX is not built for {kind}") from None
        self.jax, self.array = jax, partial(jax.device_put, device=found)
        self.from_dlpack = jax.dlpack.from_dlpack
        self.on_new_stream = contextlib.nullcontext


@pk.kernel
def churn(state, rounds):
    x = state[0]
    for _ in range(rounds):
        x = (x ^ (x >> 7)) * 5 + 1
    state[0] = x


def stall(device, stream=None) -> None:
    churn(pk.empty(1, np.uint32, device=device), 3_000_000, ndrange=1, stream=stream)


def our_step(x, k, stream=None) -> None:
    step(x, x, k, ndrange=len(VALUES), stream=stream)


def their_step(x, k) -> None:
    x *= 3
    x += k


def launch_waits_for_library(library, device):
    for stream in (None, pk.Stream(device)):
        x = library.array(VALUES)
        library.stall()
        their_step(x, 1)
        our_step(x, 2, stream)
        pk.synchronize(device)
        assert_array_equal(library.host(x), stepped(VALUES, 1, 2))


def library_waits_for_launch(library, device):
    for stream in (None, pk.Stream(device)):
        x = library.array(VALUES)
        stall(device, stream or (library.stream() if place(device)[0] != "cpu" else None))
        our_step(x, 1, stream)
        their_step(x, 2)
        assert_array_equal(library.host(x), stepped(VALUES, 1, 2))


def strides_and_offsets(library, device):
    expected = VALUES.reshape(7, 11, 13).copy()
    x, window = library.array(expected), np.s_[1:6, 2::3, 1::2]
    view = x[window].swapaxes(0, 2)
    number(view, ndrange=tuple(view.shape))
    expected[window].swapaxes(0, 2)[...] += np.arange(90).reshape(6, 3, 5)
    assert_array_equal(library.host(x), expected)


def asarray_follows_the_current_stream(library, device):
    x = library.array(VALUES)
    ours = pk.asarray(x, device=device, copy=False)
    library.host(x)  # a library does not order its own streams
    with library.on_new_stream():
        library.stall()
        their_step(x, 1)
        our_step(ours, 2)
        their_step(x, 3)
        assert_array_equal(ours.numpy(), stepped(VALUES, 1, 2, 3))


def copies(library, device):
    x, y, ours = library.array(VALUES), library.array(VALUES), pk.asarray(VALUES, device=device)
    library.stall()
    their_step(x, 1)
    pk.copy(ours, x)
    stall(device)
    pk.copy(y, ours)
    assert_array_equal(library.host(y), stepped(VALUES, 1))


def export_by_dlpack(library, device):
    ours = pk.asarray(VALUES, device=device)
    stall(device)
    our_step(ours, 1)
    theirs = library.from_dlpack(ours)
    their_step(theirs, 2)
    library.stall()
    their_step(theirs, 3)
    assert_array_equal(ours.numpy(), stepped(VALUES, 1, 2, 3))


def export_by_interface(library, device):
    ours = pk.asarray(VALUES, device=device)
    stall(device)
    our_step(ours, 1)
    theirs = library.from_interface(ours)
    their_step(theirs, 2)
    assert_array_equal(library.host(theirs), stepped(VALUES, 1, 2))
    assert_array_equal(ours.numpy(), stepped(VALUES, 1, 2))


def autograd_hears_of_a_write(library, device):
    x = library.array(VALUES)
    ours = pk.asarray(x, device=device, copy=False)
    for k in range(2):  # the second launch is warm
        version = x._version
        our_step(ours, k)
        assert x._version > version, "the tensor's version did not change"


@pk.kernel
def pick(source, places, target):
    i = pk.global_id()
    target[i] = source[places[i]]


def launches_land_in_a_capture(library, device):
    x, y, ours = library.array(VALUES), library.array(VALUES), pk.asarray(VALUES, device=device)

    def work():
        their_step(x, 1)
        our_step(x, 2)
        step(x, ours, 3, ndrange=len(VALUES))
        pk.copy(y, ours)

    work()
    pk.synchronize(device)
    replay = library.captured(work)
    assert_array_equal(library.host(x), stepped(VALUES, 1, 2))
    for _ in range(2):
        replay()
    assert_array_equal(library.host(y), stepped(VALUES, *[1, 2] * 3, 3))


def a_replay_tells_of_its_fault(library, device):
    x, places, y = (library.array(VALUES) for _ in range(3))
    launch = partial(pick, x, places, y, ndrange=len(VALUES))
    launch()
    replay = library.captured(launch)
    for _ in range(2):
        places += 1
        replay()
        places += -1
        library.host(y)
        with raising(IndexError, "out of bounds"):
            pk.synchronize(device)
        replay()
        assert_array_equal(library.host(y), VALUES)
        pk.synchronize(device)


def large_arrays_do_not_hold_back_the_host(library, device):
    x = library.array(np.resize(VALUES, LARGE))
    our_step(x, 1)
    library.stall()
    for k in range(40):
        our_step(x, k)
    assert not library.is_idle(), "a launch waited for the GPU"
    assert_array_equal(library.host(x[: len(VALUES)]), stepped(VALUES, 1, *range(40)))


def each_takes_the_others_stream(library, device):
    ours, stream = pk.asarray(VALUES, device=device), pk.Stream(device)
    library.stall()
    our_step(ours, 1, library.stream())
    assert_array_equal(ours.numpy(), stepped(VALUES, 1))
    with library.on_stream(stream):
        x = library.array(VALUES)
        library.stall()
        their_step(x, 1)
        our_step(x, 2, stream)
        assert_array_equal(library.host(x), stepped(VALUES, 1, 2))


def an_operator(library, device):
    """Eagerly and compiled, with its gradients; and on a GPU, in a capture."""
    torch, random = library._torch, np.random.default_rng(0)
    x, weight = (library.array(random.random(n, np.float32)).requires_grad_() for n in ((9, 5), 5))

    def results(f):
        y = f(x, weight)
        return y, *torch.autograd.grad(y.sin().sum(), (x, weight))

    expected = results(rms_norm_reference)
    for f in (rms_norm, torch.compile(rms_norm, backend="aot_eager", fullgraph=True)):
        torch.testing.assert_close(results(f), expected, rtol=1e-4, atol=1e-4)
    if place(device)[0] != "cpu":
        x, weight, captured = x.detach(), weight.detach(), []
        rms_norm(x, weight)
        replay = library.captured(lambda: captured.append(rms_norm(x, weight)))
        x += 1
        replay()
        torch.testing.assert_close(captured[0], rms_norm_reference(x, weight))


def ordered_with_the_default_stream(library, device):
    x = library.array(VALUES)
    library.slow_step(x, 1)
    our_step(x, 2)
    library.slow_step(x, 3)
    assert_array_equal(library.host(x), stepped(VALUES, 1, 2, 3))


def read_only(library, device):
    x, out = 3 * library.array(VALUES) + 1, pk.empty(len(VALUES), np.int32, device=device)
    step(x, out, 2, ndrange=len(VALUES))
    assert_array_equal(np.asarray(library.from_dlpack(out)), stepped(VALUES, 1, 2))
    with raising(pk.LaunchError, "read-only"):
        our_step(x, 1)


def an_xla_call(library, device):
    """Eagerly and under jit, between XLA's own slow work; with gradients, vmap and a fault."""
    if place(device)[0] == "hip":
        raise Lacking("an operator does not run on JAX's ROCm devices")
    jax, random = library.jax, np.random.default_rng(0)
    x, weight = (library.array(random.random(n, np.float32)) for n in ((3, 9, 5), 5))

    def loss(f, x, weight):
        late = jax.lax.fori_loop(0, 1000, lambda _, x: jax.numpy.cos(x) + x / 2, x)
        return jax.numpy.sin(jax.vmap(f, (0, None))(late * x, weight)).sum()

    expected = jax.value_and_grad(partial(loss, rms_norm_reference), 1)(x, weight)
    ours = jax.value_and_grad(partial(loss, rms_norm), 1)
    close = partial(assert_allclose, rtol=1e-3, atol=1e-4)
    for f in (ours, jax.jit(ours)):
        jax.tree.map(close, f(x, weight), expected)
    close(rms_norm(x[0], weight), rms_norm_reference(x[0], weight))
    with raising(jax.errors.JaxRuntimeError, "index 20 is out of bounds"):
        jax.jit(looked_up)(library.array(np.int32([1, 20]))).block_until_ready()
    assert_array_equal(jax.jit(looked_up)(library.array(np.int32([1, -1]))), [1, 19])


WRITABLE = (
    launch_waits_for_library,
    library_waits_for_launch,
    strides_and_offsets,
    asarray_follows_the_current_stream,
    copies,
    export_by_dlpack,
    export_by_interface,
)
ON_STREAMS = (
    launches_land_in_a_capture,
    a_replay_tells_of_its_fault,
    large_arrays_do_not_hold_back_the_host,
    each_takes_the_others_stream,
)
LIBRARIES = {
    "cupy": (CuPy, (*WRITABLE, *ON_STREAMS)),
    "torch": (PyTorch, (*WRITABLE, *ON_STREAMS, autograd_hears_of_a_write, an_operator)),
    "numba": (Numba, (ordered_with_the_default_stream,)),
    "jax": (Jax, (read_only, an_xla_call)),
}


def run(name: str, device):
    adapter, checks = LIBRARIES[name]
    try:
        library = adapter(importlib.import_module(name), device)
    except (Lacking, ModuleNotFoundError) as lack:
        yield Result(name, name, "skipped", str(lack))
        return
    lacks = {"cuda": (), "cpu": (export_by_interface, *ON_STREAMS)}
    for check in checks:
        if check not in lacks.get(place(device)[0], (export_by_interface,)):
            yield attempt(name, check.__name__, partial(twice, check, library, device))


def twice(check, library, device) -> None:
    """The first time, compiling and allocating outlast any stall."""
    with library.on_new_stream():
        check(library, device)
        check(library, device)
