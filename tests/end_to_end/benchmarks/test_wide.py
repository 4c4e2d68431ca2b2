"""The benchmark's wide set, at its tiny sizes and against plain Python."""

import numpy as np
import pytest

from benchmarks import wide
from benchmarks.wide.worker import check_against_python, first_run
from benchmarks.wide.workload import Kind
from tests.end_to_end.benchmarks.test_cpu import page_of

# One for each way of making a loop: from a work-item, with wide accesses or a private array, and
# from a loop of its own.
USUAL = {"gray-scott", "alpha-blend", "edit-distance", "bfloat-residual", "cloud-in-cell"}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in USUAL else pytest.mark.slow) for n in wide.EVERY]
)
def test_a_kernel_is_right(name):
    workload = wide.EVERY[name]
    check_against_python("cpu", workload)
    before = workload.call("tiny").arguments[-1]
    assert np.mean(first_run("cpu", workload, "tiny")[1] != before) > 0.1


def test_the_last_of_each_kinds_three_is_held_out():
    for kind in Kind:
        names = sorted(name for name, workload in wide.EVERY.items() if workload.kind is kind)
        assert [name in wide.HELD_OUT for name in names] == [False, False, True], kind


def test_held_out_kernels_are_reported_apart(tmp_path):
    without = "--without=numba", "--without=pyopencl"
    page = page_of(tmp_path, "--wide", "--held-out", "downsample", "wavelet-step", *without)
    for title, name in [("wide", "downsample"), ("held-out", "wavelet-step")]:
        table = page.partition(f"<!-- {title} -->")[2].partition(f"<!-- end of {title} -->")[0]
        assert [row.split()[1] for row in table.splitlines() if row[:1] == "|"][2:] == [name]
