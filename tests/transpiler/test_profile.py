"""The transpiler knows a target only by its profile."""

import ast
import re
import subprocess
import sys
import textwrap

import pytest

from polykern import targets
from polykern.transpiler.library.prelude import STAND_INS
from tests.support.helpers import ROOT

NAMES = [*targets.EXTENSIONS, "sim"]
VENDORS = re.compile(r"\b(cuda|hip|sycl|metal|opencl|nvidia|amd|intel|apple)\b", re.IGNORECASE)


def mentions(text):
    """Of a vendor anywhere, and of any target's name as a string, but for the language's own."""
    strings = (node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant))
    return [
        *VENDORS.findall(text),
        *(string for string in strings if string in {*NAMES} - {"python"}),
    ]


def test_the_transpiler_names_no_target():
    assert mentions("if profile.name == 'cpu': ...  # unlike Metal") == ["Metal", "cpu"]
    found = {path: mentions(path.read_text()) for path in (ROOT / "transpiler").rglob("*.py")}
    assert found and {path: words for path, words in found.items() if words} == {}


@pytest.mark.parametrize("name", NAMES)
def test_each_target_has_a_profile(name):
    profile = targets.profile(name)
    assert profile.name == name and profile.emulated <= STAND_INS.keys()


def test_profiles_are_light_to_import():
    script = f"""
        import sys
        from polykern import targets

        for name in {NAMES}:
            targets.profile(name)
        print(*sys.modules)
    """
    slow = {"jinja2", "libcst", "polykern.transpiler.ir.nodes"}
    imported = subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], text=True)
    assert slow.isdisjoint(imported.split())
