"""Finding a C compiler, and what is said when it is missing or fails."""

import sys

import pytest

import polykern as pk
from polykern.runtime import devices
from polykern.runtime.devices.cpu import loading
from polykern.runtime.devices.cpu.compiler import CCompiler
from polykern.transpiler.errors import InternalError
from tests.support.toolchains import TOOLCHAINS

SCRIPT = """
    import numpy as np
    import polykern as pk

    @pk.kernel(group_size=64)
    def mirror(x, out):
        tile = pk.shared(64, x.dtype)
        tile[pk.local_id()] = np.exp(x[pk.global_id()])
        pk.barrier()
        out[pk.global_id()] = tile[63 - pk.local_id()]

    x = np.linspace(0, 1, 1 << 20, dtype="f4")
    for _ in range(2):
        out = np.zeros_like(x)
        mirror(x, out, ndrange=x.size)
        print(np.allclose(out, np.exp(x).reshape(-1, 64)[:, ::-1].ravel()))
"""


@pytest.mark.needs("ziglang")
def test_the_cc_extra_serves_with_no_other_compiler(run_script, tmp_path):
    settings = {"PATH": str(tmp_path), "CC": "", "HOME": "/dev/null"}
    assert run_script(SCRIPT, **settings).split() == ["True", "True"]


@pytest.mark.needs("clang")
def test_cc_chooses_the_compiler(run_script):
    command = f"{TOOLCHAINS['clang']} -Wall -Werror"
    assert run_script(SCRIPT, CC=command).split() == ["True", "True"]


def test_no_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(pk.DeviceError, match=r"needs a C compiler: .*polykern\[cc\]"):
        CCompiler.find()
    assert not next(devices.statuses()).works


@pytest.mark.parametrize("command", ["no-such-compiler", "'cc"])
def test_cc_names_nothing(monkeypatch, command):
    monkeypatch.setenv("CC", command)
    with pytest.raises(pk.DeviceError, match=r"CC is .*no such C compiler.*polykern\[cc\]"):
        CCompiler.find()


@pytest.mark.parametrize("text", ["#!/bin/sh\necho no linker; exit 1", "#!/bin/sh\n", "no program"])
def test_a_broken_compiler(monkeypatch, tmp_path, text):
    program = tmp_path / "my cc"
    program.write_text(text)
    program.chmod(0o700)
    monkeypatch.setenv("CC", str(program))
    with pytest.raises(pk.DeviceError, match=r"my cc does not work.*polykern\[cc\]"):
        CCompiler.find().build("int x;", [])


def test_a_rejected_file_is_our_bug(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(InternalError, match="a bug in polykern") as caught:
        CCompiler.find().build("int broken(", [])
    (kept,) = tmp_path.iterdir()
    assert str(kept) in str(caught.value)
    assert (kept / "source.c").read_text() == "int broken("
    assert "error" in (kept / "log.txt").read_text()


def test_the_identity_follows_the_command_and_the_program(tmp_path):
    program = tmp_path / "cc"
    program.touch(0o700)
    identities = [CCompiler([str(program), *flags]).identity for flags in ([], ["-g"])]
    program.write_text("upgraded")
    assert len({*identities, CCompiler([str(program)]).identity}) == 3


def test_a_library_that_will_not_load():
    with pytest.raises(pk.DeviceError, match=r"cannot load compiled code: .*POLYKERN_CACHE_DIR"):
        loading.load(b"not a library")


def test_statuses():
    cpu = next(devices.statuses())
    assert cpu.works
    assert "compiled by" in cpu.detail
