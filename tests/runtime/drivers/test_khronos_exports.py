"""Exports go round the same faults as launches do."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import polykern as pk
from polykern._cli import main
from polykern.conformance._kernels.collectives import subgroup_totals
from polykern.targets.emitted import Adaptations
from tests.api.cli.test_export import LEAN_SYCL
from tests.runtime.drivers.posing import PLATFORMS, opencl_device
from tests.support.toolchains import TOOLCHAINS

KERNELS = """
import math
import numpy as np
import polykern as pk
from polykern.conformance._kernels.collectives import subgroup_totals

Ints, Floats = pk.Array1D[pk.int32], pk.Array1D[pk.float32]

@pk.kernel(fast_math=True)
def probe(x: Ints, y: Floats, n: int):
    i = pk.global_id()
    if n - i <= 64:  # Intel's runtime gets this test wrong
        x[i + 1] = x[i] + 1  # a race, which counts to 64 unless it is vectorised
        y[i] = math.isinf(1 / np.sqrt(y[i]))

@pk.kernel(group_size=128)
def totals(x: pk.Array1D[pk.uint32], out: pk.Array2D[pk.uint32]):
    subgroup_totals.__wrapped__(x, out)

@pk.kernel(group_size=(2, 48))
def apart(x: Ints, out: Ints):
    i = pk.local_linear_id()
    for k in range(x[4]):
        if pk.subgroup_id() == k:
            return
        out[i] += pk.shuffle_xor(x[i], 1) ^ 1

@pk.kernel
def alternate(x: Floats, sums: pk.Array2D[pk.float32]):
    i = pk.global_id()
    for k in range(i):
        sums[i, k % 2] += x[k]
"""
SYCL_MAIN = """
#include <sycl/queue.hpp>
#include <sycl/usm.hpp>
#include "out/alternate.h"
#include "out/apart.h"
#include "out/probe.h"
int main()
{
    sycl::queue queue(sycl::cpu_selector_v);
    int* ids = sycl::malloc_shared<int>(192, queue);
    for (int i = 0; i < 192; ++i) ids[i] = i < 96 ? i : 0;
    if (apart_launch(&queue, ids, 96, ids + 96, 96, 1, 1)) return 1;
    int* x = sycl::malloc_shared<int>(65, queue);
    float* y = sycl::malloc_shared<float>(64, queue);
    for (int i = 0; i < 64; ++i) x[i] = y[i] = x[64] = 0;
    const int status = probe_launch(&queue, x, 65, y, 64, 64, 64);
    float* terms = sycl::malloc_shared<float>(120, queue);
    for (int i = 0; i < 120; ++i) terms[i] = i < 40 ? i : 0;
    if (alternate_launch(&queue, terms, 40, terms + 40, 40, 2, 40)) return 1;
    queue.wait();
    printf("%d %d %g %d %g", status, x[64], y[63], ids[191], terms[118]);
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(user CXX)
add_subdirectory(out)
add_executable(main main.cpp)
target_compile_options(main PRIVATE -isystem {prefix}/include)
target_link_libraries(main probe_kernel apart_kernel alternate_kernel)
"""

pytestmark = pytest.mark.needs("icpx")


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    """That of icpx, which also has OpenCL's headers and loader."""
    monkeypatch.chdir(tmp_path)
    return Path(TOOLCHAINS["icpx"]).resolve().parent.parent


def export(kernel, target, *more):
    Path(file := f"{kernel}_for_{target}.py").write_text(KERNELS)
    arguments = ["export", file, "-k", kernel, *more, "-t", target, "-o", "out"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def launch_on_opencl(prefix, kernel, platform, *arguments):
    """Each array goes with its shape, and is fetched afterwards."""
    import pyopencl as cl

    export(kernel, "opencl")
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-isystem", f"{prefix}/include"]
    loader = [f"{prefix}/lib/libOpenCL.so", f"-Wl,-rpath,{prefix}/lib"]
    run("gcc", *flags, f"out/{kernel}_launch.c", *loader, "-o", "launcher.so")
    launch = ctypes.CDLL(os.path.abspath("launcher.so"))[f"{kernel}_launch"]

    context = pk.device(opencl_device(PLATFORMS[platform]))._context.driver.compiler.context
    queue, arrays = cl.CommandQueue(context), arguments[:2]
    x, y = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in arrays)
    words = queue.int_ptr, x.int_ptr, *arrays[0].shape, y.int_ptr, *arrays[1].shape, *arguments[2:]
    assert launch(*map(ctypes.c_int64, words)) == 0
    for array, buffer in zip(arrays, (x, y), strict=True):
        cl.enqueue_copy(queue, array, buffer)


@pytest.mark.needs("opencl", "gcc")
def test_opencl_on_intels_runtime(prefix):
    x, y = np.zeros(65, np.int32), np.zeros(64, np.float32)
    launch_on_opencl(prefix, "probe", "intel", x, y, 64, 64)
    assert (x.tolist(), set(y)) == (list(range(65)), {1})


@pytest.mark.needs("opencl", "gcc")
def test_diverging_subgroups_are_emulated_on_intels_runtime(prefix):
    x, out = np.arange(96, dtype=np.int32), np.zeros(96, np.int32)
    launch_on_opencl(prefix, "apart", "intel", x, out, 1, 1)
    np.testing.assert_array_equal(out, x * (x // 32))


@pytest.mark.needs("opencl", "gcc")
def test_a_loop_loses_no_update_on_intels_runtime(prefix):
    x, sums = np.arange(40, dtype=np.float32), np.zeros((40, 2), np.float32)
    launch_on_opencl(prefix, "alternate", "intel", x, sums, 40)
    assert sums.tolist() == [[x[0:i:2].sum(), x[1:i:2].sum()] for i in range(40)]


@pytest.mark.needs("opencl", "gcc")
def test_opencl_on_pocl(prefix, monkeypatch):
    """Emulated subgroups are an easy way to a kernel whose barriers it gets wrong."""
    x, (found, expected) = np.arange(256, dtype=np.uint32), np.zeros((2, 4, 256), np.uint32)
    subgroup_totals(x, expected, groups=2, group_size=128, device="sim")
    monkeypatch.setitem(vars(Adaptations().features), "subgroups", False)
    launch_on_opencl(prefix, "totals", "pocl", x, found, 2)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.needs("cmake")
def test_sycl(prefix):
    export("probe", "sycl", "-k", "apart", "-k", "alternate")
    Path("main.cpp").write_text(SYCL_MAIN)
    Path("CMakeLists.txt").write_text(PROJECT.format(prefix=prefix))
    settings = [f"-DCMAKE_CXX_COMPILER={TOOLCHAINS['icpx']}", f"-DCMAKE_CXX_FLAGS={LEAN_SYCL}"]
    run(TOOLCHAINS["cmake"], "-B", "build", *settings)
    run(TOOLCHAINS["cmake"], "--build", "build")
    environment = os.environ | {"LD_LIBRARY_PATH": str(prefix / "lib")}
    assert run("build/main", env=environment) == "0 64 1 190 380"
