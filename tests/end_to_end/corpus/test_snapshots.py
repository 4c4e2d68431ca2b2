"""Each case's text for each target is a file under snapshots/. `make snapshots` rewrites them."""

import os
from pathlib import Path

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

import polykern as pk
from polykern.conformance._kernels import CASES
from polykern.targets import EXTENSIONS
from tests.end_to_end.corpus.sources import source
from tests.support.helpers import ROOT

SNAPSHOTS = ROOT / "snapshots"


def snapshot_path(name: str, target: str) -> Path:
    suffix = ".refused" if target in CASES[name].refused_by else EXTENSIONS[target]
    return SNAPSHOTS / target / (name + suffix)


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
        return source(name, target)
    with pytest.raises(pk.UnsupportedError) as refusal:
        source(name, target)
    return f"{refusal.value}\n".replace(f"{ROOT}{os.sep}", "")


@pytest.mark.filterwarnings("ignore:\\s*Can not relate snapshot")
@pytest.mark.parametrize("target", EXTENSIONS)
@pytest.mark.parametrize("name", CASES)
def test_text_is_unchanged(name, target, snapshot):
    extension = stored_at(snapshot_path(name, target))
    assert text_or_refusal(name, target) == snapshot.use_extension(extension)


def test_no_snapshot_is_stale():
    """syrupy does not look for these outside its own folders."""
    wanted = {snapshot_path(name, target) for name in CASES for target in EXTENSIONS}
    assert {path for path in SNAPSHOTS.rglob("*") if path.is_file()} <= wanted
