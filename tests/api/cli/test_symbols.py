"""Each specialisation has a symbol of its own, and `--name` chooses it."""

import os
import re
import runpy
from pathlib import Path

import pytest

from polykern.runtime.devices.opencl import backend as opencl
from tests.api.cli.test_export import LEAN_SYCL, prefix, run
from tests.support.toolchains import TOOLCHAINS

needs = pytest.mark.needs
VARIANTS = """
from typing import NamedTuple

import polykern as pk

WEIGHTS = (2, 3)

def make(dtype):
    class Pair(NamedTuple):
        first: dtype
        second: dtype

    def swapped(pairs, i):
        return Pair(pairs[i].second, pairs[i].first)

    @pk.kernel(group_size=64)
    def mix(x: pk.Array1D[dtype]):
        pairs, others = pk.shared(64, Pair), pk.shared(64, Pair)
        i = pk.local_id()
        pairs[i] = Pair(x[i], WEIGHTS[i % 2])
        others[i] = Pair(0, 1)
        pk.barrier()
        pair = swapped(pairs, 63 - i)
        x[i] = pair.first + pair.second + others[63 - i].second

    return mix

mix_i8, mix_i64 = make(pk.int8), make(pk.int64)
"""
OTHERS = """
import polykern as pk
F = pk.Array1D[pk.float32]

@pk.kernel
def fill(x, value=1):
    x[pk.global_id()] = value

@pk.native(cuda="__saturatef(helper({v}))")
def clamp(v: pk.float32) -> pk.float32:
    return v

@pk.kernel
def clamped(x: F):
    x[0] = clamp(x[0])

class Solver:
    @pk.kernel
    def advance(self, x: F):
        x[0] += 1

@pk.fuse
def square(x):
    return x * x

solver = Solver()
solver_advance = Clamped = clamped_ = clamped_launch = clamped
"""
MAIN = """
#include <cstdint>
#ifdef SYCL_LANGUAGE_VERSION
#include <sycl/queue.hpp>
#include <sycl/usm.hpp>
#endif
#include "narrow/narrow.h"
#include "wide/mix.h"

int main()
{
#ifdef SYCL_LANGUAGE_VERSION
    sycl::queue queue;
    auto* a = sycl::malloc_shared<int8_t>(64, queue);
    auto* b = sycl::malloc_shared<int64_t>(64, queue);
#define ON &queue,
#else
    int8_t a[64];
    int64_t b[64];
#define ON
#endif
    for (int i = 0; i < 64; ++i) a[i] = b[i] = i;
    int wrong = narrow_launch(ON a, 64, 1) || mix_launch(ON b, 64, 1);
#ifdef SYCL_LANGUAGE_VERSION
    queue.wait();
#endif
    for (int i = 0; i < 64; ++i) wrong |= a[i] != 67 - i - i % 2 || b[i] != a[i];
    return wrong;
}
"""


@pytest.fixture(autouse=True)
def kernels(tmp_path):
    (tmp_path / "variants.py").write_text(VARIANTS)
    (tmp_path / "others.py").write_text(OTHERS)


def test_symbols_and_structs_are_named_as_the_files_are(polykern):
    written = polykern("emit variants.py -t all -o out").stdout.split()
    assert len(written) == 12
    for path in map(Path, written):
        code = re.sub("//.*", "", path.read_text())
        assert f" {path.stem}(" in code and not re.search(r"\b(mix|Pair)\b", code), path
    assert "mix_i8_entry:" in polykern("compile variants.py -k mix_i8 -t cpu --asm").stdout
    polykern("inspect variants.py -k mix_i8 -o page.html")
    assert Path("page.html").read_text().count("mix_i8") > 7


@needs("cmake")
@pytest.mark.parametrize("target", ["cpu", pytest.param("sycl", marks=needs("icpx"))])
def test_exports_run_in_one_program(polykern, target):
    """Each has its own `Pair`. Unoptimised, C++ would share a template's instances for them."""
    Path("plain.py").write_text(VARIANTS + "mix = mix_i64")
    Path("tiny.py").write_text(VARIANTS.replace("mix", "narrow") + "narrow = narrow_i8")
    polykern(f"export plain.py -k mix -t {target} -o wide")
    polykern(f"export tiny.py -k narrow -t {target} -o narrow")
    Path("main.cpp").write_text(MAIN)
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(user CXX)\nadd_subdirectory(narrow)\n"
        "add_subdirectory(wide)\nadd_executable(main main.cpp)\n"
        "target_link_libraries(main narrow_kernel mix_kernel)\n"
    )
    settings, environment = [], dict(os.environ)
    if target == "sycl":
        settings = [f"-DCMAKE_CXX_COMPILER={TOOLCHAINS['icpx']}"]
        settings += [f"-DCMAKE_CXX_FLAGS=-fsycl -O0 {LEAN_SYCL}"]
        environment["LD_LIBRARY_PATH"] = str(prefix("icpx") / "lib")
    run(TOOLCHAINS["cmake"], "-B", "build", *settings)
    run(TOOLCHAINS["cmake"], "--build", "build")
    run("build/main", env=environment)


