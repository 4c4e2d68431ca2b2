import importlib.metadata
import subprocess
import sys

import numpy as np

import polykern as pk
from polykern.runtime.compile import cache


def test_version_from_the_module():
    shown = subprocess.check_output([sys.executable, "-m", "polykern", "--version"], text=True)
    assert shown == f"polykern {importlib.metadata.version('polykern')}\n"


def test_devices(polykern):
    lines = polykern("devices").stdout.splitlines()
    states = dict(line.split()[:2] for line in lines if line[:1].strip())
    assert [name for name in states if states[name] == "ready"] == [d.name for d in pk.devices()]
    assert states["sim"] == "ready"


def test_cache(polykern, tmp_path, monkeypatch):
    folder = tmp_path / "cache"
    monkeypatch.setenv("POLYKERN_CACHE_DIR", str(folder))
    monkeypatch.setenv("POLYKERN_CACHE_SIZE", "2M")
    empty = f"folder   {folder}\nentries  0\nsize     0 bytes of at most 2.0 MiB\n"
    assert polykern("cache").stdout == empty
    assert polykern("cache --clear").stdout == f"Removed 0 entries (0 bytes) from {folder}\n"
    assert not folder.exists()

    @pk.kernel
    def fill(x):
        x[pk.global_id()] = 1

    fill(np.zeros(3), ndrange=3)
    (folder / "notes.txt").write_text("mine")
    assert f"entries  {cache.summary().entries}\n" in polykern("cache").stdout
    assert cache.summary().entries > 0
    assert "KiB" in polykern("cache --clear").stdout
    assert polykern("cache").stdout == empty
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_cache_that_others_can_write(polykern, tmp_path, monkeypatch):
    monkeypatch.setenv("POLYKERN_CACHE_DIR", str(tmp_path))
    tmp_path.chmod(0o777)
    assert "not used: other users can write" in polykern("cache").stderr


def test_cache_that_cannot_be_written(polykern, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("POLYKERN_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert "it cannot be written" in polykern("cache").stderr


def test_bad_setting(polykern, monkeypatch):
    monkeypatch.setenv("POLYKERN_CACHE_SIZE", "lots")
    assert "POLYKERN_CACHE_SIZE must be a size" in polykern("cache", status=1).stderr
