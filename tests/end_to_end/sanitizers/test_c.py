"""The `cpu` target's C, and the thread pool, under gcc's sanitizers."""

import re

import numpy as np
import pytest

import polykern as pk
from polykern.conformance import _algorithms
from polykern.conformance._kernels import CASES
from tests.end_to_end.sanitizers import faults
from tests.end_to_end.sanitizers.host import Finding, Sanitizers
from tests.support import covering

pytestmark = pytest.mark.needs("gcc", "sanitizers")


@pytest.fixture(scope="module")
def sanitizers(tmp_path_factory):
    return Sanitizers(tmp_path_factory.mktemp("sanitizers"))


@pytest.mark.parametrize("name", covering.cases("cpu"))
def test_the_corpus_is_clean(sanitizers, name):
    before = sanitizers.launches
    with sanitizers.taking_launches():
        CASES[name].check("cpu")
    assert sanitizers.launches == before + 1


@pytest.mark.slow
@pytest.mark.parametrize("check", _algorithms.checks(), ids=lambda check: check.__name__)
def test_the_library_is_clean(sanitizers, check):
    with sanitizers.taking_launches():
        check(pk.device("cpu"))


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (faults.reads_past_the_end, "(?s)AddressSanitizer.*READ.*1024-byte region"),
        (faults.overruns_shared_memory, "(?s)AddressSanitizer.*WRITE.*'tile'.*overflows"),
        (faults.races_between_groups, "ThreadSanitizer: data race"),
    ],
)
def test_a_planted_fault_is_found(sanitizers, kernel, words):
    x = np.arange(256, dtype=np.int32)
    with sanitizers.taking_launches(), pytest.raises(Finding, match=words):
        kernel(x, np.zeros_like(x), ndrange=256)


def test_a_shift_without_its_mask_is_found(sanitizers):
    x = np.arange(256, dtype=np.int32)
    with sanitizers.taking_launches():
        faults.shifts(x, np.zeros(256, np.int64), ndrange=256)
    damaged = sanitizers.taking_launches(lambda text: re.sub(r" & 63| && count < 64", "", text))
    with damaged, pytest.raises(Finding, match="shift exponent"):
        faults.shifts(x, np.zeros(256, np.int64), ndrange=256)
