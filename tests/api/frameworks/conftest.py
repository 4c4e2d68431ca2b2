import importlib
import subprocess
import sys
import textwrap

import pytest

from tests.support.helpers import ROOT


@pytest.fixture
def torch():
    return importlib.import_module("torch")


@pytest.fixture
def compiled(torch):
    """`torch.compile`, with no memory of other tests and no C++ compiler."""
    torch.compiler.reset()
    return lambda f, **options: torch.compile(f, **{"backend": "aot_eager"} | options)


@pytest.fixture
def run_python():
    """What a script prints in a new process."""

    def run(script):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        return subprocess.check_output(command, cwd=ROOT, text=True, timeout=300).strip()

    return run
