"""The OpenCL driver on every device here, and on stand-ins for devices that are not."""

import dataclasses
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import polykern as pk
from polykern.runtime import devices
from polykern.runtime.devices import backends
from polykern.runtime.devices.opencl import installed
from polykern.runtime.devices.opencl.backend import BACKEND, OpenclBackend
from polykern.runtime.devices.opencl.driver import OpenclProgram
from polykern.runtime.devices.opencl.features import features as features_of
from polykern.targets.emitted import Features
from polykern.transpiler.errors import InternalError
from tests.runtime.drivers import handwritten
from tests.runtime.drivers.handwritten import EXTREMES, output_of, run, source

pytestmark = [pytest.mark.needs("opencl"), pytest.mark.filterwarnings("error")]

ADD = source("__kernel void kernel_(__global int* a, int b) { a[get_global_id(0)] += b; }", 2)


class Altered:
    """An object with some attributes changed."""

    def __init__(self, real, **changes):
        vars(self).update(changes, real=real)

    def __getattr__(self, name):
        return getattr(self.real, name)


@pytest.fixture(scope="module")
def drivers():
    return [BACKEND.open(index) for index in range(BACKEND.count())]


@pytest.fixture
def cl(drivers):
    return sys.modules["pyopencl"]


@pytest.fixture
def device(drivers):
    return drivers[0].compiler.device


def backend_of(cl, *platforms, **changes):
    """Each platform is a list of altered devices, or an error."""

    def listing(platform):
        if isinstance(platform, Exception):
            raise platform
        return platform

    listed = [SimpleNamespace(name="", get_devices=lambda p=p: listing(p)) for p in platforms]
    real = {
        "Context": lambda devices: cl.Context([devices[0].real]),
        "CommandQueue": lambda context, device, *more: cl.CommandQueue(context, device.real, *more),
    }
    return OpenclBackend(Altered(cl, get_platforms=lambda: listed, **real | changes))


def failure(cl, code):
    return cl.RuntimeError(cl._cl._ErrorRecord("clSomething", code, ""))


def raising(error):
    def fail(*arguments):
        raise error

    return fail


def loaded(driver, kernel):
    return driver.load(driver.compiler.compile([kernel])[0], kernel.plan)


def test_scalars_and_axes_arrive_in_order(drivers):
    kernel = source(
        """
        #pragma OPENCL EXTENSION cl_khr_fp64 : enable
        __kernel void kernel_(
            __global double* out, uchar a, char b, ushort c, float d, long e, double f, uint g)
        {
            const double values[] = {a, b, c, d, e, f, g,
                get_num_groups(0), get_num_groups(1), get_num_groups(2),
                get_local_size(0), get_local_size(1), get_local_size(2)};
            for (int i = 0; i < 13; ++i) out[i] = values[i];
        }""",
        8,
    )
    for driver in (driver for driver in drivers if "float64" in driver.properties.dtypes):
        geometry = {"groups": (5, 6, 7), "group_size": (4, 3, 2)}
        result = run(driver, loaded(driver, kernel), np.zeros(13), *EXTREMES, **geometry)
        assert result.tolist() == [*map(float, EXTREMES), 5, 6, 7, 4, 3, 2]


def test_a_kernel_may_open_with_any_test_of_its_id(drivers):
    for index in range(len(drivers)):
        handwritten.check_opening_test_of_an_id(f"opencl:{index}")


def test_copies_take_offsets(drivers):
    for driver in drivers:
        handwritten.check_copies(driver)


def test_events_order_streams(drivers):
    slow = "__kernel void kernel_(__global int* a) {"
    slow += " for (volatile int i = 0; i < 9000000; ++i) {} *a = 1; }"
    for driver in drivers:
        handwritten.check_order_across_streams(driver, loaded(driver, source(slow, 1)))


def test_threads_share_a_program(drivers):
    driver = drivers[0]
    program = loaded(driver, ADD)

    def add(number):
        return run(driver, program, np.zeros(1, np.int32), np.int32(number))[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(add, range(400))) == list(range(400))


