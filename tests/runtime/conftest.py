import os
import subprocess
import sys
import textwrap

import pytest

from polykern.runtime import kernel
from polykern.runtime.compile import compilations
from tests.support.helpers import ROOT


def _record_calls(monkeypatch, module, name):
    calls, original = [], getattr(module, name)

    def recording(*args):
        calls.append(name)
        return original(*args)

    monkeypatch.setattr(module, name, recording)
    return calls


@pytest.fixture
def compiles(monkeypatch):
    """Grows by one for each kernel that is compiled."""
    return _record_calls(monkeypatch, compilations, "_translate")


@pytest.fixture
def slow_launches(monkeypatch):
    """Grows by one for each launch that the compiled launcher leaves to Python."""
    return _record_calls(monkeypatch, kernel, "prepare")


@pytest.fixture
def start_script(tmp_path):
    """Starts a script in a new process, with this test's own cache in `tmp_path / "cache"`."""

    def start(text, **settings):
        script, text = tmp_path / "script.py", textwrap.dedent(text)
        if not script.exists() or script.read_text() != text:
            script.write_text(text)
        paths = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
        environment = {"POLYKERN_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": paths}
        return subprocess.Popen(
            [sys.executable, script],
            env=os.environ | environment | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start


@pytest.fixture
def run_script(start_script):
    """What a script prints, warnings included."""

    def run(text, **settings):
        with start_script(text, **settings) as process:
            try:
                output = process.communicate(timeout=120)[0]
            finally:
                process.kill()
        assert process.returncode == 0, output
        return output.strip()

    return run
