"""Imports run one way, and only the parser knows libcst."""

import ast
from pathlib import Path

import pytest

from tests.support.helpers import ROOT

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
