"""Ctrl-C stops a launch on the cpu, and only a handler that raises cuts one short."""

import pytest

PRELUDE = """
    import contextlib, io, os, signal, threading, time
    import numpy as np
    import polykern as pk

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it

    @pk.kernel
    def wait(rounds, done, gate):
        i = pk.global_id()
        while pk.atomic_load(gate, i) == 0:
            pk.atomic_add(rounds, i, 1)
        done[i] += 1

    def arrays(n):
        return np.zeros((3, n), "i8")

    def interrupt():
        os.kill(os.getpid(), signal.SIGINT)

    def once_running(rounds, action=interrupt):
        def act():
            while not rounds.any():
                time.sleep(0.005)
            action()

        threading.Thread(target=act, daemon=True).start()

    def check_stops(launch, rounds, error=KeyboardInterrupt, action=interrupt):
        once_running(rounds, action)
        try:
            launch()
        except error:
            after = rounds.copy()
        else:
            raise AssertionError("the launch returned")
        check_health()
        assert (rounds == after).all()

    def check_health():
        rounds, done, gate = arrays(100_000)
        gate[:] = 1
        wait(rounds, done, gate, ndrange=len(done))
        assert (done == 1).all()
        assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
"""


@pytest.fixture
def run(run_script, tmp_path_factory):
    cache = str(tmp_path_factory.getbasetemp() / "interrupts")  # to build the launcher only once
    return lambda text: run_script(
        PRELUDE + text, POLYKERN_NUM_THREADS="3", POLYKERN_CACHE_DIR=cache
    )


def test_endless_launches_stop(run):
    script = """
    for n in (1, 1, 100_000):  # the first launch, a warm one, and one on every thread
        rounds, done, gate = arrays(n)
        check_stops(lambda: wait(rounds, done, gate, ndrange=n), rounds)

    @pk.kernel
    def only_the_pool(rounds, started):
        pk.atomic_add(started, 0, 1)
        while pk.atomic_load(started, 0) < 3:
            pass
        while pk.global_id() > 0:
            pk.atomic_add(rounds, 0, 1)

    rounds, started, _ = arrays(1)
    check_stops(lambda: only_the_pool(rounds, started, ndrange=3), rounds)

    if not (child := os.fork()):
        rounds, done, gate = arrays(3)
        signal.alarm(100)
        check_stops(lambda: wait(rounds, done, gate, ndrange=3), rounds)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    """
    run(script)


def test_kernels_that_call_the_c_library_stop(run):
    script = """
    @pk.kernel
    def chatter(rounds):
        while True:
            print(pk.atomic_add(rounds, 0, 1) / 7)

    for _ in range(2):  # the second would hang if a thread had kept the lock of C's stdout
        rounds = np.zeros(1, "i8")
        with contextlib.redirect_stdout(io.StringIO()) as output:
            check_stops(lambda: chatter(rounds, ndrange=3), rounds)
        assert output.getvalue().endswith("\\n")

    @pk.native(cpu="int usleep(unsigned); return usleep(10);")
    def nap() -> pk.int32:
        return 0

    @pk.kernel
    def sleepy(rounds, cut_short):
        pk.atomic_add(rounds, 0, 1)
        pk.atomic_add(cut_short, 0, nap())

    rounds, cut_short, _ = arrays(1)
    elsewhere = lambda: signal.raise_signal(signal.SIGINT)  # or it would itself end a nap
    check_stops(lambda: sleepy(rounds, cut_short, ndrange=2**30), rounds, action=elsewhere)
    assert not cut_short.any()
    """
    run(script)


def test_the_programs_own_handling_decides(run):
    script = """
    def check_finishes():
        wait(rounds, done, gate, ndrange=3)
        assert (done == 1).all()

    def interrupt_then_open():
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.3)
        gate[:] = 1

    rounds, done, gate = arrays(3)
    signal.signal(signal.SIGINT, lambda *_: (check_health(), gate.fill(1)))
    once_running(rounds)
    check_finishes()

    rounds, done, gate = arrays(3)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    once_running(rounds, interrupt_then_open)
    check_finishes()

    rounds, done, gate = arrays(3)
    signal.signal(signal.SIGINT, lambda *_: 1 / 0)
    check_stops(lambda: wait(rounds, done, gate, ndrange=3), rounds, ZeroDivisionError)

    # Another thread's launch has the pool, and outlives the main thread's.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rounds, done, gate = arrays(3)
    other = threading.Thread(target=check_finishes, daemon=True)
    other.start()
    while not rounds.all():
        time.sleep(0.005)
    mine = arrays(3)
    check_stops(lambda: wait(*mine, ndrange=3), mine[0])
    assert other.is_alive()
    gate[:] = 1
    other.join()
    assert (done == 1).all()

    # A child that returns from a handler into the launch has lost the other threads' work.
    def fork(*_):
        if child := os.fork():
            statuses.append(os.waitpid(child, 0)[1])
            gate[:] = 1

    (rounds, done, gate), statuses = arrays(3), []
    signal.signal(signal.SIGINT, fork)
    once_running(rounds)
    try:
        check_finishes()
    except RuntimeError:
        check_health()
        os._exit(7)
    assert list(map(os.waitstatus_to_exitcode, statuses)) == [7]
    """
    run(script)


def test_a_launch_with_tests_in_it_stops(run):
    script = """
    @pk.kernel
    def wait_there(rounds, gate, where):
        while pk.atomic_load(gate, where[0]) == 0:
            pk.atomic_add(rounds, where[0], 1)

    rounds, where, gate = arrays(4)
    gate[0] = 1
    wait_there(rounds, gate, where, ndrange=4)
    where[0] = 1
    check_stops(lambda: wait_there(rounds, gate, where, ndrange=4), rounds)
    where[0] = 4
    try:
        wait_there(rounds, gate, where, ndrange=4)
    except IndexError:
        print("tested")
    """
    assert run(script) == "tested"


def test_a_replay_stops_in_a_long_launch_and_between_short_ones(run):
    script = """
    rounds, done, gate = arrays(3)
    with pk.capture() as graph:
        wait(rounds, done, gate, ndrange=3)
    check_stops(graph.replay, rounds)
    gate[:] = 1
    graph.replay()
    assert done.tolist() == [1, 1, 1]

    @pk.kernel
    def count(rounds, x):
        for _ in range(100_000):
            x[0] = x[0] * 3 % 7919
        rounds[0] += 1

    rounds, x, _ = arrays(1)
    with pk.capture() as inner:
        for _ in range(100):
            count(rounds, x, ndrange=1)
    with pk.capture() as graph:
        for _ in range(100):
            inner.replay()
    check_stops(graph.replay, rounds)
    assert rounds[0] < 10_000
    """
    run(script)
