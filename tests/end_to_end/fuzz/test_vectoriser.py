"""A sample of the run for the vectoriser, and planted faults that it must catch."""

import dataclasses
from unittest import mock

import pytest

from polykern.targets.cpu import writer as cpu
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_functions
from polykern.transpiler.ir.traversal import rewrite_block
from tests.end_to_end.fuzz import campaign, vectoriser
from tests.end_to_end.fuzz.test_quick import assert_clean
from tests.support.random_kernels.programs import Program

pytestmark = [
    pytest.mark.needs("gcc"),
    pytest.mark.filterwarnings("ignore:.* writes to no array"),
]


def planted(*lines, check=False):
    head = [f"@pk.kernel(check={check})", "def kernel(x, y, n):", "    i = pk.global_id()"]
    array = {"type": "float32", "shape": [21], "layout": "contiguous"}
    text = "\n    ".join(["\n".join(head), *lines]) + "\n"
    return Program(text, [array, array, 21], {"ndrange": [21]})


def reports(*programs, build="gcc-native"):
    return [failure.report for failure in vectoriser.compare(list(programs), {build: 1}).failures]


@pytest.mark.needs("clang")
def test_a_sample_agrees_with_python():
    builds = [name for name in vectoriser.available() if "sanitized" not in name]
    for seed in range(6):
        tally = campaign.sweeps(seed, 2, builds)
        assert_clean(tally)
        assert (tally.counts[builds[seed % len(builds)]], tally.counts["plain"]) == (2, 1)


def test_a_load_past_either_end_is_caught():
    past, inside, before = (planted(f"y[i] = x[{k}]") for k in ("i + 1", "i", "i - n - 1"))
    found = reports(past, inside, before)
    assert len(found) == 2 and all("crashed" in report for report in found)


def test_a_fault_of_the_rewrites_alone_is_told_apart():
    emit = cpu.emit

    def swapped(expr):
        is_difference = isinstance(expr, ir.Op) and expr.name == "sub" and expr.type.is_float
        return dataclasses.replace(expr, operands=expr.operands[::-1]) if is_difference else expr

    def faulty(kernel, optimise=True):
        wrong = map_functions(
            kernel, lambda f: dataclasses.replace(f, body=rewrite_block(f.body, swapped))
        )
        return emit(wrong if optimise else kernel, optimise)

    programs = [planted("y[i] = x[i]"), planted("y[i] = x[i] - y[i]")]
    with mock.patch.object(cpu, "emit", faulty):
        tally = vectoriser.compare(programs, {"gcc-native": 1, "plain": 4})
    [failure] = tally.failures
    assert failure.oracle == "vectoriser:gcc-native" and "differ" in failure.report
    assert tally.counts["plain"] == 2


def test_a_check_must_fail_where_python_does(monkeypatch):
    program = planted("assert i != 17", "y[i] = x[i]", check=True)
    assert not reports(program)
    with mock.patch.object(vectoriser.reference, "line_of", return_value=1):
        assert "assertion failed" in reports(program)[0]
    monkeypatch.setenv("POLYKERN_CHECK", "0")
    assert "no error" in reports(program)[0]


@pytest.mark.needs("sanitizers", "clang")
def test_the_sanitizers_see_a_private_array_overrun(tmp_path):
    lines = "mine = pk.private(20, np.float32, fill=1)", "mine[i] = x[i]", "y[i] = mine[n % 4]"
    builds = {"gcc-native-sanitized": 1, "clang-native-sanitized": 1}
    with campaign.sanitizing(tmp_path, list(builds)):
        tally = campaign.apart(tmp_path, vectoriser.compare, [planted(*lines)], builds)
    assert len(tally.failures) == 2
    for failure in tally.failures:
        assert "runtime error" in failure.report or "AddressSanitizer" in failure.report
