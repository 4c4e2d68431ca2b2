import re
import shutil
from pathlib import Path

import pytest

from tests.runtime.drivers import compiled_kernels
from tests.runtime.drivers.compiled_kernels import hoard

nvrtc = pytest.mark.needs("nvrtc")


@pytest.fixture(autouse=True)
def kernels(tmp_path):
    shutil.copy(compiled_kernels.__file__, tmp_path / "strain.py")


@nvrtc
def test_the_figures_and_the_binary(polykern):
    line = "compile strain.py -k hoard -t cuda --arch sm_86 --args KEPT=3 --group-size 64 -o k.bin"
    shown = polykern(line).stdout
    compiled = hoard.compile("cuda", KEPT=3, group_size=64, arch="sm_86")
    assert Path("k.bin").read_bytes() == compiled.binary
    assert shown.splitlines() == [
        "hoard for cuda sm_86",
        f"  registers  {compiled.registers}",
        "  shared     400 bytes",
        "  spills     0 bytes",
        "  local      0 bytes",
        "  occupancy  67%",
        f"  binary     {len(compiled.binary)} bytes",
    ]


@nvrtc
@pytest.mark.needs("nvdisasm")
def test_ptx_and_sass(polykern):
    shown = polykern("compile strain.py -k saxpy -t cuda --arch sm_90 --asm --ptx").stdout
    assert shown.index("registers") < shown.index("fma.rn.f32") < shown.index("FFMA")


@nvrtc
def test_every_kernel_of_a_file(polykern):
    shown = polykern("compile strain.py -t cuda --arch sm_90").stdout
    names = [block.split()[0] for block in shown.split("\n\n")]
    assert names == ["saxpy", "hoard", "tally", "exact", "fast"]


@pytest.mark.needs("ocloc")
def test_an_intel_gpu(polykern):
    shown = polykern("compile strain.py -k tally -t opencl --arch dg2 --asm -o k.bin").stdout
    assert re.match(r"tally for opencl dg2\n  SIMD width (8|16|32)\n", shown)
    assert "  spills     0 bytes\n  local      512 bytes\n" in shown and "EOT" in shown
    assert b".text.tally\0" in Path("k.bin").read_bytes()


def test_what_a_compiler_does_not_tell(polykern):
    shown = polykern("compile strain.py -k saxpy -t cpu --asm").stdout
    assert shown.startswith("saxpy for cpu\n  registers  not reported\n")
    assert "saxpy_entry:" in shown and "\n  vectors    throughout\n" in shown


def test_the_cpus_slow_lines(polykern):
    Path("take.py").write_text(
        "import polykern as pk\n"
        "@pk.kernel\n"
        "def take(x, j, y):\n"
        "    y[pk.global_id()] = x[j[pk.global_id()]]\n"
    )
    shown = polykern("compile take.py -t cpu --args 'float32[:], int32[:], float32[:]'").stdout
    *_, heading, _, place, reason = shown.splitlines()
    assert heading == "  vectors    not in these lines:"
    assert place.endswith("take.py:4: y[pk.global_id()] = x[j[pk.global_id()]]")
    assert reason.startswith("  gathers: the index into `x`")


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-t python", 2, "'python' is not one of"),
        ("-t cpu --ptx", 2, "--ptx is only for -t cuda"),
        ("-t cpu -k saxpy -o ./strain.py", 2, "-o would replace strain.py"),
        ("-t cpu -o k.bin", 1, "has several kernels: choose with -k"),
        ("-t cpu -k saxpy -o missing/k.bin", 1, "missing/k.bin: No such file"),
        ("-t cpu -k saxpy --args 'float, int32[:]'", 1, "hint: give the types of (a, x, y)"),
        ("-t cpu -k saxpy --arch sm_90", 1, "`arch` is for cuda and hip"),
        pytest.param("-t cuda --arch sm_9", 1, "cannot compile for 'sm_9'", marks=nvrtc),
        pytest.param(
            "-t opencl -k saxpy --asm", 1, "shows no assembly", marks=pytest.mark.needs("opencl")
        ),
    ],
)
def test_mistakes(polykern, options, status, message):
    assert message in polykern(f"compile strain.py {options}", status).stderr
