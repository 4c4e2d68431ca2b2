"""`make gpu-bench`, at small sizes and with no GPU."""

import json
import math

import numpy as np
import pytest

from benchmarks.gpu import run, workers
from benchmarks.gpu.goals import GOALS
from benchmarks.gpu.workers import Worker
from benchmarks.gpu.workloads import WORKLOADS
from benchmarks.handwritten import PAIRS

ERRATIC = "tests.end_to_end.benchmarks.erratic", "numpy"
PEERS = [f"--without={name}" for name in ("CuPy", "PyTorch", "Triton", "on tensors", "numba-cuda")]


def bench(tmp_path, *arguments):
    path = tmp_path / "results.json"
    status = run.main([*arguments, "--side=83", "--rounds=1", f"--json={path}"])
    return status, json.loads(path.read_text())


@pytest.mark.needs("clang")
@pytest.mark.parametrize("device", ["cuda-emu", pytest.param("hip-emu", marks=pytest.mark.slow)])
def test_every_workload_is_checked_and_timed_on_an_emulator(device, tmp_path, capsys):
    status, results = bench(tmp_path, f"--device={device}", *PEERS)
    assert (status, results["failures"]) == (0, {})
    assert list(results["seconds"]) == list(WORKLOADS)
    both = {name for name, times in results["seconds"].items() if "hand-written" in times}
    assert both == {*PAIRS, "launch"}
    printed = capsys.readouterr().out
    for goal, record in zip(GOALS, results["goals"], strict=True):
        assert (record["met"] is not None) == (goal.workload in {*PAIRS, "fused"})
        assert goal.title in printed


@pytest.mark.slow
@pytest.mark.needs("torch")
def test_beside_pytorch_on_the_cpu(tmp_path):
    status, results = bench(tmp_path, "--device=cpu")
    assert (status, results["failures"]) == (0, {})
    assert all("PyTorch" in results["seconds"][name] for name in ("sum", "sort", "product"))
    assert "on tensors" in results["seconds"]["launch"]


def test_what_is_missing_or_wrong_is_reported_and_the_run_goes_on(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(workers.CONTENDERS, "CuPy", ERRATIC)
    monkeypatch.setitem(workers.CONTENDERS, "Triton", ("nothing", "no_such_package"))
    without = "--without=PyTorch", "--without=on tensors", "--without=numba-cuda"
    status, results = bench(tmp_path, "copy", "sum", "--device=cpu", *without)
    assert status == 0
    assert results["contenders"]["Triton"] == "left out: it is not installed"
    assert results["contenders"]["hand-written"] == "left out: it does not run on cpu"
    assert list(results["seconds"]["copy"]) == ["polykern"]
    assert results["seconds"]["sum"]["CuPy"] == pytest.approx(0.003)
    assert results["goals"][0]["ratio"] == pytest.approx(
        results["seconds"]["sum"]["polykern"] / 0.003
    )
    assert "copy, CuPy: ValueError: wrong result" in capsys.readouterr().out


def test_a_failure_of_polykern_fails_the_run(tmp_path, monkeypatch):
    monkeypatch.setitem(workers.CONTENDERS, "polykern", ERRATIC)
    status, results = bench(tmp_path, "saxpy", "--device=cpu", "--without=hand-written", *PEERS)
    assert status == 1
    assert [record["met"] for record in results["goals"]] == [None, None]


def test_each_kind_of_failure_costs_one_figure(monkeypatch):
    worker = Worker(*ERRATIC, "cpu", deadline=math.inf)

    def measure(name):
        return run.measure({"it": worker}, name, 5, 2)

    try:
        assert measure("fused") == ({}, {"it": "it crashed, with status 7"})
        assert measure("stencil") == ({}, {"it": "MemoryError: no room"})
        assert "its shape is (1,), not (25,)" in measure("cumsum")[1]["it"]
        assert measure("sort") == ({}, {})
        assert measure("sum") == ({"it": pytest.approx(0.003)}, {})
        monkeypatch.setattr(workers, "PATIENCE", 0.2)
        assert measure("transpose") == ({}, {"it": "it ran out of time"})
    finally:
        worker.close()
    late = {"it": Worker(*ERRATIC, "cpu", deadline=0)}
    assert run.measure(late, "sum", 5, 1) == ({}, {"it": "the run was out of time"})


def test_goals_take_the_fastest_peer_and_count_bytes():
    times = {
        "copy": {"polykern": 3.0, "CuPy": 2.0},
        "saxpy": {"polykern": 3.125, "hand-written": 2.5},
        "fused": {"polykern": 4.0},
        "sort": {"polykern": 3.0, "CuPy": 2.0, "PyTorch": 6.0, "Triton": 1.0},
        "launch": {"polykern": 1.0},
    }
    found = [(record["ratio"], record["met"]) for record in run.report_goals(times)]
    assert found == [(0.96, True), (0.75, False), (1.25, False), (1.5, True), (None, None)]


def test_a_product_in_tf32_is_a_wrong_result():
    workload = WORKLOADS["product"]
    arrays = workload.arrays(640)
    a, b = (((m.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32) for m in arrays[:2])
    with pytest.raises(ValueError, match="wrong result"):
        workload.check(arrays, a @ b)
