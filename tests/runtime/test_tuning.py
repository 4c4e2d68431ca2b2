"""`@pk.autotune`."""

import re
import signal
import subprocess
import sys

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401 (registers the emulators)
from polykern.runtime.compile import cache
from polykern.runtime.launch.preparing import Launch
from polykern.runtime.memory.interop import borrowing
from polykern.runtime.tools.tuning import records, timing
from polykern.runtime.tools.tuning.scratch import Scratch
from polykern.runtime.tools.tuning.size_classes import SizeClass

MEASURE = timing.measure
DEVICES = ["cpu", pytest.param("cuda-emu", marks=pytest.mark.needs("clang"))]


@pytest.fixture(autouse=True)
def measurements(tmp_path, monkeypatch):
    """The labels of each tuning that is timed. Whatever is timed, the last to be listed wins."""
    monkeypatch.setenv("POLYKERN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(timing, "MOST_ROUNDS", 2)
    seen = []

    def rigged(name, choices, device):
        seen.append(list(choices))
        trials = MEASURE(name, choices, device)
        return sorted(trials, key=lambda t: (t.seconds is None, -seen[-1].index(t.choice)))

    monkeypatch.setattr(timing, "measure", rigged)
    return seen


def make():
    @pk.autotune(group_size=[32, 64], ITEMS=[1, 4])
    @pk.kernel
    def bump(a, used, ITEMS: pk.constexpr):
        first = pk.global_id() * ITEMS
        for i in range(first, min(first + ITEMS, len(a))):
            a[i] += 1
        if pk.global_id() == 0:
            used[0], used[1] = pk.group_size(), ITEMS

    return bump


def launch(kernel, n, **keywords):
    a, used = np.zeros(2 * n, np.int32), np.zeros(2, np.int32)
    kernel(a[::-2], used, groups=lambda c: pk.cdiv(n, c.group_size * c.ITEMS), **keywords)
    assert a.tolist() == [0, 1] * n
    return tuple(used)


@pytest.mark.parametrize("device", DEVICES)
def test_once_for_each_size_class_and_never_on_the_users_arrays(device, measurements):
    kernel = make()
    assert [launch(kernel, n, device=device) for n in (1000, 600, 1024)] == [(64, 4)] * 3
    assert measurements == [[f"group_size={g}, ITEMS={k}" for g in (32, 64) for k in (1, 4)]]
    launch(kernel, 1025, device=device)
    assert launch(make(), 700, device=device) == (64, 4)  # from the disk
    assert len(measurements) == 2


def test_a_value_that_is_given_is_not_tuned(measurements):
    assert launch(make(), 100, ITEMS=2) == (64, 2)
    assert launch(make(), 100, ITEMS=2, group_size=8) == (8, 2)
    assert measurements == [["group_size=32", "group_size=64"]]


def test_sim_and_source_take_the_first_and_time_nothing(measurements):
    assert launch(make(), 100, device="sim") == (32, 1)
    types = pk.Array1D[pk.int32], pk.Array1D[pk.int32]
    assert "blocks of 32 threads" in make().source("cuda", *types)
    assert "blocks of 64 threads" in make().source("cuda", *types, group_size=64)
    assert measurements == []


@pytest.mark.parametrize("device", DEVICES)
def test_each_trial_starts_afresh_even_from_captured_arrays(device):
    count, out = pk.zeros(1, np.int32, device=device), pk.zeros(8, np.int32, device=device)

    @pk.autotune(step=[1, 2])
    @pk.kernel
    def append(step):
        out[pk.atomic_add(count, 0, 1)] += step

    append(ndrange=4)
    assert count.numpy() == 4 and out.numpy().tolist() == [2] * 4 + [0] * 4


def test_what_cannot_run_is_skipped_and_reported(capsys, monkeypatch):
    monkeypatch.setenv("POLYKERN_PRINT_TUNING", "1")

    @pk.autotune(TILE=[2, 4, 3, 64], group_size=lambda c: (c.TILE, c.TILE))
    @pk.kernel
    def fill(a, TILE: pk.constexpr):
        a[pk.global_id()] = TILE + pk.local_id(0) // TILE

    a = np.zeros((8, 8))
    fill(a, ndrange=a.shape)
    assert (a == 4).all()
    heading, first, _, *skipped = fill.report().split("\n")
    assert heading == "fill(float64[≤8, ≤8]) on cpu" and first.endswith("µs  (chosen)")
    assert "too large" in skipped[0] and "not a whole number of groups" in skipped[1]
    assert capsys.readouterr().err == fill.report() + "\n"

    b = np.zeros((6, 6))  # of the same class, but 4 does not divide it
    fill(b, ndrange=b.shape)
    assert (b == 2).all()
    with pytest.raises(pk.LaunchError, match="not a whole number of groups"):
        fill(np.zeros((17, 17)), ndrange=(17, 17))


def test_the_fastest_choice_wins(monkeypatch):
    """On a clock that reads what the last launch was given."""
    clock, run = [0], Launch.run

    def slowly(launch):
        clock[0] += launch.call.kwargs["cost"]
        run(launch)

    @pk.autotune(cost=[5, 2, 9, 3])
    @pk.kernel
    def work(out, cost):
        out[0] = cost

    monkeypatch.setattr(timing, "measure", MEASURE)
    monkeypatch.setattr(Launch, "run", slowly)
    monkeypatch.setattr(type(pk.device("cpu")._context.driver), "record", lambda *_: clock[0])
    out = np.zeros(1)
    work(out, ndrange=1)
    assert out[0] == 2 and re.findall("cost=(.)", work.report()) == list("2359")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("resident", [False, True])
def test_trials_see_the_overlaps_of_the_real_launch(device, resident, monkeypatch):
    @pk.autotune(step=[1, 2])
    @pk.kernel
    def follow(written, read, same, step):
        written[0] = 7
        written[1] = read[1] + same[2] + 0 * step

    seen, run = [], Launch.run

    def watched(launch):
        run(launch)
        if launch.call.function is follow.__wrapped__:
            seen.append(pk.asarray(launch.arrays[launch.written[0]]).numpy().tolist())

    a = np.arange(4, dtype=np.int32)
    a = pk.asarray(a, device=device) if resident else a
    same = np.broadcast_to(np.int32(10), 3)
    monkeypatch.setattr(Launch, "run", watched)
    follow(a[2:], a[1:3], same, ndrange=1, device=device)
    assert len(seen) > 2 and seen == [[7, 17]] * len(seen)
    assert pk.asarray(a).numpy().tolist() == [0, 1, 7, 17]


@pytest.mark.parametrize("device", DEVICES)
def test_a_warm_launch_skips_the_size_class_and_keeps_its_own_winner(device, monkeypatch):
    @pk.autotune(value=[1, 2])
    @pk.kernel
    def put(a, n, value):
        a[0] = value

    def last_or_first(name, choices, device):
        winners.append(list(choices)[len(winners) % 2])
        return [records.Trial(winners[-1], 1.0)]

    def values():
        for a, n in calls:
            put(a, n, ndrange=lambda c: c.n)
            yield a.numpy()[0]

    winners, forms = [], [(8, "i4", 1), (8, "i4", 3), (8, "f4", 1), (80, "f4", 1)]
    calls = [(pk.zeros(size, dtype, device=device), n) for size, dtype, n in forms]
    monkeypatch.setattr(timing, "measure", last_or_first)
    assert list(values()) == [1, 2, 1, 2]
    monkeypatch.setattr(SizeClass, "of", None)
    assert list(values()) == [1, 2, 1, 2]


def test_values_that_read_alike_or_come_from_numpy(measurements):
    @pk.autotune(f=[lambda v: v + 1, lambda v: v + 2], k=np.arange(2, 4))
    @pk.kernel
    def put(a, f, k, n=1):
        a[0] = f(k)

    a = np.zeros(1)
    put(a, ndrange=lambda c: c.n)
    assert a[0] == 5
    assert measurements == [[f"f=<lambda>[{f}], k={k}" for f in (0, 1) for k in (2, 3)]]


def test_a_kernel_that_prints_does_so_once(capfd):
    @pk.autotune(n=[1, 2])
    @pk.kernel
    def say(n):
        print(n)

    say(ndrange=1)
    assert capfd.readouterr().out == "1\n"


def test_a_fault_names_its_combination_and_leaves_the_arrays(monkeypatch):
    @pk.autotune(at=[0, 5])
    @pk.kernel
    def put(a, at):
        a[at] = 1

    monkeypatch.setenv("POLYKERN_CHECK", "1")
    with pytest.raises(pk.KernelError, match="was trying at=5"):
        put(a := np.zeros(1), ndrange=1)
    assert a[0] == 0


def test_an_interrupted_or_damaged_tuning_is_done_again(measurements, monkeypatch, tmp_path):
    kernel, a = pk.kernel_from_source(STORED, "put"), np.zeros(1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Scratch, "reset", lambda _: signal.default_int_handler(signal.SIGINT, None))
        kernel(a, ndrange=1)
    assert a[0] == 0
    kernel(a, ndrange=1)
    (record,) = tmp_path.glob("cache/*-tuning.pkc")
    record.write_bytes(record.read_bytes()[:-3])
    pk.kernel_from_source(STORED, "put")(a, ndrange=1)
    assert a[0] == 2 and len(measurements) == 3


def test_another_librarys_array_is_told_of_one_write(monkeypatch):
    a, told = np.zeros(1), []

    class Foreign:
        __dlpack__, __dlpack_device__ = a.__dlpack__, a.__dlpack_device__

    monkeypatch.setattr(borrowing, "note_write", told.append)
    pk.kernel_from_source(STORED, "put")(Foreign(), ndrange=1)
    assert a[0] == 2 and sum(isinstance(array, Foreign) for array in told) == 1


def test_a_method():
    class Scaler:
        factor = 3

        @pk.autotune(group_size=[2, 4])
        @pk.kernel
        def scale(self, a):
            a[pk.group_id() * pk.group_size() + pk.local_id()] *= self.factor

    a = np.ones(8)
    Scaler().scale(a, ndrange=8)
    assert a.tolist() == [3] * 8


STORED = """
import numpy as np
import polykern as pk

@pk.autotune(value=[1, 2])
@pk.kernel
def put(a, value):
    a[0] = value
"""


def test_a_stored_record_is_read_and_a_later_version_is_not(measurements, monkeypatch):
    a, keys = np.zeros(1), []
    monkeypatch.setattr(records, "write", lambda key, trials: keys.append(key))
    pk.kernel_from_source(STORED, "put")(a, ndrange=1, device="cpu")
    assert a[0] == 2
    for version, expected in ((1, 1), (2, 2)):
        text = (
            f'{{"version": {version}, "trials": [["value=1", 1e-6, ""], ["value=2", null, "x"]]}}'
        )
        cache.write(keys[0], "tuning", text.encode())
        pk.kernel_from_source(STORED, "put")(a, ndrange=1)
        assert a[0] == expected
    assert len(measurements) == 2


def test_another_process_does_not_tune_again(tmp_path, monkeypatch):
    script = tmp_path / "tuned.py"
    script.write_text(STORED + "put(np.zeros(1), ndrange=1)\n")
    monkeypatch.setenv("POLYKERN_PRINT_TUNING", "1")
    runs = [subprocess.run([sys.executable, script], capture_output=True) for _ in range(2)]
    assert [(run.returncode, b"(chosen)" in run.stderr) for run in runs] == [(0, True), (0, False)]


@pytest.mark.parametrize(
    ("candidates", "decorated", "message"),
    [
        ({"TILE": 8}, True, "needs a list of values for `TILE`"),
        ({"TILE": []}, True, "needs a list of values for `TILE`"),
        ({"SIZE": [8]}, True, "has no parameter `SIZE` to tune"),
        ({"TILE": range(10**9)}, True, "the limit is 1,024"),
        ({"TILE": [8]}, False, "on the line above @pk.kernel"),
    ],
)
def test_misuse(candidates, decorated, message):
    def plain(a, TILE):
        pass

    with pytest.raises(pk.CompileError, match=message):
        pk.autotune(**candidates)(pk.kernel(plain) if decorated else plain)


def test_misuse_with_no_lists():
    with pytest.raises(pk.CompileError, match="by keyword"):
        pk.autotune(make())
