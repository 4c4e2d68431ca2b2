"""Random kernels give plain Python's results, with the rewrites and without."""

import pytest

from tests.support.random_kernels.reference import assert_leaves
from tests.support.random_kernels.styles import LANES
from tests.support.random_kernels.writer import numbered
from tests.targets.cpu.harness import run_program


@pytest.mark.parametrize(
    "number", [*range(12), *(pytest.param(n, marks=pytest.mark.slow) for n in range(12, 100))]
)
def test_random_kernel(number):
    program = numbered(LANES, number)
    kernel = program.translated()
    for optimise in (False, True):
        assert_leaves(program, run_program(program, kernel, optimise)[0])
