"""`make bench`, at small sizes and with no peer but NumPy."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import chart, tables, worker
from benchmarks.processes import Contest
from benchmarks.workloads import INDIRECT, KERNELS, WORKLOADS
from tests.support.helpers import ROOT


def page_of(folder, *arguments):
    command = [sys.executable, "-m", "benchmarks", "--quick", "--output", folder, *arguments]
    subprocess.run(command, cwd=ROOT, check=True)
    return (folder / "performance.md").read_text("utf-8")


def test_every_workload_is_right_and_reported(tmp_path):
    without = [f"--without={peer}" for peer in ("numba", "taichi", "warp")]
    page = page_of(tmp_path, "kernels", *without)
    table = page.partition("<!-- kernels -->")[2].partition("<!-- end of kernels -->")[0]
    assert all(table.count(f"| {workload.title} |") == 1 for workload in WORKLOADS.values())
    assert "geometric mean of 10 workloads" in table  # BLAS is no peer for matmul
    assert "Geometric mean" in ElementTree.parse(tmp_path / "performance.svg").getroot().itertext()


def test_checks_are_timed_on_indices_from_memory(tmp_path):
    table = page_of(tmp_path, *INDIRECT).partition("<!-- checks -->")[2]
    assert all(f"| {workload.title} |" in table for workload in INDIRECT.values())


def test_replays_are_timed_beside_launches(tmp_path):
    table = page_of(tmp_path, "graphs").partition("<!-- graphs -->")[2].partition("<!--")[0]
    assert re.findall(r"\| (\d+) \| \S+ .s \| \S+ .s \|", table) == ["1", "100"]


@pytest.mark.slow
@pytest.mark.needs("torch")
def test_calls_on_tensors_are_timed_beside_their_peers(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))  # which may have the frameworks
    table = page_of(tmp_path, "torch").partition("<!-- torch -->")[2].partition("<!--")[0]
    assert len(re.findall(r"\| \S+ .s \| [^|]+ \| \S+ .s \|", table)) == len(tables.ON_TENSORS)


@pytest.mark.slow
@pytest.mark.needs("jax")
def test_an_operator_is_timed_beside_jaxs_own(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))  # which may have the frameworks
    table = page_of(tmp_path, "jax").partition("<!-- jax -->")[2].partition("<!--")[0]
    assert re.search(r"\| saxpy \| \S+ .s \| \S+ .s \|", table)


@pytest.mark.slow
def test_every_respelling_is_right(tmp_path):
    table = page_of(tmp_path, "--respellings").partition("<!-- respellings -->")[2]
    assert all(f"| {workload.title} |" in table for workload in KERNELS.values())


def test_a_peer_that_is_missing_or_fails_does_not_stop_the_run():
    contest = Contest(1, True, 1, ["numpy", "absent"])
    broken = tables.NUMPY._replace(name="broken", module="absent")
    dead = tables.NUMPY._replace(name="dead", worker="absent")
    with contest.between(
        broken, dead, tables.NUMPY._replace(package="absent"), tables.NUMPY
    ) as ask:
        assert list(ask("saxpy")) == ["NumPy"]
    assert contest.problems == [
        "absent is not installed",
        "broken failed at saxpy: ModuleNotFoundError: No module named 'benchmarks.absent'",
        "dead failed at saxpy: its process died",
    ]
    assert contest.sound


@pytest.mark.parametrize("wrong", [1.001, np.nan])
def test_a_wrong_result_is_refused(wrong):
    with pytest.raises(ValueError, match="in 1 of 2 elements"):
        worker.check(WORKLOADS["saxpy"], np.array([1, wrong]), np.ones(2))


def test_the_chart_shows_losses():
    text = chart.draw([chart.Bar("sum", 0.5, "numba"), chart.Bar("sort", 2, "NumPy")])
    bars = {bar.get("class"): bar.attrib for bar in ElementTree.fromstring(text)}
    assert bars["loss"]["width"] == bars["win"]["width"]
    assert float(bars["loss"]["x"]) < float(bars["win"]["x"])
    assert "slower than numba" in text