def test_arithmetic_is_exact_whatever_pyopencl_is_told(drivers, monkeypatch):
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-fast-relaxed-math")
    text = """
        __kernel void kernel_(__global float* a, float b)
        {
        #if __FINITE_MATH_ONLY__
            b = 1;
        #endif
            a[get_global_id(0)] = sqrt(a[get_global_id(0)]) / b;
        }"""
    rounding = [d for d in drivers if "correctly-rounded" in d.compiler.options(False)]
    for driver in rounding:
        handwritten.check_correct_rounding(driver, loaded(driver, source(text, 2)))
    fast = loaded(drivers[0], source(text, 2, fast_math=True))
    assert run(drivers[0], fast, np.float32([4]), np.float32(8)) == pytest.approx([0.25], 1e-3)


def test_rounding_is_not_asked_of_a_device_without_it(cl, device):
    driver = backend_of(cl, [Altered(device, single_fp_config=0)]).open(0)
    assert "rounded" not in driver.compiler.options(False)


def test_rejected_source_is_kept_with_its_log(drivers, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    text = "__kernel void kernel_(void) { undeclared = 1; }"
    with pytest.raises(InternalError, match="OpenCL compiler rejected") as caught:
        drivers[0].compiler.compile([source(text, 0)])
    folder = Path(re.search("files in (.*)", str(caught.value))[1])
    assert (folder / "source.cl").read_text() == text
    assert "undeclared" in (folder / "log.txt").read_text()


def without_compiler(cl, *devices):
    program = SimpleNamespace(
        _build=raising(failure(cl, cl.status_code.BUILD_PROGRAM_FAILURE)),
        get_build_info=lambda *_: "error: unknown target CPU 'generic'",
    )
    return backend_of(cl, devices, _cl=SimpleNamespace(_Program=lambda *_: program))


def test_a_compiler_that_builds_nothing_is_the_devices_fault(cl, device):
    driver = without_compiler(cl, Altered(device, type=cl.device_type.GPU)).open(0)
    with pytest.raises(pk.DeviceError, match=r"(?s)not work here: reinstall.*unknown target"):
        driver.compiler.compile([ADD])


def test_a_runtime_that_cannot_compile_for_this_processor_is_unavailable(cl, device, monkeypatch):
    old = Altered(device, name="an old runtime", type=cl.device_type.CPU)
    monkeypatch.setattr(backends, "kinds", lambda: ["cpu", "old"])
    monkeypatch.setitem(backends._registered, "old", without_compiler(cl, old))
    _, (name, works, reason) = devices.statuses()
    assert (name, works, pk.devices()) == ("old:0", False, [pk.device("cpu")])
    assert re.search(r"(?s)an old runtime .*install a recent PoCL.*unknown target CPU", reason)


def test_a_runtime_that_has_compiled_is_not_tried_again(cl, device):
    backend_of(cl, [Altered(device)]).open(0)
    assert without_compiler(cl, Altered(device)).open(0).properties.description


def test_the_newer_of_two_releases_comes_first(cl, device):
    releases = [[Altered(device, name=v, driver_version=v)] for v in ("3.0-rc2", "7.1")]
    assert backend_of(cl, *releases).open(0).properties.description.startswith("7.1")


@pytest.mark.parametrize(("platform", "seconds"), [("Apple", 1), ("Another", 0.024)])
def test_apples_events_count_ticks(cl, device, monkeypatch, platform, seconds):
    def timebase(ratio):
        ratio[:] = 125, 3

    backend = backend_of(cl, [Altered(device, platform=Altered(device.platform, name=platform))])
    backend.count()
    monkeypatch.setattr("ctypes.CDLL", lambda _: SimpleNamespace(mach_timebase_info=timebase))
    start, end = (SimpleNamespace(profile=SimpleNamespace(end=n)) for n in (5, 24_000_005))
    assert backend.open(0).elapsed(start, end) == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("opencl", "language", "offered", "has_fences"),
    [
        ("1.2", "1.2", "", False),
        ("1.2", "1.2", "cl_nv_compiler_options", True),
        ("2.1", "1.2", "", False),
        ("2.1", "2.0", "", True),
        ("3.0", "1.2", "__opencl_c_atomic_order_seq_cst", False),
        ("3.0", "1.2", "__opencl_c_atomic_order_acq_rel __opencl_c_atomic_scope_device", False),
        ("3.0", "1.2", "__opencl_c_atomic_order_seq_cst __opencl_c_atomic_scope_device", True),
    ],
)
def test_fences_follow_the_language(device, opencl, language, offered, has_fences):
    posing = Altered(
        device,
        version=f"OpenCL {opencl}",
        opencl_c_version=f"OpenCL C {language}",
        extensions=offered,
        opencl_c_features=[SimpleNamespace(name=name) for name in offered.split()],
    )
    assert features_of(posing).fences == has_fences


