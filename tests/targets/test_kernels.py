import pytest

from tests.support.vendors import CHECKS
from tests.targets.kernels import CASES
from tests.targets.support import GPU_CHECKS, assert_compiles


@pytest.mark.parametrize("check", GPU_CHECKS)
def test_compiles(check):
    target = CHECKS[check].target
    assert_compiles(check, {name: case.source(target) for name, case in CASES.items()})


@pytest.mark.needs("opencl")
@pytest.mark.parametrize("name", CASES)
def test_runs_on_opencl(name):
    CASES[name].check("opencl")


@pytest.mark.parametrize("name", CASES)
def test_runs_on_the_cpu(name):
    CASES[name].check()
