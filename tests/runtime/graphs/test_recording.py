"""Under a recording, work becomes a list of steps, and none of it runs."""

import threading

import numpy as np
import pytest

import polykern as pk
from polykern.runtime import recording
from polykern.runtime.launch.preparing import Launch
from polykern.runtime.memory.copies import Clear, Copy
from polykern.runtime.recording import Recording
from tests.runtime.devices.variants import step


def test_steps_are_listed_and_run_later(device):
    a = pk.asarray(np.ones(4, np.int32), device=device)
    for _ in range(2):
        step(a, 1, ndrange=4)  # so that the next one is warm
    with Recording() as recorded:
        step(a, 1, ndrange=4)
        step(a, 1, ndrange=0)
        b = pk.zeros(4, np.int32, device=device)
        step(b, 5, ndrange=4)
        pk.copy(b[:2], a[2:])
    assert list(map(type, recorded.steps)) == [Launch, Clear, Launch, Copy]
    assert a.tolist() == [13] * 4
    for expected in (40, 121):
        for each in recorded.steps:
            each.run()
        assert b.tolist() == [expected, expected, 5, 5]


def test_other_threads_and_paused_work_run_at_once():
    a = np.zeros(4, np.int32)
    with Recording() as recorded:
        thread = threading.Thread(target=lambda: step(a, 1, ndrange=4))
        thread.start()
        thread.join()
        with recording.paused():
            step(a, 2, ndrange=4)
    assert not recorded.steps
    assert a.tolist() == [5] * 4


def test_an_inner_recording_takes_the_steps_until_it_ends():
    a = np.zeros(4, np.int32)
    with Recording() as outer:
        with pytest.raises(KeyError), Recording() as inner:
            step(a, 1, ndrange=4)
            raise KeyError
        assert not outer.steps
        inner.steps[0].run()
    assert outer.steps == inner.steps
    assert not a.any()
    assert not recording.OPEN