def test_a_fence_does_not_build_as_opencl_c_1_2(drivers):
    @pk.kernel
    def ordered(a):
        pk.fence()

    text = ordered.source("opencl", np.zeros(1), ndrange=1)
    for driver in drivers:
        program, log = driver.compiler.build(text, "-cl-std=CL1.2")
        assert program is None and "needs a fence across the device" in log


def test_a_foreign_binary_is_a_device_error(drivers):
    with pytest.raises(pk.DeviceError, match="OpenCL: "):
        drivers[0].load(b"not a binary" * 100, ADD.plan)


def test_a_cache_that_pyopencl_cannot_write_is_explained(cl, drivers, monkeypatch):
    monkeypatch.setattr(cl, "Kernel", raising(PermissionError("read-only")))
    with pytest.raises(pk.DeviceError, match=r"its own cache \(read-only\): set XDG_CACHE_HOME"):
        loaded(drivers[0], ADD)


def test_a_device_that_takes_hints_is_given_priorities(cl, device):
    platform = Altered(device.platform, version="OpenCL 3.0")
    hinted = Altered(device, extensions="cl_khr_priority_hints", platform=platform)
    driver = backend_of(cl, [hinted], CommandQueue=lambda *given: given[2:]).open(0)
    properties, profiling, priority = 0x1093, 2, 0x1096  # from cl.h and cl_ext.h
    assert [driver.create_stream(number).queue[0] for number in (-3, 0, 3)] == [
        [properties, profiling, priority, 1],
        profiling,
        [properties, profiling, priority, 4],
    ]


def test_a_device_without_float64_refuses_it(cl, device):
    driver = backend_of(cl, [Altered(device, extensions="")]).open(0)
    assert not {"float64", "complex128"} & driver.properties.dtypes
    assert {"float16", "bfloat16", "complex64"} <= driver.properties.dtypes

    @pk.kernel
    def third(a):
        a[0] = pk.float64(a[0]) / 3

    text = third.source("opencl", np.zeros(1, np.float32), ndrange=1)
    with pytest.raises(pk.UnsupportedError, match=r"needs float64, which .* lacks"):
        driver.compiler.compile([source(text, 1)])


def test_features_follow_the_extensions(cl, device):
    def features(extensions, **changes):
        driver = backend_of(cl, [Altered(device, extensions=extensions, **changes)]).open(0)
        assert driver.properties.subgroup_size == driver._features.subgroup_size
        assert driver._features.diverging_subgroups != driver.compiler.is_intel_cpu
        return dataclasses.replace(driver._features, diverging_subgroups=True)

    bare = Features(subgroups=False, subgroup_size=32, half_arithmetic=False, wide_atomics=False)
    assert features("cl_khr_subgroups cl_khr_int64_base_atomics") == bare
    amd = features("cl_amd_device_attribute_query cl_khr_fp16", wavefront_width_amd=64)
    assert amd == dataclasses.replace(bare, subgroup_size=64, half_arithmetic=True)


def test_too_large_a_buffer_is_a_memory_error(drivers):
    for driver in drivers:
        for allocate in driver.allocate, driver.allocate_pinned:
            with pytest.raises(MemoryError, match=r"at most \d+ bytes"):
                allocate(1 << 70)
        handwritten.check_copies(driver)


