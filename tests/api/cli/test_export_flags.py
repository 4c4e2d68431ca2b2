"""An exported kernel is built with the flags that a launch gives it."""

import re
import runpy
from pathlib import Path

import pytest

from polykern import targets
from polykern.runtime.devices.opencl import backend as opencl
from polykern.runtime.devices.sycl import compiler as sycl
from polykern.runtime.tools import inspection
from polykern.targets.cpu import flags as cpu_flags
from polykern.targets.cuda.flags import cuda_flags
from polykern.targets.hip.flags import hip_flags

KERNEL = """
import polykern as pk

@pk.kernel({})
def step(x: pk.Array1D[pk.float32]):
    x[0] = x[0] * x[1] + x[2]
"""
ARITHMETIC = re.compile(r"(?<![\w-])(?:-[fm]|--|-cl-)[\w=-]+")
PLUMBING = {"-march=native", "-mcpu=native", "-fsycl-device-code-split=per_kernel", "-cl-std=CL1"}


def flags_in(text):
    return set(ARITHMETIC.findall(re.sub("(?m)^#.*", "", text))) - PLUMBING


@pytest.fixture(params=["", "fast_math=True", "fma=False"])
def exported(request, polykern):
    """Gives the plan of a target's text, which must be the exported one."""
    Path("kernels.py").write_text(KERNEL.format(request.param))
    kernel = runpy.run_path("kernels.py")["step"]

    def export(target):
        source = polykern(f"export kernels.py -t {target} -o .").stdout.split()[0]
        emitted = inspection.emit(kernel._translate(targets.profile(target), (), {}), target)
        assert Path(source).read_text() == emitted.text  # and so are its pragmas
        return emitted.plan

    return export


@pytest.mark.parametrize(
    ("target", "of_launch"),
    [
        ("cuda", cuda_flags),
        ("hip", hip_flags),
        ("sycl", lambda plan: [f for cpu in (0, 1) for f in sycl.options(plan.fast_math, cpu)]),
    ],
)
def test_cmake_has_them(exported, target, of_launch):
    launched = " ".join(of_launch(exported(target)))
    assert flags_in(Path("CMakeLists.txt").read_text()) == flags_in(launched)


@pytest.mark.parametrize("exporter", ["x86_64", "arm64"])
def test_the_cpus_depend_on_the_machine_that_builds(exported, exporter, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: exporter)
    plan = exported("cpu")
    on_x86 = Path("CMakeLists.txt").read_text()
    elsewhere = re.sub(r"(?s)if\(CMAKE_SYSTEM_PROCESSOR MATCHES \S*x86_64.*?endif", "", on_x86)
    for builder, text in (("x86_64", on_x86), ("arm64", elsewhere)):
        monkeypatch.setattr("platform.machine", builder.__str__)
        assert flags_in(text) == flags_in(" ".join(cpu_flags.flags(plan.fast_math)))


@pytest.mark.needs("opencl")
def test_opencls_launcher_has_them(exported):
    plan = exported("opencl")
    launched = opencl.BACKEND.open(0).compiler.options(plan.fast_math)
    written = flags_in(Path("step_launch.c").read_text())
    assert flags_in(launched) <= written and "-cl-finite-math-only" not in written
    assert "-cl-unsafe-math-optimizations" not in written
    assert ("-cl-mad-enable" in written) == plan.fast_math


def test_metals_header_names_the_mode(exported):
    mode = "-fmetal-math-mode=relaxed" if exported("metal").fast_math else "-fno-fast-math"
    assert f"Compile with {mode}" in Path("step.h").read_text()
