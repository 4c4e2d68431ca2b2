"""The SYCL driver. A run of icpx takes seconds, so most kernels here come from one batch."""

import gc
import io
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import polykern as pk
from polykern.runtime.compile import cache
from polykern.runtime.devices.sycl import binding, icpx
from polykern.runtime.devices.sycl.backend import BACKEND, SyclBackend
from polykern.runtime.devices.sycl.compiler import SyclCompiler
from polykern.runtime.devices.sycl.driver import Owned, SyclDriver
from polykern.transpiler.errors import InternalError
from tests.runtime.drivers import handwritten
from tests.runtime.drivers.handwritten import EXTREMES, output_of, run, source

needs_icpx = pytest.mark.needs("icpx")


def kernel(parameters, body, rank=1, attribute="", **keywords):
    text = f"""#include <sycl/sycl.hpp>
sycl::event kernel_(sycl::queue& queue, sycl::nd_range<{rank}> range, {parameters})
{{
    return queue.parallel_for(range, [=](sycl::nd_item<{rank}> item) {attribute} {{ {body} }});
}}
"""
    return source(text, parameters.count(",") + 1, rank, **keywords)


KERNELS = {
    "add": kernel("int* a, int b", "*a += b;"),
    "subtract": kernel("int* a, int b", "*a -= b;"),
    "slow": kernel("int* a", "for (volatile int i = 0; i < 9000000; i = i + 1) {} *a = 1;"),
    "root": kernel(
        "float* a, float b", "auto i = item.get_global_id(0); a[i] = sycl::sqrt(a[i]) / b;"
    ),
    "last": kernel(
        "long long* a",
        "if (item.get_global_id(0) + 1 == item.get_global_range(0)) *a = item.get_global_id(0);",
    ),
    "odd": kernel("int* a", "*a = 1;", attribute="[[sycl::reqd_sub_group_size(128)]]"),
    "echo": kernel(
        "double* out, bool a, signed char b, unsigned short c, float d, long long e, double f,"
        " unsigned g",
        """out[0] = a; out[1] = b; out[2] = c; out[3] = d; out[4] = e; out[5] = f; out[6] = g;
        for (int axis = 0; axis < 3; ++axis) {
            out[7 + axis] = item.get_group_range(axis);
            out[10 + axis] = item.get_local_range(axis);
        }""",
        rank=3,
    ),
}


@pytest.fixture(scope="module")
def driver():
    BACKEND.count()
    return BACKEND.open(0)


@pytest.fixture(scope="module")
def binaries(driver):
    return dict(zip(KERNELS, driver.compiler.compile(list(KERNELS.values())), strict=True))


@pytest.fixture
def program(driver, binaries):
    return lambda name: driver.load(binaries[name], KERNELS[name].plan)


