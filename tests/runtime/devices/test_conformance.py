"""Every device passes the shipped suite, and a faulty driver does not."""

import functools
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

import polykern as pk
from polykern._cli import main
from polykern.backend import Address
from polykern.conformance import _suite
from polykern.conformance._kernels import CASES
from polykern.runtime.devices import backends
from polykern.runtime.devices.cuda.backend import CudaDriver
from tests.emulators.backends import CudaEmulator
from tests.emulators.building import HostCompiler
from tests.runtime.devices.variants import forget_afterwards
from tests.support.helpers import ROOT, on_one_thread

needs = pytest.mark.needs
COMMAND = "import runpy, tests.emulators; runpy.run_module('polykern.conformance')"


def opencl_device(platform: str) -> str:
    from polykern.runtime.devices.opencl.backend import BACKEND

    names = (f"opencl:{index}" for index in range(BACKEND.count()))
    found = [n for n in names if platform in pk.device(n)._context.properties.description]
    assert found, f"no OpenCL device of {platform}"
    return found[0]


def passing_report(device: str) -> str:
    """From a process of its own, since a wrong kernel can corrupt memory."""
    command = [sys.executable, "-W", "error:NVRTC warns", "-c", COMMAND, device]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return " ".join(done.stdout.split())


@pytest.mark.parametrize(
    "device",
    [
        pytest.param("sycl", marks=needs("icpx")),
        pytest.param("cuda-ptx:0", marks=needs("clang", "nvrtc")),
        pytest.param("cuda-ptx:1", marks=needs("clang", "nvrtc")),
        pytest.param("cuda-emu", marks=[needs("clang"), pytest.mark.slow]),
        pytest.param("hip-emu", marks=needs("clang")),
    ],
)
def test_passes_with_no_skip(device):
    report = passing_report(device)
    assert f"corpus {len(CASES)} passed" in report
    assert "skipped" not in report


@needs("opencl")
@pytest.mark.parametrize("platform", ["Intel", "Portable Computing Language"])
def test_opencl_passes_with_no_skip(platform):
    report = passing_report(opencl_device(platform))
    assert f"corpus {len(CASES)} passed" in report
    assert "skipped" not in report


@needs("clang")
def test_metal_skips_only_64_bits_and_subnormals():
    refused = sum("metal" in case.refused_by for case in CASES.values())
    report = passing_report("metal-emu")
    assert f"corpus {len(CASES) - refused} passed, {refused} skipped" in report
    reasons = ("metal-emu:0 has no float64", "metal-emu:0 has no complex128", "Metal has no 64-bit")
    counts = [int(re.search(rf"(\d+) skipped on metal-emu:0: {why}", report)[1]) for why in reasons]
    assert sum(counts) == refused and report.count("skipped on") == 4
    assert "1 skipped on metal-emu:0: metal-emu:0 may flush float32 subnormals" in report


@pytest.mark.parametrize("topic", [topic for topic in _suite.TOPICS if topic != "corpus"])
def test_cpu_passes(topic):
    """Its corpus is in tests/end_to_end/corpus."""
    results = list(_suite.run(pk.device("cpu"), [topic]))
    with on_one_thread():
        results += _suite.run(pk.device("cpu"), [topic])
    assert results
    assert [result for result in results if result.status != "passed"] == []


class NeverWaits(CudaDriver):
    def wait(self, stream, event):
        pass


class IgnoresOffsets(CudaDriver):
    def copy(self, target, source, size, stream):
        super().copy(Address(target.buffer), source, size, stream)


class SwapsAxes(CudaDriver):
    def load(self, binary, plan):
        program = super().load(binary, plan)
        launch = functools.partial(self._launch, program)
        return type("Swapped", (), {"max_group_size": 1024, "launch": staticmethod(launch)})()

    def _launch(self, program, arguments, groups, group_size, stream):
        program.launch(arguments, groups, group_size[::-1], stream)


class MisreportsExhaustion(CudaDriver):
    def allocate(self, size):
        if size > 1 << 40:
            raise KeyError(size)
        return super().allocate(size)


@needs("clang")
@pytest.mark.parametrize(
    ("driver", "topic", "check"),
    [
        (NeverWaits, "order", "events_between_streams"),
        (IgnoresOffsets, "views", "overlapping_copy"),
        (SwapsAxes, "views", "number-transposed window"),
        (MisreportsExhaustion, "memory", "out_of_memory"),
    ],
)
def test_a_planted_fault_fails(driver, topic, check, monkeypatch):
    class Faulty(CudaEmulator):
        def open(self, index):
            return driver(HostCompiler("cuda"), self.binding(), index)

    kind = driver.__name__.lower()
    monkeypatch.setitem(backends._registered, kind, Faulty())
    forget_afterwards(monkeypatch)
    done = CliRunner().invoke(main, ["conformance", kind, "cpu", "--only", topic])
    assert done.exit_code == 1
    assert f"FAILED on {kind}:0: {topic}: {check}\n" in done.stdout
    assert "FAILED on cpu" not in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Missing argument 'DEVICE...'"),
        (["abacus"], "unknown device 'abacus'"),
        (["cpu", "--only", "speed"], "no topic 'speed': choose from corpus, dtypes"),
    ],
)
def test_bad_arguments(arguments, message):
    done = CliRunner().invoke(main, ["conformance", *arguments])
    assert done.exit_code != 0
    assert message in done.stderr