@needs("nvcc")
def test_cuda_exports_link(polykern):
    polykern("export variants.py -t cuda -o .")
    Path("main.c").write_text(
        '#include "mix_i8.h"\n#include "mix_i64.h"\n'
        "int main(void) { return mix_i8_launch(0, 0, 0, 0) || mix_i64_launch(0, 0, 0, 0); }\n"
    )
    run(TOOLCHAINS["nvcc"], "-rdc=true", "main.c", "mix_i8_launch.cu", "mix_i64_launch.cu")
    run("./a.out")


@needs("opencl")
def test_opencl_programs_link(polykern):
    polykern("emit variants.py -t opencl -o .")
    context = opencl.BACKEND.open(0).compiler.context
    import pyopencl

    parts = [pyopencl._cl._Program(context, path.read_text()) for path in Path().glob("*.cl")]
    for part in parts:
        part.compile(b"")
    linked = pyopencl._cl._Program.link(context, parts, b"")
    names = linked.get_info(pyopencl.program_info.KERNEL_NAMES)
    assert sorted(names.split(";")) == ["mix_i64", "mix_i8"]


def test_name_chooses_the_symbol_and_the_files(polykern):
    given = "others.py -k fill --args 'float16[:]' --name fill_f16"
    assert polykern(f"emit {given} -t cuda -o out").stdout == "out/fill_f16.cu\n"
    assert "__global__ void fill_f16(" in Path("out/fill_f16.cu").read_text()
    assert polykern(f"compile {given} -t cpu").stdout.startswith("fill_f16 for cpu\n")
    polykern(f"export {given} -t cpu -o lib")
    assert sorted(os.listdir("lib"))[1:] == ["fill_f16.c", "fill_f16.h", "fill_f16_launch.c"]
    assert "int fill_f16_launch(" in Path("lib/fill_f16.h").read_text()
    assert "add_library(fill_f16_kernel" in Path("lib/CMakeLists.txt").read_text()
    polykern(f"export {given} -t metal -o metal")
    assert 'FILL_F16_FUNCTION "fill_f16"' in Path("metal/fill_f16.h").read_text()


@pytest.mark.parametrize("name", ["x", "swapped", "Pair", "pairs", "WEIGHTS", "slots", "time_"])
def test_a_name_that_the_kernel_or_its_launcher_also_uses(polykern, name):
    polykern(f"export variants.py -k mix_i8 --name {name} -t cpu -o .")
    launch = f"{name.rstrip('_')}_launch"
    Path("main.c").write_text(
        f'#include "{name}.h"\n'
        f"int main(void) {{ int8_t a[64] = {{5}}; return {launch}(a, 64, 1) || a[63] != 8; }}\n"
    )
    run("cc", *Path().glob("*.c"))
    run("./a.out")


def test_methods_and_fused_functions(polykern):
    assert "void solver_advance(" in polykern("emit others.py -k solver.advance -t cuda").stdout
    fused = "emit others.py -k square --args 'float32[:]' -t cuda"
    assert "void square(" in polykern(fused).stdout
    assert "void sq(" in polykern(f"{fused} --name sq").stdout


def test_a_kernel_under_its_own_name_is_its_source(polykern):
    Path("own.py").write_text(VARIANTS + "mix = mix_i8")
    source = runpy.run_path("own.py")["mix"].source("cuda")
    assert polykern("emit own.py -k mix -t cuda").stdout == source and "struct Pair {" in source


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *(
            (name, "write a letter and then")
            for name in ("", "2x", "a-b", "../a", "_a", "é", "a\n")
        ),
        *((name, "is reserved") for name in ("main", "float4", "sin", "lambda", "a__b")),
        ("polykern_most", "is reserved"),
        ("a" * 250, "at most 200 characters"),
    ],
)
def test_a_name_is_an_identifier_that_no_target_reserves(polykern, name, message):
    line = f"export others.py -k clamped -t cpu -o out --name '{name}'"
    assert message in polykern(line, 2).stderr and not Path("out").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("emit -k clamped -k fill --args 'int32[:]'", "`--args` describes one kernel, and -k"),
        ("export --args 'int32[:]'", "several kernels: choose with -k among fill, clamped"),
        ("export -k clamped -k fill --name a", "`--name` names one kernel"),
        ("emit -k clamped --name helper", "`helper` is taken in this kernel's cuda source"),
        ("compile -k clamped --name helper", "`helper` is taken"),
        ("emit -k solver.advance -k solver_advance", "would both be `solver_advance` in C"),
        ("emit -k clamped -k Clamped", "clamped.cu and Clamped.cu would be one file on macOS"),
        ("export -k clamped -k clamped_", "would both have clamped_launch\n"),
        ("export -k clamped -k clamped_launch", "would both have clamped_launch.cu\n"),
    ],
)
def test_clashes_are_refused_before_anything_is_written(polykern, line, message):
    assert message in polykern(f"{line} others.py -t cuda -o out", 1).stderr
    assert not Path("out").exists()
