"""`polykern export`, and the options that it shares with `emit`."""

import os
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from polykern.runtime.devices.sycl import icpx
from tests.support.toolchains import TOOLCHAINS

needs = pytest.mark.needs
HERE = Path(__file__).with_name("exported")
# A header that compiles in half the time. The first test here builds with the whole one.
LEAN_SYCL = f"-I{icpx.HERE / 'lean'}"
PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES CXX {language})
add_subdirectory(out)
add_executable(main main.cpp)
target_compile_definitions(main PRIVATE ON_{target})
target_compile_options(main PRIVATE {options})
target_link_libraries(main saxpy_kernel transpose_kernel number_kernel)
"""


@pytest.fixture(autouse=True)
def kernels(tmp_path):
    shutil.copytree(HERE, tmp_path, dirs_exist_ok=True)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def prefix(program):
    return Path(TOOLCHAINS[program]).resolve().parent.parent


@needs("cmake")
@pytest.mark.parametrize(
    "target",
    [
        "cpu",
        pytest.param("opencl", marks=needs("icpx", "opencl")),
        pytest.param("sycl", marks=needs("icpx")),
        pytest.param("cuda", marks=needs("nvcc")),
    ],
)
def test_a_program_builds_with_cmake_and_runs(polykern, target):
    polykern(f"export kernels.py -t {target} -o out")
    language, options = "CUDA" * (target == "cuda"), "-fsycl" * (target == "sycl")
    project = PROJECT.format(target=target.upper(), language=language, options=options)
    Path("CMakeLists.txt").write_text(project)
    settings = ["-DCMAKE_C_FLAGS=-Wall -Wextra -Werror -Wno-unknown-pragmas"]
    environment = dict(os.environ)
    if target in ("opencl", "sycl"):
        settings += [f"-DCMAKE_PREFIX_PATH={prefix('icpx')}"]
        environment["LD_LIBRARY_PATH"] = str(prefix("icpx") / "lib")
    if target == "sycl":
        settings += [f"-DCMAKE_CXX_COMPILER={TOOLCHAINS['icpx']}"]
    if target == "cuda":
        settings += [f"-DCMAKE_CUDA_COMPILER={TOOLCHAINS['nvcc']}"]
    run(TOOLCHAINS["cmake"], "-S", ".", "-B", "build", *settings)
    run(TOOLCHAINS["cmake"], "--build", "build")
    said = run("build/main", env=environment)
    assert said.split() == ["refusals"] + ["results"] * (target != "cuda")


def test_the_hip_launcher_is_the_cuda_one_with_other_names(polykern):
    for target in ("cuda", "hip"):
        polykern(f"export kernels.py -k number -t {target} -o {target}")
    cuda = Path("cuda/number_launch.cu").read_text().replace(".cu", ".hip").replace("cuda", "hip")
    limited = cuda.replace("> INT32_MAX", "> INT32_MAX / block[0]")  # AMD counts threads
    assert Path("hip/number_launch.hip").read_text() == limited
    assert "LANGUAGES HIP" in Path("hip/CMakeLists.txt").read_text()


def test_metal_gets_a_header_with_its_bindings(polykern):
    listed = polykern("export kernels.py -k number -t metal -o out").stdout.split()
    assert listed == ["out/number.metal", "out/number.h"]
    assert "[[buffer(1)]]" in Path("out/number.metal").read_text()
    Path("use.c").write_text(
        '#include <stddef.h>\n#include "out/number.h"\n'
        '_Static_assert(number_buffer_cells == 0 && number_arguments_buffer == 1, "");\n'
        '_Static_assert(offsetof(number_arguments, negate) == 14, "");\n'
    )
    run("cc", "-fsyntax-only", "-Wall", "-Werror", "use.c")


def test_the_header_states_what_is_assumed(polykern):
    polykern("export kernels.py -k number -k saxpy -t cpu -o out")
    header = " ".join(Path("out/number.h").read_text().replace("//", "").split())
    assert "contiguous and row-major" in header and "at most 2^30 elements" in header
    assert "16 bytes (tag: int8 at 0, value: int64 at 8)" in header
    assert "A written array overlaps no other" in Path("out/saxpy.h").read_text()
    assert Path("out/saxpy.c").read_text() == polykern("emit kernels.py -k saxpy -t cpu").stdout


@pytest.mark.parametrize("name", ["saxpy.h", "saxpy_launch.c", "CMakeLists.txt", "saxpy.c"])
def test_only_its_own_files_are_replaced(polykern, name):
    for _ in range(2):
        polykern("export kernels.py -k saxpy -t cpu -o out")
    shutil.rmtree("out")
    Path("out").mkdir()
    Path("out", name).write_text("// mine\n")
    assert "did not write it" in polykern("export kernels.py -k saxpy -t cpu -o out", 1).stderr
    assert os.listdir("out") == [name] and Path("out", name).read_text() == "// mine\n"


@pytest.mark.parametrize("other", ["-k number -t cpu", "-k saxpy -t cuda"])
def test_one_folder_holds_one_export(polykern, other):
    polykern("export kernels.py -k saxpy -t cpu -o out")
    assert "is from another export" in polykern(f"export kernels.py {other} -o out", 1).stderr


def test_what_cannot_be_exported(polykern, monkeypatch):
    Path("odd.py").write_text(
        "import numpy as np, polykern as pk\n"
        "TABLE = np.zeros(8)[::2]\n"
        "@pk.kernel\n"
        "def gather(out: pk.Array1D[pk.float64]):\n"
        "    out[0] = TABLE[1]\n"
    )
    assert "`TABLE` is not contiguous" in polykern("export odd.py -t cpu -o out", 1).stderr
    monkeypatch.setenv("POLYKERN_CHECK", "1")
    assert "unset POLYKERN_CHECK" in polykern("export kernels.py -t cpu -o out", 1).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize("command", ["emit", "export"])
def test_check_fails_with_a_diff_when_files_are_stale(polykern, command):
    line = f"{command} kernels.py -k saxpy -t cuda -o out"
    assert "saxpy.cu (missing)" in polykern(f"{line} --check", 1).stderr
    assert not Path("out").exists()
    polykern(line)
    saved = Path("out/saxpy.cu")
    saved.write_bytes(saved.read_bytes().replace(b"\n", b"\r\n"))
    assert polykern(f"{line} --check").output == ""

    before, source = saved.read_bytes(), Path("kernels.py")
    source.write_text(source.read_text().replace("+ error", "- error"))
    result = polykern(f"{line} --check", 1)
    assert "-    y[i] = a * x[i] + y[i] + error" in result.stdout
    assert "+    y[i] = a * x[i] + y[i] - error" in result.stdout
    assert "out of date: out/saxpy.cu\n" in result.stderr and saved.read_bytes() == before


def test_check_needs_a_folder(polykern):
    assert "--check needs -o" in polykern("emit kernels.py -t cuda --check", 2).stderr


@needs("nvcc")
def test_line_directives_lead_a_profiler_to_the_python(polykern):
    polykern("emit kernels.py -k transpose -t cuda -o . --line-directives")
    ptx = run(TOOLCHAINS["nvcc"], "-ptx", "-lineinfo", "-o", "/dev/stdout", "transpose.cu")
    python = Path("kernels.py").read_text().split("\n")
    (file,) = [line.split()[1] for line in ptx.split("\n") if line.endswith('kernels.py"')]
    for instruction, statement in (("bar.sync", "pk.barrier()"), ("st.global", "out[j, i] =")):
        place = ptx[: ptx.index(instruction)].rpartition(".loc")[2].split()
        assert place[0] == file and statement in python[int(place[1]) - 1]


def test_line_directives_give_the_rest_back_to_its_own_file(polykern):
    polykern("export kernels.py -k saxpy -t cpu -o . --line-directives")
    lines = Path("saxpy.c").read_text().split("\n")
    own = [(n, line) for n, line in enumerate(lines, 1) if line.endswith('"saxpy.c"')]
    assert own and all(line == f'#line {n + 1} "saxpy.c"' for n, line in own)
    run("cc", "-fsyntax-only", "saxpy.c")


AWKWARD = """
import polykern as pk
F = pk.Array1D[pk.float32]

