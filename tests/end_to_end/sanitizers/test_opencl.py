"""The `opencl` target's text on Oclgrind, which checks each access and looks for races."""

import os
import subprocess
import sys
import tempfile

import pytest

from polykern.conformance._kernels import CASES
from tests.end_to_end.sanitizers.grind import MARK
from tests.support import covering
from tests.support.helpers import ROOT

pytestmark = pytest.mark.needs("oclgrind")

RACES = "--data-races"
# Oclgrind lacks a few intrinsics that its optimiser makes. Without that, it is far slower.
LACKING, UNOPTIMISED = "Undefined external function: llvm.", ("--build-options", "-cl-opt-disable")
# It knows of no order between groups, so it takes data that is passed by a fence for a race.
FENCED = [
    name for name, case in CASES.items() if "fence" in case.kernel.__wrapped__.__code__.co_names
]


def reports(names: list[str], *options: str) -> dict[str, str]:
    """Whatever was said of each kernel. Oclgrind's exit status tells nothing of faults."""
    command = ["oclgrind", "--num-threads", "1", *options]
    command += [sys.executable, "-m", "tests.end_to_end.sanitizers.grind", *names]
    with tempfile.TemporaryDirectory() as cache:  # a cached binary would ignore the options
        environment = os.environ | {"POLYKERN_CACHE_DIR": cache}
        done = subprocess.run(
            command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=900
        )
    assert done.returncode == 0, done.stderr[-4000:]
    parts = [part.partition("\n") for part in done.stderr.split(MARK)[1:]]
    assert [name for name, _, _ in parts] == names
    return {name: report[:2000] for name, _, report in parts if report.strip()}


@pytest.mark.parametrize("part", covering.PARTS)
def test_the_corpus_is_clean(part):
    found = reports([name for name in part("opencl") if name not in FENCED], RACES)
    if again := [name for name, report in found.items() if LACKING in report]:
        found = {name: report for name, report in found.items() if name not in again}
        found |= reports(again, RACES, *UNOPTIMISED)
    assert found == {}


def test_kernels_with_fences_stay_in_bounds():
    found = reports([*FENCED, "reads_past_the_end"])
    assert list(found) == ["reads_past_the_end"]


def test_planted_faults_are_found():
    expected = {
        "reads_past_the_end": "Invalid read of size 4 at global memory",
        "overruns_shared_memory": "Invalid write of size 4 at local memory",
        "races_between_groups": "data race at global memory",
        "lacks_a_barrier": "data race at local memory",
    }
    found = reports(list(expected), RACES)
    for name, words in expected.items():
        assert words in found[name]
