"""Each case's text for each target is a file under snapshots/. `make snapshots` rewrites them.

The C of `cpu` is stored without its vector primitives, which would be most of each file.
"""

import os
from pathlib import Path

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

import polykern as pk
from polykern.conformance._kernels import CASES
from polykern.targets import EXTENSIONS
from tests.end_to_end.corpus import library
from tests.end_to_end.corpus.sources import source
from tests.support.helpers import ROOT
from tests.targets.cpu.reading import without_primitives
from tests.targets.support import GPUS

SNAPSHOTS = ROOT / "snapshots"


def snapshot_path(name: str, target: str) -> Path:
    is_refused = name in CASES and target in CASES[name].refused_by
    return SNAPSHOTS / target / (name + (".refused" if is_refused else EXTENSIONS[target]))


def stored_at(path: Path) -> type[SingleFileSnapshotExtension]:
    class SourceFile(SingleFileSnapshotExtension):
        _write_mode = WriteMode.TEXT
        file_extension = path.suffix.removeprefix(".")

        @classmethod
        def dirname(cls, *, test_location):
            return str(path.parent)

        @classmethod
        def get_snapshot_name(cls, *, test_location, index=0):
            return path.stem

    return SourceFile


def text_or_refusal(name: str, target: str) -> str:
    if target not in CASES[name].refused_by:
        text = source(name, target)
        return without_primitives(text) if target == "cpu" else text
    with pytest.raises(pk.UnsupportedError) as refusal:
        source(name, target)
    return f"{refusal.value}\n".replace(f"{ROOT}{os.sep}", "")


@pytest.mark.filterwarnings("ignore:\\s*Can not relate snapshot")
@pytest.mark.parametrize("target", EXTENSIONS)
@pytest.mark.parametrize("name", CASES)
def test_text_is_unchanged(name, target, snapshot):
    extension = stored_at(snapshot_path(name, target))
    assert text_or_refusal(name, target) == snapshot.use_extension(extension)


@pytest.mark.needs("clang")
@pytest.mark.filterwarnings("ignore:\\s*Can not relate snapshot")
@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize("name", library.OPERATIONS)
def test_the_librarys_text_is_unchanged(name, target, snapshot):
    extension = stored_at(snapshot_path(name, target))
    assert library.call(name).source(target) == snapshot.use_extension(extension)


@pytest.mark.parametrize(("name", "most"), {"sum": 110, "scan": 247, "matmul": 270}.items())
def test_the_librarys_text_stays_short(name, most):
    text = snapshot_path(f"library-{name}", "cuda").read_text(encoding="utf-8")
    assert len(text.splitlines()) <= most


def test_no_snapshot_is_stale():
    """syrupy does not look for these outside its own folders."""
    wanted = {snapshot_path(name, target) for name in CASES for target in EXTENSIONS}
    wanted |= {snapshot_path(name, target) for name in library.OPERATIONS for target in GPUS}
    assert {path for path in SNAPSHOTS.rglob("*") if path.is_file()} <= wanted