@pk.kernel
def scale(scale: F, memcpy: int, polykern_span: int, POLYKERN_OK: int, polykern_most: int):
    scale[pk.global_id()] = memcpy + polykern_span + POLYKERN_OK + polykern_most

@pk.kernel
def stdint(a: F):
    a[0] += 1

@pk.autotune(N=[2, 4])
@pk.kernel
def double(a: F, N: pk.constexpr):
    a[0] *= N

class Shifter:
    by = 3

    @pk.kernel
    def shift(self, a: F):
        a[0] -= self.by

shift = Shifter().shift
"""


def test_awkward_names_a_tuned_kernel_and_a_method(polykern):
    Path("awkward.py").write_text(AWKWARD)
    polykern("export awkward.py -t cpu -o out")
    Path("use.c").write_text(
        "".join(f'#include "{name}.h"\n' for name in ("scale", "stdint_kernel", "double", "shift"))
        + "int main(void) { float a = 0;\n"
        "return scale_launch(&a, 1, 1, 2, 3, 4, 1) || stdint_launch(&a, 1, 1)\n"
        "    || double_launch(&a, 1, 1) || shift_launch(&a, 1, 3, 1) || a != 19; }\n"
    )
    warnings = "-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas"
    run("cc", *warnings, "-Iout", "use.c", *Path("out").glob("*.c"), "-o", "use")
    run("./use")
    polykern("export awkward.py -k scale -t cuda -o cuda")
    assert "float* scale," not in Path("cuda/scale.h").read_text()  # it would hide the kernel


TIMED = """
import math
import polykern as pk

