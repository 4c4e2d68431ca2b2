"""During a capture, the stand-in for CuPy queues nothing, and refuses what CUDA refuses."""

from types import SimpleNamespace

import pytest

from polykern.runtime.threads import in_background
from tests.emulators.backends import CudaEmulator
from tests.emulators.cupy_stand_in import CUDARuntimeError
from tests.emulators.support import get, load, put, run, source

pytestmark = pytest.mark.needs("clang")

GLOBAL, THREAD_LOCAL, RELAXED = range(3)


@pytest.fixture
def gpu():
    driver = CudaEmulator().open(0)
    (step,) = load(driver, source("cuda", "a[0] = a[0] * 3 + n;"))
    stream, other = driver.create_stream(0), driver.create_stream(0)
    a, earlier, cuda = put(driver, [0]), driver.record(other), driver._runtime
    return SimpleNamespace(**locals())


def status_of(call, *arguments):
    try:
        return call(*arguments)
    except CUDARuntimeError as error:
        return error.status


def test_a_graph_runs_only_when_it_is_launched_and_never_beside_itself(gpu):
    gpu.cuda.streamBeginCapture(gpu.stream.ptr)
    run(gpu.step, gpu.a, gpu.stream, 1)
    run(gpu.step, gpu.a, gpu.stream, 2)
    graph = gpu.cuda.graphInstantiate(gpu.cuda.streamEndCapture(gpu.stream.ptr))
    assert get(gpu.driver, gpu.a, 1, gpu.stream) == [0]
    gpu.cuda.graphLaunch(graph, gpu.stream.ptr)
    gpu.cuda.graphLaunch(graph, gpu.other.ptr)
    assert get(gpu.driver, gpu.a, 1, gpu.other) == [50]


UNSAFE = {
    "malloc": lambda gpu: gpu.cuda.free(gpu.cuda.malloc(4)),
    "hostAlloc": lambda gpu: gpu.cuda.freeHost(gpu.cuda.hostAlloc(4, 1)),
    "streamSynchronize": lambda gpu: gpu.cuda.streamSynchronize(gpu.other.ptr),
    "eventSynchronize": lambda gpu: gpu.cuda.eventSynchronize(gpu.earlier.ptr),
    "eventQuery": lambda gpu: gpu.cuda.eventQuery(gpu.earlier.ptr),
}


@pytest.mark.parametrize("call", UNSAFE)
def test_the_mode_decides_who_may_make_an_unsafe_call(gpu, call):
    def refusals(mode):
        for elsewhere in (False, True):
            gpu.cuda.streamBeginCapture(gpu.stream.ptr, mode)
            if elsewhere:
                status = in_background(lambda: status_of(UNSAFE[call], gpu)).result()
            else:
                status = status_of(UNSAFE[call], gpu)
            spoilt = status_of(gpu.cuda.streamEndCapture, gpu.stream.ptr) == 901
            assert spoilt == (status == 900)
            yield spoilt

    assert list(refusals(GLOBAL)) == [True, True]
    assert list(refusals(THREAD_LOCAL)) == [True, False]
    assert list(refusals(RELAXED)) == [False, False]


def captured_event(gpu):
    event = gpu.cuda.eventCreateWithFlags(0)
    gpu.cuda.eventRecord(event, gpu.stream.ptr)
    return event


@pytest.mark.parametrize(
    ("status", "call"),
    [
        (900, lambda gpu: gpu.cuda.streamSynchronize(gpu.stream.ptr)),
        (905, lambda gpu: gpu.cuda.streamWaitEvent(gpu.stream.ptr, gpu.earlier.ptr)),
        (907, lambda gpu: gpu.cuda.eventQuery(captured_event(gpu))),
        (907, lambda gpu: gpu.cuda.eventSynchronize(captured_event(gpu))),
    ],
)
def test_what_spoils_even_a_relaxed_capture(gpu, status, call):
    gpu.cuda.streamBeginCapture(gpu.stream.ptr)
    assert status_of(call, gpu) == status
    assert status_of(gpu.cuda.streamEndCapture, gpu.stream.ptr) == 901


@pytest.mark.parametrize("joins", [True, False])
def test_a_stream_that_waits_for_a_capture_is_captured_and_must_join_it(gpu, joins):
    gpu.cuda.streamBeginCapture(gpu.stream.ptr)
    gpu.cuda.streamWaitEvent(gpu.other.ptr, event := captured_event(gpu))
    run(gpu.step, gpu.a, gpu.other, 1)
    if joins:
        gpu.cuda.eventRecord(event, gpu.other.ptr)
        gpu.cuda.streamWaitEvent(gpu.stream.ptr, event)
    assert (status_of(gpu.cuda.streamEndCapture, gpu.stream.ptr) != 904) == joins
    assert get(gpu.driver, gpu.a, 1, gpu.other) == [0]
