"""The code in the README and the manual runs, and shows what the pages say that it does.

A page's Python is one program, in which "cuda" is the emulator. A block that opens with a file's
name in a comment is saved as that file. Commands that install, test or benchmark are only checked
to exist; the others run.
"""

import importlib.util
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
NEEDS = {
    'device="cuda"': "clang",
    "import torch": "torch",
    "import jax": "jax",
    "tests.emulators": "clang",
    "polykern compile ": "nvrtc",
    'compile("hip"': "hiprtc",
    "--arch dg2": "ocloc",
    "cmake -": "cmake",
}
TOO_SLOW = {  # to run here; each has tests of its own
    "benchmarks.accuracy",
    "benchmarks.linalg",
    "benchmarks.small_arrays",
    "polykern.conformance",
}
BEFORE = """
import math, operator
import numpy as np
import polykern as pk
import tests.support.toolchains
from polykern.runtime.devices import backends
from tests.emulators import EMULATORS

backends.load = lambda kind, load=backends.load: EMULATORS.get(f"{kind}-emu") or load(kind)
_unused, _bind = set(), pk.Kernel._bind
pk.Kernel._bind = lambda self, *a, **k: _unused.discard(self.__name__) or _bind(self, *a, **k)
"""


def blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page.read_text("utf-8"))


def marks(page):
    code = "".join(text for _, text in blocks(page))
    return pytest.mark.needs(*(name for sign, name in NEEDS.items() if sign in code))


def run(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    modules = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PATH": path, "PYTHONPATH": modules}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def shell(line, folder):
    match shlex.split(line, comments=True):
        case []:
            pass
        case ["make", *arguments]:
            run(["make", "--dry-run", *arguments], ROOT)
        case ["pip", "install", wanted]:
            extras = re.findall(r"\[(\w+)\]", wanted)
            assert set(extras) <= set(PROJECT["project"]["optional-dependencies"])
        case ["python", "-m", module, *_] if module in TOO_SLOW:
            assert importlib.util.find_spec(module)
        case [".ci/run"]:
            assert os.access(ROOT / ".ci/run", os.X_OK)
        case command:
            return run(command, folder)
    return ""


def plain(text):
    """Without what depends on where the program is, or on a compiler's version."""
    return re.sub(r"\S+\.py:\d+|(registers|binary) +\d+", "", text).strip()


@pytest.mark.parametrize(
    "page", [pytest.param(p, marks=marks(p), id=p.name) for p in PAGES if blocks(p)]
)
def test_the_code_on_a_page(page, tmp_path):
    program, commands, shown, names = [], [], [], []
    for language, text in blocks(page):
        if named := re.match(r"(?:#|//) ([\w.]+\.\w+)\n", text):
            names.append(named[1])
            (tmp_path / named[1]).write_text(text, "utf-8")
        if language == "python":
            program.append(text)
        elif language == "sh":
            commands += text.split("\n")
        elif language == "console":
            command, _, output = text.removeprefix("$ ").partition("\n")
            commands.append(command)
            shown.append(output)
        elif language == "toml":
            tomllib.loads(text)
        elif language == "diff":
            assert page.name == "architecture.md"  # test_architecture.py applies these
        elif not named:
            assert language in ("text", "cuda", "metal"), f"nothing checks a block of {language!r}"
            shown.append(text)

    output = ""
    if program:
        source = "\n".join(program)
        kernels = re.findall(r"(?m)^@pk\.kernel.*\ndef (\w+)", source)
        unsaved = [] if any(name.endswith(".py") for name in names) else kernels
        script = tmp_path / "whole" / next(iter(names), "page.py").replace(".txt", ".py")
        script.parent.mkdir()
        script.write_text(
            f"{BEFORE}_unused.update({unsaved})\n{source}\nassert not _unused, _unused\n", "utf-8"
        )
        output = run([sys.executable, script], tmp_path)
    output += "".join(shell(command, tmp_path) for command in commands)
    for text in shown:
        assert plain(text) in plain(output)


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```$", "", page.read_text("utf-8"))
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("examples/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub("(?s)```.*?```|`.*?`", "", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in readme] == []
