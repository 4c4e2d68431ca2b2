"""The manual's and the examples' spellings pass pyright and mypy, as a user's own files."""

import os
import subprocess
import sys

import pytest

from tests.end_to_end.test_manual import PAGES, blocks
from tests.support.helpers import ROOT

IMPORTS = "import math, operator\nimport numpy as np\nimport polykern as pk\n"
# These rules find fault only with Python that is not polykern's: a name that a page's next block
# uses for something else, a library that is not installed, and `__doc__`, which may be None.
SETTINGS = """# mypy: disable-error-code="no-redef, assignment"
# pyright: reportMissingImports=false, reportOptionalMemberAccess=false
"""

ANNOTATED = """
import dataclasses
from typing import NamedTuple

import numpy as np

import polykern as pk


class Cell(NamedTuple):
    tag: pk.int8
    mass: pk.bfloat16


@dataclasses.dataclass
class Grid:
    cells: pk.Array2D[Cell]
    heights: pk.Array1D[pk.float8_e4m3fn]
    step: pk.float32 = 0.5


def falling(height: pk.float32, grid: Grid) -> pk.float32:
    return pk.typeof(height)(height - grid.step)


@pk.autotune(group_size=[32, 64])
@pk.kernel(fast_math=True)
def settle(grid: Grid, out: pk.Array1D | None, TILE: pk.constexpr = 4) -> None:
    i = pk.global_id()
    tile = pk.shared(len(grid.heights) + TILE, grid.heights.dtype)
    grid.cells[i, 0] = Cell(1, falling(2.0, grid) + grid.cells.mass[i, 1] + tile[0])


@pk.kernel
def advance(x: pk.Array2D[pk.float32], f: pk.Array3D, mass: pk.Array3D, dt: float) -> None:
    p = pk.global_id()
    rng = pk.random.Generator(7, p)
    f[p] = (np.eye(3) + dt * rng.normal(size=(3, 3))) @ f[p]
    _, s, _ = np.linalg.svd(f[p])
    cell = np.floor(x[p] * len(mass)).astype(int)
    mass[tuple(cell)] += s.prod() * rng.exponential(2.0)
    x[p] += dt * rng.uniform(-1, 1, size=3)[rng.integers(3)] * rng.standard_normal(3)


@pk.fuse
def norm(x: pk.Array) -> pk.Array:
    return pk.sqrt(x * x + 1) + x


def main() -> str:
    grid = Grid(pk.zeros((4, 4), Cell), np.zeros(4, pk.float8_e4m3fn))
    settle(grid, norm(pk.ones(4), device="cpu"), groups=1, device=pk.device("cpu"))
    return settle.source("cuda", grid, pk.Array2D[pk.float32][:, 3])
"""
MISTAKES = """
import polykern as pk

pk.sigmoid
pk.kernel(print)[1, 32]
pk.kernel(groups=3)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("typed")
    for page in PAGES:
        if code := [text for language, text in blocks(page) if language == "python"]:
            text = SETTINGS + IMPORTS + "\n".join(code)
            (folder / f"page_{page.stem.replace('-', '_')}.py").write_text(text, "utf-8")
    for example in ROOT.glob("examples/*.py"):
        text = SETTINGS + example.read_text("utf-8")
        (folder / example.name).write_text(text, "utf-8")
    strictly = (
        "# mypy: disallow-untyped-calls, disallow-untyped-decorators, disallow-any-generics\n"
    )
    (folder / "annotated.py").write_text(strictly + ANNOTATED)
    (folder / "mistakes.py").write_text(MISTAKES)
    return folder


@pytest.mark.parametrize(
    "command",
    [
        ["mypy", "--check-untyped-defs", "--ignore-missing-imports"],
        pytest.param(
            ["pyright", "--pythonpath", sys.executable], marks=pytest.mark.needs("pyright")
        ),
    ],
    ids=lambda command: command[0],
)
def test_only_mistakes_are_errors(command, folder):
    modules = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    # Without the setting, pyright's wrapper asks the network for a newer version.
    environment = os.environ | {"PYTHONPATH": modules, "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    done = subprocess.run(
        [sys.executable, "-m", *command, "."],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    errors = [line for line in done.stdout.split("\n") if " error: " in line]
    unexpected = "\n".join(line for line in errors if "mistakes.py" not in line)
    assert not unexpected, unexpected
    assert {line.split(":")[1] for line in errors} == {"4", "5", "6"}, done.stdout + done.stderr
