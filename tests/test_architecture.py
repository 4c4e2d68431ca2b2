"""The shape of the source: imports run one way and never in a circle, and folders stay small."""

import ast
import graphlib
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support.helpers import ROOT

MOST_MODULES = 20  # in one folder, besides its __init__.py
LAYERS = ["transpiler", "targets", "runtime"]  # each may import those before it


def imported_names(path: Path) -> set[str]:
    """Every absolute name that a module imports, inside functions too."""
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return names


def modules(folder: str) -> list[Path]:
    return [path.resolve() for path in (ROOT / folder).rglob("*.py")]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    allowed = tuple(f"polykern.{below}." for below in LAYERS[: LAYERS.index(layer) + 1])
    upward = [
        (path, name)
        for path in modules(layer)
        for name in imported_names(path)
        if name.partition(".")[0] == "polykern" and not f"{name}.".startswith(allowed)
    ]
    assert upward == []


def test_only_the_parser_imports_libcst():
    importers = {
        path.relative_to(ROOT)
        for folder in [*LAYERS, "polykern"]
        for path in modules(folder)
        if any(name.partition(".")[0] == "libcst" for name in imported_names(path))
    }
    assert importers
    assert [path for path in importers if path != Path("transpiler/source/parse.py")] == []


def module_name(path: Path) -> str:
    parts = path.relative_to(ROOT.resolve()).with_suffix("").parts
    dotted = ".".join(parts if parts[0] == "polykern" else ("polykern", *parts))
    return dotted.removesuffix(".__init__")


def run_imports(node):
    """What may be imported while the program runs, as names with their packages."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((f"{node.module}.{alias.name}", node.module) for alias in node.names)
    for_types = isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield from run_imports(child)


def circle_among(sources: dict[str, bytes]) -> list[str] | None:
    imports = {
        module: {name if name in sources else owner for name, owner in run_imports(ast.parse(text))}
        for module, text in sources.items()
    }
    try:
        graphlib.TopologicalSorter({m: found - {m} for m, found in imports.items()}).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_no_modules_import_each_other_in_a_circle():
    paths = [path for folder in [*LAYERS, "polykern"] for path in modules(folder)]
    assert circle_among({module_name(path): path.read_bytes() for path in paths}) is None


def test_a_circle_through_a_function_is_found():
    sources = {"p.a": b"from p import b", "p.b": b"def f():\n    from p.a import g"}
    assert set(circle_among(sources)) == {"p.a", "p.b"}


@pytest.mark.parametrize("folder", [*LAYERS, "polykern", "tests"])
def test_no_folder_is_a_long_list(folder):
    sizes = Counter(path.parent for path in set(modules(folder)) if path.stem != "__init__")
    assert {path: size for path, size in sizes.items() if size > MOST_MODULES} == {}


USES_EXP10 = """
import numpy as np
import polykern as pk

@pk.kernel
def powers(x: pk.Array1D[pk.float64], y: pk.Array1D[pk.float64]):
    i = pk.global_id()
    y[i] = pk.exp10(x[i]) + pk.exp10(2.0)

for device in ("cpu", "sim"):
    y = np.zeros(3)
    powers(np.arange(3.0), y, ndrange=3, device=device)
    np.testing.assert_allclose(y, [101, 110, 200])
np.testing.assert_allclose(np.asarray(pk.exp10(pk.arange(3.0))), [1, 10, 100], rtol=1e-6)
for target in ("cuda", "hip", "sycl", "opencl"):
    assert "exp10(x[i])" in powers.source(target)
"""


def test_the_manuals_example_adds_an_operation(tmp_path):
    package = tmp_path / "polykern"
    shutil.copytree(ROOT / "polykern", package)
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    for name, change in re.findall(r"(?m)^--- (.+)\n((?:[ +].*\n)+)", page):
        path = package / name.removeprefix("polykern/")
        text = path.read_text("utf-8")
        for kept, added in re.findall(r"(?m)^ (.*\n)((?:\+.*\n)+)", change):
            assert text.count(kept) == 1
            text = text.replace(kept, kept + re.sub(r"(?m)^\+", "", added))
        path.write_text(text, "utf-8")
    (tmp_path / "use.py").write_text(USES_EXP10, "utf-8")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "use.py"], cwd=tmp_path, env=environment, check=True)
