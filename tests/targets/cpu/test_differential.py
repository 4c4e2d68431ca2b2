"""Random kernels give plain Python's results, with the rewrites and without."""

import math

import numpy as np
import pytest

from polykern.transpiler.ir.types import Scalar
from tests.support.helpers import load_module
from tests.targets.cpu.harness import run
from tests.targets.cpu.random_kernels import CELL, COLUMNS, X_SIZE, Writer, interpret


def check(tmp_path, seed: int, compiler: str = "cc", structs: bool = False) -> None:
    writer = Writer(seed, structs)
    text, extent, group_size = writer.kernel(), writer.extent, writer.group_size
    kernel = load_module(tmp_path, f"import numpy as np\nimport polykern as pk\n{text}").kernel
    x = np.random.default_rng(seed).integers(0, 1024, X_SIZE, np.int32)
    expected = np.zeros((math.prod(extent) * math.prod(group_size or ()), COLUMNS), np.int32)
    start = np.rec.array(np.full(len(expected), 5, CELL))
    expected_cells = start.copy()
    interpret(text, extent, group_size, x, expected, expected_cells, 13)
    for optimise in (False, True):
        out, cells = np.zeros_like(expected), start.copy()
        options = {"group_size": group_size, "optimise": optimise, "compiler": compiler}
        options |= {"index_type": Scalar.INT64, "disjoint": False} if seed % 7 == 3 else {}
        run(kernel, x, out, cells, 13, extent=extent, **options)
        np.testing.assert_array_equal(out, expected, f"optimise={optimise}\n{text}")
        assert cells.tolist() == expected_cells.tolist(), f"optimise={optimise}\n{text}"


@pytest.mark.parametrize("seed", range(8))
def test_random_kernel(tmp_path, seed):
    check(tmp_path, seed)


@pytest.mark.parametrize("seed", range(8))
def test_random_kernel_with_structs(tmp_path, seed):
    check(tmp_path, seed, structs=True)
