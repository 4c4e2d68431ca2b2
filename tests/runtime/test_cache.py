"""The disk cache, alone and under real processes."""

import os
from unittest import mock

import pytest

import polykern as pk
from polykern.runtime import settings
from polykern.runtime.compile import cache

KEY = "a" * 32

SCRIPT = """
    import os, sys
    import numpy as np
    import polykern as pk

    heavy = lambda: sorted({"libcst", "jinja2", "black"} & set(sys.modules))
    assert not heavy()
    SCALE = int(os.environ.get("SCALE", 2))
    WEIGHTS = np.array([10])

    def helper(v):
        return v * SCALE + WEIGHTS[0]

    @pk.kernel
    def compute(out):
        i = pk.global_id()
        out[i] = helper(i)

    out = np.zeros(2, "i4")
    compute(out, ndrange=2)
    print(out[1], "compiled" if heavy() else "cached")
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("POLYKERN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_processes_share_the_cache(start_script, run_script, folder):
    racing = [start_script(SCRIPT) for _ in range(2)]
    assert [process.communicate()[0].split()[0] for process in racing] == ["12"] * 2
    assert run_script(SCRIPT) == "12 cached"
    assert run_script(SCRIPT, SCALE="3") == "13 compiled"
    assert run_script(SCRIPT, PYTHONHASHSEED="1") == "12 cached"
    assert folder.stat().st_mode & 0o777 == 0o700
    assert [path.stat().st_mode & 0o777 for path in folder.iterdir()] == [0o600] * 3

    for path in folder.iterdir():
        os.truncate(path, path.stat().st_size // 2)
    assert run_script(SCRIPT) == "12 compiled"
    assert run_script(SCRIPT) == "12 cached"
    assert run_script(SCRIPT.replace("v * SCALE", "v - SCALE")) == "9 compiled"


def test_a_folder_that_cannot_be_made(run_script, tmp_path):
    (tmp_path / "file").touch()
    assert run_script(SCRIPT, POLYKERN_CACHE_DIR=str(tmp_path / "file" / "cache")) == "12 compiled"


def test_any_damage_is_a_miss(folder):
    cache.write(KEY, "one", b"contents")
    (path,) = folder.iterdir()
    sound = path.read_bytes()
    assert list(cache.read(KEY)) == [("one", b"contents")]
    for n in range(len(sound)):
        for damaged in (sound[:n], sound[:n] + bytes([sound[n] ^ 1]) + sound[n + 1 :]):
            path.write_bytes(damaged)
            assert not list(cache.read(KEY))
    path.write_bytes(sound)
    path.rename(folder / f"{KEY}-other.pkc")
    assert not list(cache.read(KEY))


def test_nothing_that_others_can_write_is_loaded(folder):
    cache.write(KEY, "one", b"contents")
    cache.write(KEY, "two", b"contents")
    (folder / f"{KEY}-two.pkc").chmod(0o666)
    assert list(dict(cache.read(KEY))) == ["one"]
    folder.chmod(0o777)
    with pytest.warns(
        UserWarning, match="not using the cache in .*other users can write"
    ) as caught:
        assert not list(cache.read(KEY))
        cache.write(KEY, "three", b"contents")
    assert len(caught) == 1
    assert cache.summary().entries == 2
    assert "chmod" in cache.summary().problem


def test_the_least_recently_used_are_evicted(folder, monkeypatch):
    monkeypatch.setenv("POLYKERN_CACHE_SIZE", "4K")
    for age, name in enumerate("abc"):
        cache.write(KEY, name, bytes(1200))
        os.utime(folder / f"{KEY}-{name}.pkc", (age, age))
    cache.mark_used(KEY, "a")
    cache.write(KEY, "d", bytes(1200))
    assert set(dict(cache.read(KEY))) == {"a", "c", "d"}
    assert cache.summary().size <= cache.summary().limit == 4096


def test_the_limit_holds_though_few_writes_measure_the_folder(folder, monkeypatch):
    monkeypatch.setenv("POLYKERN_CACHE_SIZE", "16K")
    with mock.patch.object(cache, "_evict", wraps=cache._evict) as evict:
        for n in range(200):
            cache.write(f"{n:032x}", "only", bytes(50))
            assert cache.summary().size <= 16 << 10
            assert n > 100 or evict.call_count <= 1 + n // 10
    assert 150 < cache.summary().entries < 200


def test_variants_of_one_kernel_are_limited(folder):
    cache.write("b" * 32, "other", b"")
    for n in range(cache.MAX_VARIANTS + 3):
        cache.write(KEY, str(n), b"")
    assert cache.summary().entries == cache.MAX_VARIANTS + 1


def test_clearing_removes_only_our_files(folder):
    assert cache.clear().entries == 0
    cache.write(KEY, "one", b"contents")
    abandoned = folder / f"{KEY}-x.pkc-partial"
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    (folder / "notes.pkc").touch()
    assert cache.clear().entries == 2
    assert [path.name for path in folder.iterdir()] == ["notes.pkc"]


def test_a_bad_size_limit(monkeypatch):
    monkeypatch.setenv("POLYKERN_CACHE_SIZE", "big")
    with pytest.raises(pk.DeviceError, match=r"POLYKERN_CACHE_SIZE must be a size .* not 'big'"):
        settings.cache_limit()