Floats, Wide = pk.Array1D[pk.float32], pk.Array1D[pk.int64]

def timed(now: float, out: Floats, start: float, n: int, exp: float, x: Wide):
    elapsed = now - start
    out[0], out[1] = elapsed, out[1] * exp + math.exp(-elapsed / exp) * len(x)
    out[2] = int(0.7 * n) + 0.1 * (n // -7 + n % -7 + pk.cdiv(n, 7) + (n << 3) + (n >> 1))
    out[3] = 0.1 * (min(n, 2) + max(n, 2) + abs(n) + 3 ** (n % 5) + (n & 6))
    out[4] = now % -7 + now // -7 - start // -7 + round(now + 0.125, 2) - now
    out[5] = max(now, start) - min(now, start) if n > exp and not now < start else now / (n - n)
    out[6] = (x[0] > now * 2**23) + 2 * (x[0] == now * 2**23) + 4 * (pk.uint64(x[1]) < exp)

kernel = pk.kernel(timed)
"""


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=needs("nvcc"))])
def test_the_launcher_takes_the_users_floats_and_computes_the_rest(polykern, target):
    Path("timed.py").write_text(TIMED)
    polykern(f"export timed.py -t {target} -o out --name timed")
    if target == "cuda":
        run(TOOLCHAINS["nvcc"], "-Werror", "all-warnings", "-c", "out/timed_launch.cu")
        return
    x = [1_700_000_030 * 2**23 + 1, 7]
    Path("use.c").write_text(
        '#include <stdio.h>\n#include "timed.h"\n'
        f"int main(void) {{ float out[7] = {{0}}; int64_t x[] = {{{x[0]}, {x[1]}}};\n"
        "int failed = timed_launch(1700000030, out, 7, 1700000000, 1234, 7.1, x, 2, 1);\n"
        'for (int k = 0; k < 7; ++k) printf("%.9g ", out[k]);\n'
        "return failed; }\n"
    )
    warnings = "-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas"
    run("cc", *warnings, "-Iout", "use.c", *Path("out").glob("*.c"), "-lm", "-o", "use")
    expected = np.zeros(7, np.float32)
    runpy.run_path("timed.py")["timed"](1_700_000_030.0, expected, 1.7e9, 1234, 7.1, x)
    np.testing.assert_array_equal(np.float32(run("./use").split()), expected)


def test_a_launcher_cannot_call_numpy_for_a_fixed_matrix(polykern):
    Path("scale.py").write_text(
        "import numpy as np\nimport polykern as pk\n@pk.kernel\ndef scale(x, a):\n"
        "    x[0] *= np.linalg.det(np.array([[a, 1], [1, a]]))\n"
    )
    refused = polykern("export scale.py -t cpu -o out --args 'float32[:], float'", 1)
    assert "np.linalg.det() of Python's floats" in refused.stderr
    polykern("export scale.py -t metal -o out --args 'float32[:], float'")
    assert "np.linalg.det([[a, 1.0], [1.0, a]])" in Path("out/scale.h").read_text()


def test_a_fused_function_is_shown_but_not_exported(polykern):
    Path("fused.py").write_text(
        "import polykern as pk\n@pk.fuse\ndef energy(m, v):\n    return pk.sum(m * v * v)\n"
    )
    given = "fused.py --args 'float, float32[:]'"
    assert "m * v * v" in polykern(f"emit {given} -t cuda").stdout
    assert "energy for cpu" in polykern(f"compile {given} -t cpu").stdout
    assert "give the types of (m, v)" in polykern("emit fused.py -t cuda", 1).stderr
    assert "is a fused function" in polykern(f"export {given} -t cpu -o out", 1).stderr


def test_a_launcher_has_no_idle_helper_and_its_header_no_long_line(polykern):
    Path("fill.py").write_text(
        "import polykern as pk\n@pk.kernel\ndef fill(a):\n    a[pk.global_id()] = 1\n"
    )
    polykern("export fill.py -t cuda -o one --args 'int32[:]'")
    polykern("export fill.py -t cpu -o six --args 'int32[:,:,:,:,:,:], ndrange=(1,1,1,1,1,1)'")
    assert "polykern_times" not in Path("one/fill_launch.cu").read_text()
    assert max(map(len, Path("six/fill.h").read_text().split("\n"))) <= 100
    run("cc", "-fsyntax-only", "-Wall", "-Werror", "six/fill_launch.c")