def test_a_put_off_allocation_fails_at_once(cl, device):
    fail = raising(failure(cl, cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE))
    driver = backend_of(cl, [Altered(device)], enqueue_migrate_mem_objects=fail).open(0)
    with pytest.raises(MemoryError, match="MEM_OBJECT_ALLOCATION_FAILURE"):
        driver.allocate(100)


def test_failed_work_is_reported(cl, drivers):
    event = SimpleNamespace(command_execution_status=cl.status_code.OUT_OF_RESOURCES)
    with pytest.raises(pk.DeviceError, match="queued work failed: OUT_OF_RESOURCES"):
        drivers[0].has_happened(event)


def test_gpus_come_first_and_a_broken_platform_hides_nothing(cl, device):
    cpu = Altered(device, name="a cpu", type=cl.device_type.CPU)
    gpu = Altered(device, name="a gpu", type=cl.device_type.GPU)
    backend = backend_of(cl, [cpu], failure(cl, cl.status_code.OUT_OF_HOST_MEMORY), [gpu])
    names = [backend.open(index).properties.description[:5] for index in range(backend.count())]
    assert names == ["a gpu", "a cpu"]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"available": False}, "is not available"),
        ({"compiler_available": False}, "has no compiler"),
        ({"opencl_c_version": "OpenCL C 1.1"}, "has OpenCL C 1.1, and polykern needs 1.2"),
    ],
)
def test_an_unusable_device_is_explained(cl, device, changes, reason):
    with pytest.raises(pk.DeviceError, match=f"(?s)no OpenCL device: install .*{reason}"):
        backend_of(cl, [Altered(device, **changes)]).count()


def test_a_missing_driver_is_named(cl, monkeypatch, tmp_path):
    (tmp_path / "gone.icd").write_text(f"{tmp_path}/libgone.so\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    with pytest.raises(pk.DeviceError, match=r"libgone\.so does not load"):
        backend_of(cl).count()


def test_missing_pyopencl_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    with pytest.raises(pk.DeviceError, match=re.escape("pip install 'polykern[opencl]'")):
        OpenclBackend().count()


def test_a_library_too_new_to_adapt_says_what_to_preload(monkeypatch, tmp_path):
    for name in "libneedy.so", "libstdc++.so.6":
        (tmp_path / name).write_bytes(b"")
    error = OSError(
        f"/lib/libstdc++.so.6: version `GLIBCXX_9' not found (required by {tmp_path}/libneedy.so)"
    )
    monkeypatch.setattr("ctypes.CDLL", raising(error))
    with pytest.raises(OSError, match=re.escape(f"LD_PRELOAD set to {tmp_path}/libstdc++.so.6")):
        installed.load_library("libdriver.so")


@pytest.mark.needs("icpx")
def test_intels_runtime_and_pocl_both_appear_after_numpy():
    if ".toolchains" not in os.environ.get("OCL_ICD_VENDORS", ""):
        pytest.skip("only the project's toolchains are known to have both")
    descriptions = output_of(
        "import numpy\n"
        "from polykern.runtime.devices.opencl.backend import BACKEND\n"
        "print([BACKEND.open(i).properties.description for i in range(BACKEND.count())])"
    )
    assert re.search(r"Intel\(R\) OpenCL.*Portable Computing Language", descriptions)


def test_no_launch_has_more_items_than_a_signed_int(drivers):
    assert {driver.properties.max_items for driver in drivers} == {2**31 - 1}


@pytest.mark.parametrize(
    ("vendor", "group", "most"),
    [
        ("NVIDIA Corporation", (32, 32), 1024),
        ("NVIDIA Corporation", None, 256),
        ("AMD", (512,), 256),
    ],
)
def test_nvidias_limit_of_256_does_not_bind_a_required_group(cl, vendor, group, most):
    kernel = SimpleNamespace(get_work_group_info=lambda *_: 256)
    gpu = SimpleNamespace(platform=SimpleNamespace(vendor=vendor), max_work_group_size=1024)
    plan = dataclasses.replace(ADD.plan, group_size=group)
    assert OpenclProgram(cl, kernel, gpu, plan).max_group_size == most
