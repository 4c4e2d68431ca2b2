"""What tests in several folders share."""

import contextlib
import importlib.util
import sys
import textwrap
import uuid
from pathlib import Path
from types import ModuleType
from unittest import mock

from polykern.runtime.devices.cpu.driver import CpuProgram, Description
from polykern.runtime.kernel import Kernel

ROOT = Path(__file__).resolve().parents[2]


def load_module(tmp_path: Path, text: str) -> ModuleType:
    """Imports `text`, dedented, from a new file in `tmp_path`."""
    path = tmp_path / f"kernels_{uuid.uuid4().hex[:12]}.py"
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def on_one_thread():
    """Makes `cpu` take a small range whole. Its pool would cut it into chunks of a few lanes."""
    launch = CpuProgram.launch

    def as_cheapest(program, *arguments):
        cheapest = Description.from_buffer_copy(program.description)
        cheapest.cost = cheapest.shows_order = 1
        with mock.patch.object(program, "description", cheapest):
            launch(program, *arguments)

    def in_full(kernel, /, *args, **kwargs):  # a shortcut has the program's own cost
        kernel._prepare(args, kwargs).run()

    with (
        mock.patch.object(CpuProgram, "launch", as_cheapest),
        mock.patch.object(Kernel, "__call__", in_full),
    ):
        yield
