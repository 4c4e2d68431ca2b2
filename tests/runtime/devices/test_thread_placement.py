"""Which thread runs what, on which core, and what the pool does between launches."""

import os
import sys

import pytest

import polykern as pk
from polykern.runtime import settings

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's view of threads")

PRELUDE = """
    import os, threading, time
    from pathlib import Path
    import numpy as np
    import polykern as pk

    PART, CALLER, CORES = 4096, threading.get_native_id(), sorted(os.sched_getaffinity(0))

    @pk.native(cpu="int gettid(void); return gettid();")
    def thread_id() -> pk.int32:
        return 0

    @pk.kernel
    def record(threads, arrived, gate):
        i = pk.global_id()
        if i % PART == 0:  # no thread gets past the start of its part until all have started
            pk.atomic_add(arrived, 0, 1)
            while pk.atomic_load(arrived, 0) < len(threads) // PART:
                pass
        threads[i] = thread_id()
        pk.atomic_store(arrived, 1 + i, 1)
        while i == 0 and not pk.atomic_load(arrived, gate):
            pass

    def launch(parts, gate=0, arrived=None):
        threads = np.zeros(parts * PART, "i4")
        arrived = np.zeros(len(threads) + 2, "i4") if arrived is None else arrived
        record(threads, arrived, gate, ndrange=len(threads))
        return threads
"""


def test_parts_stay_with_their_threads_which_help_and_then_sleep(run_script):
    script = """
    first = launch(3)[::PART].tolist()
    assert first[0] == CALLER and len(set(first)) == 3
    assert all(launch(3)[::PART].tolist() == first for _ in range(10))

    threads = launch(3, gate=PART)  # the caller waits for the end of its own part
    assert threads[0] == CALLER and threads[PART - 1] in first[1:]

    def activity():
        lines = [Path(f"/proc/self/task/{id}/status").read_text().splitlines() for id in first[1:]]
        return [line for each in lines for line in each if "State" in line or "switches" in line]

    while sum("sleeping" in line for line in activity()) < 2:
        time.sleep(0.01)
    time.sleep(0.1)
    before = activity()
    time.sleep(0.3)
    assert activity() == before
    assert all(sorted(os.sched_getaffinity(id)) == CORES for id in first)
    """
    run_script(PRELUDE + script, POLYKERN_NUM_THREADS="3", POLYKERN_PIN_THREADS="")


@pytest.mark.parametrize("allowed", ["CORES", "CORES[-1:]"])
def test_pinned_threads_take_the_allowed_cores_in_turn(run_script, allowed):
    script = f"""
    allowed = {allowed}
    os.sched_setaffinity(0, allowed)
    arrived, during = np.zeros(3 * PART + 2, "i4"), []

    def watch():
        while not arrived[1]:
            time.sleep(0.01)
        during.append(os.sched_getaffinity(CALLER))
        arrived[-1] = 1

    threading.Thread(target=watch, daemon=True).start()
    workers = launch(3, len(arrived) - 1, arrived)[PART::PART].tolist()
    cores = during + [os.sched_getaffinity(id) for id in workers]
    assert cores == [{{allowed[k % len(allowed)]}} for k in range(3)], cores
    assert sorted(os.sched_getaffinity(0)) == allowed
    """
    run_script(PRELUDE + script, POLYKERN_NUM_THREADS="3", POLYKERN_PIN_THREADS="1")


def test_a_bad_setting_for_pinning(monkeypatch):
    monkeypatch.setenv("POLYKERN_PIN_THREADS", "cores")
    with pytest.raises(pk.DeviceError, match="POLYKERN_PIN_THREADS must be 1 or 0, not 'cores'"):
        settings.pins_threads()


@pytest.mark.parametrize("create", [pk.empty, pk.zeros])
def test_a_large_new_array_is_untouched(create):
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    before = resident()
    array = create(2**26, device="cpu")
    assert resident() - before < array.nbytes / 8
