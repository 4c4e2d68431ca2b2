"""What tests in several folders share."""

import importlib.util
import sys
import textwrap
import uuid
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parent.parent


def load_module(tmp_path: Path, text: str) -> ModuleType:
    """Imports `text`, dedented, from a new file in `tmp_path`."""
    path = tmp_path / f"kernels_{uuid.uuid4().hex[:12]}.py"
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
