"""The pool, and launches from many threads and after a fork."""

import concurrent.futures
import sys
import threading

import numpy as np
import pytest

import polykern as pk
from polykern.runtime import settings


def test_threads_compile_once_and_launch_together(compiles):
    @pk.kernel
    def add(out, k):
        for _ in range(k):  # a loop of unknown length releases the GIL however small the range
            out[pk.global_id()] += 1

    def work(k):
        out = np.zeros(37 * k**4, "i4")
        for _ in range(200):
            add(out, k, ndrange=out.size)
        return set(out.tolist())

    with concurrent.futures.ThreadPoolExecutor(6) as executor:
        assert list(executor.map(work, range(1, 7))) == [{200 * k} for k in range(1, 7)]
    assert len(compiles) == 1


def test_a_long_launch_releases_the_gil():
    @pk.kernel
    def wait(flags):
        pk.atomic_exchange(flags, 0, 1)
        for _ in range(2**30):
            if pk.atomic_add(flags, 1, 0):
                flags[2] = 1
                break

    for _ in range(2):  # through Python, then through the launcher
        flags = np.zeros(3, "i4")
        thread = threading.Thread(target=wait, args=(flags,), kwargs={"ndrange": 1})
        thread.start()
        while thread.is_alive() and not flags[0]:
            thread.join(0.001)
        flags[1] = 1
        thread.join()
        assert flags[2] == 1


FORKS = """
    import os, threading, warnings
    import numpy as np
    import polykern as pk
    from tests.runtime.kernels import count, put

    warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)

    @pk.kernel
    def meet(arrived, met):
        pk.atomic_add(arrived, 0, 1)
        for _ in range(2**28):
            if pk.atomic_add(arrived, 0, 0) == pk.global_size():
                met[pk.global_id()] = 1
                break

    def all_threads_work():
        met = np.zeros(3, "i4")
        meet(np.zeros(1, "i4"), met, ndrange=3)
        return met.all()

    def keep_launching():
        visits = np.zeros(1 << 20, "i4")
        while not stop.is_set():
            count(visits, ndrange=visits.size)
            started.set()

    def child_works():
        if (child := os.fork()) == 0:
            out = np.zeros(1 << 20, "i4")
            put(out, 7, ndrange=out.size)
            os._exit(0 if (out == 7).all() and all_threads_work() else 1)
        return os.waitpid(child, 0)[1] == 0

    stop, started = threading.Event(), threading.Event()
    thread = threading.Thread(target=keep_launching)
    thread.start()
    results = [child_works()]  # while the thread compiles
    started.wait()
    results += [child_works() for _ in range(5)]  # while it has the pool
    stop.set()
    thread.join()
    print(all(results), all_threads_work())
"""


def test_the_pool_has_every_thread_before_and_after_a_fork(run_script):
    assert run_script(FORKS, POLYKERN_NUM_THREADS="3") == "True True"


OUTSIDE = """
    import mmap, os, signal, threading, time
    import numpy as np
    import polykern as pk

    @pk.kernel
    def count(counts, done, stuck):
        i = pk.global_id()
        counts[i % len(counts)] += 1
        done[i] = 1
        x = 1.0
        while i >= stuck and i % 64 == 63 and x > 0:
            x = x / 2 + 1

    counts, done = np.frombuffer(mmap.mmap(-1, 4000), "i4"), np.zeros(20_000, bool)
    count(counts, done, len(done), ndrange=len(done))
    child = os.fork()
    for _ in range(1000):
        count(counts, done, len(done), ndrange=len(done))
    os.waitpid(child, 0) if child else os._exit(0)
    assert (counts == 2001 * 20).all()

    def interrupt():
        while not done[:14_000].all():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for counts in (counts, counts.copy()):
        counts[:], done[:] = 0, 0
        threading.Thread(target=interrupt).start()
        try:
            count(counts, done, 15_000, ndrange=len(done))
        except KeyboardInterrupt:
            assert abs(counts.sum() - done.sum()) <= 3 * 256  # each thread stops in one chunk
            print("stopped")
"""


def test_other_processes_and_ctrl_c_lose_no_update(run_script):
    assert run_script(OUTSIDE, POLYKERN_NUM_THREADS="3").split() == ["stopped"] * 2


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5", "5000"])
def test_a_bad_number_of_threads(monkeypatch, text):
    monkeypatch.setenv("POLYKERN_NUM_THREADS", text)
    with pytest.raises(pk.DeviceError, match=f"POLYKERN_NUM_THREADS must be .* not '{text}'"):
        settings.num_threads()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux restricts a process's cores")
def test_threads_keep_to_the_allowed_cores(monkeypatch):
    monkeypatch.delenv("POLYKERN_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {5})
    assert settings.num_threads() == 1