@pytest.fixture
def fake_icpx(monkeypatch, tmp_path):
    """Puts a shell script on the PATH in icpx's place."""

    def install(script):
        (tmp_path / "icpx").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "icpx").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.setenv("POLYKERN_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        return icpx.Icpx.find()

    return install


@needs_icpx
def test_scalars_arrive_in_order_and_x_is_the_last_axis(driver, program):
    if "float64" not in driver.properties.dtypes:
        pytest.skip("the device has no float64")
    geometry = {"groups": (5, 6, 7), "group_size": (4, 3, 2)}
    result = run(driver, program("echo"), np.zeros(13), *EXTREMES, **geometry)
    assert result.tolist() == [*map(float, EXTREMES), 7, 6, 5, 2, 3, 4]


@needs_icpx
def test_namesakes_stay_apart_in_a_batch_and_between_libraries(driver, program):
    alone = kernel("int* a, int b", "*a *= b;", fast_math=True)
    multiply = driver.load(driver.compiler.compile([alone])[0], alone.plan)
    programs = program("add"), program("subtract"), multiply
    assert [run(driver, p, np.int32([10]), np.int32(3))[0] for p in programs] == [13, 7, 30]
    # Some compilers link fast math with code that makes the whole process flush subnormals.
    assert (np.float32(2e-38) / np.float32(8)).view(np.uint32) != 0


@needs_icpx
def test_arithmetic_is_exact(driver, program):
    handwritten.check_correct_rounding(driver, program("root"))


@needs_icpx
def test_ids_may_pass_int32(driver, program):
    size = min(1024, driver.properties.max_group_size)
    geometry = {"groups": (2**31 // size + 1, 1, 1), "group_size": (size, 1, 1)}
    assert run(driver, program("last"), np.int64([0]), **geometry)[0] == 2**31 + size - 1


@needs_icpx
def test_a_kernel_may_open_with_any_test_of_its_id():
    handwritten.check_opening_test_of_an_id("sycl")


@needs_icpx
def test_copies_take_offsets(driver):
    handwritten.check_copies(driver)


@needs_icpx
def test_events_order_streams(driver, program):
    handwritten.check_order_across_streams(driver, program("slow"))


@needs_icpx
def test_threads_share_a_program(driver, program):
    add = program("add")
    with ThreadPoolExecutor(8) as pool:
        sums = pool.map(lambda n: run(driver, add, np.int32([0]), np.int32(n))[0], range(200))
        assert list(sums) == list(range(200))


@needs_icpx
def test_an_exception_is_a_device_error_and_the_device_goes_on(driver, program):
    add, one = program("add"), np.int32(1)
    with pytest.raises(pk.DeviceError, match=r"SYCL: .*work-(group|item)"):
        run(driver, add, np.int32([0]), one, group_size=(2 * add.max_group_size, 1, 1))
    assert run(driver, add, np.int32([0]), one)[0] == 1


@needs_icpx
def test_a_kernel_that_needs_what_the_device_lacks_is_unsupported(program):
    with pytest.raises(pk.UnsupportedError, match=r"kernel_ needs .*feature that .* lacks"):
        program("odd")


@needs_icpx
def test_a_lack_of_memory_is_a_memory_error(driver):
    boastful = binding.Description.from_buffer_copy(driver._device)
    boastful.max_allocation, boastful.has_float64 = 1 << 62, False
    other = SyclDriver(driver.compiler, driver._binding, boastful)
    assert not {"float64", "complex128"} & other.properties.dtypes
    assert other.properties.max_items == 2**31 - 1
    for allocate in other.allocate, other.allocate_pinned:
        with pytest.raises(MemoryError, match=r"at most \d+ bytes"):
            allocate(1 << 70)
        with pytest.raises(MemoryError, match="no room"):
            allocate(1 << 60)
    handwritten.check_copies(other)


@needs_icpx
@pytest.mark.needs("opencl")
def test_it_runs_after_numpy_and_pocl_have_loaded(binaries):
    script = f"""
import numpy as np
from polykern.runtime.devices.opencl import backend as opencl
from polykern.runtime.devices.sycl import backend as sycl
from tests.runtime.drivers import handwritten, test_sycl
for backend in opencl.BACKEND, sycl.BACKEND:
    backend.count()
    handwritten.check_copies(backend.open(0))
driver = sycl.BACKEND.open(0)
program = driver.load({binaries["add"]!r}, test_sycl.KERNELS["add"].plan)
print(handwritten.run(driver, program, np.int32([1]), np.int32(2)))
"""
    assert output_of(script) == "[3]"


@needs_icpx
def test_it_runs_after_numpy_in_an_activated_conda_environment():
    prefix = icpx.Icpx.find().prefix
    if not (prefix / "conda-meta").is_dir():
        pytest.skip("icpx is not conda's")
    environment = {
        "POLYKERN_CACHE_DIR": os.environ["POLYKERN_CACHE_DIR"],
        "CONDA_PREFIX": str(prefix),
        "PATH": f"{prefix}/bin:{os.defpath}",
        "ICPXCFG": f"{prefix}/bin/x86_64-conda-linux-gnu-icpx.cfg",
    }
    script = "import numpy, polykern.runtime.devices.sycl.backend as b; print(b.BACKEND.count())"
    assert int(output_of(script, environment)) > 0


@needs_icpx
def test_no_device_says_what_to_install(driver):
    script = """
import polykern as pk
from polykern.runtime.devices.sycl.backend import BACKEND
try:
    BACKEND.count()
except pk.DeviceError as error:
    print(error)
"""
    message = output_of(script, os.environ | {"ONEAPI_DEVICE_SELECTOR": "*:fpga"})
    assert "DPC++ finds no device: install" in message


def test_memory_rescued_from_a_dead_cycle_is_not_freed():
    freed, rescued = [], []

    class Holder:
        def __del__(self):
            rescued.append(self.memory)

    holder = Holder()
    holder.memory, holder.cycle = Owned(4096, freed.append), holder
    del holder
    gc.collect()
    assert (len(rescued), freed) == (1, [])
    rescued.clear()
    gc.collect()
    assert freed == [4096]


def test_missing_icpx_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(pk.DeviceError, match=r"needs icpx on the PATH: install .*dpcpp_linux-64"):
        SyclBackend().count()


def test_icpx_that_builds_nothing_is_a_device_error(fake_icpx):
    fake_icpx("echo no linker; exit 1")
    with pytest.raises(pk.DeviceError, match=r"(?s)icpx does not work.*no linker"):
        SyclBackend().count()


def test_a_library_that_does_not_load_is_a_device_error(fake_icpx):
    fake_icpx("cp source.cpp library.so")
    with pytest.raises(pk.DeviceError, match="cannot load what icpx compiled"):
        SyclBackend().count()


def test_rejected_source_is_kept_with_its_log(fake_icpx):
    compiler = SyclCompiler(fake_icpx("! grep kernel_ source.cpp && touch library.so"))
    with pytest.raises(InternalError, match="icpx rejected") as caught:
        compiler.compile([KERNELS["add"]])
    folder = Path(re.search("files in (.*)", str(caught.value))[1])
    assert KERNELS["add"].text in (folder / "source.cpp").read_text()
    assert "exit status 1" in (folder / "log.txt").read_text()


def test_what_the_lean_header_lacks_comes_from_the_real_one(fake_icpx):
    compiler = SyclCompiler(fake_icpx('case "$*" in */lean*) exit 1;; esac; echo real >library.so'))
    assert compiler.compile([KERNELS["add"]]) == [b"real\n"]


def test_a_batch_is_stored_once_and_outlives_the_cache(fake_icpx, tmp_path):
    fake = fake_icpx(f"echo >>{tmp_path}/runs; cp source.cpp library.so")
    sources = [KERNELS["add"], kernel("int* a", "", fast_math=True), KERNELS["subtract"]]
    add, fast, subtract = SyclCompiler(fake).compile(sources)
    assert sources[1].text.encode() in fast
    assert b"*a -= b" not in add and cache.summary().entries == 1

    library, position = SyclCompiler(fake).locate(subtract, sources[2].plan)
    assert (position, b"*a += b" in library) == (1, True)
    assert len((tmp_path / "runs").read_text()) == 2

    cache.clear()
    for _ in range(2):
        library, position = SyclCompiler(fake).locate(subtract, sources[2].plan)
        assert (position, b"*a += b" in library, b"*a -= b" in library) == (0, False, True)
    assert len((tmp_path / "runs").read_text()) == 3


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_shows_a_compile_and_only_while_it_lasts(
    fake_icpx, monkeypatch, is_terminal
):
    compiler, stderr = SyclCompiler(fake_icpx("touch library.so")), io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setenv("COLUMNS", "80")
    compiler.compile([KERNELS["add"]])
    line = "polykern: compiling kernel_ with icpx..."
    assert stderr.getvalue() == (f"{line}\r{' ' * len(line)}\r" if is_terminal else "")
