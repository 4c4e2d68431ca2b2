"""Every device passes the shipped suite, and a faulty driver does not."""

import functools
import re
import subprocess
import sys
from typing import NamedTuple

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
from tests.emulators.compiling import HostCompiler
from tests.runtime.devices.variants import forget_afterwards
from tests.support import covering
from tests.support.helpers import ROOT, on_one_thread

needs = pytest.mark.needs
OPENCL_PLATFORMS = {"opencl-intel": "Intel", "opencl-pocl": "Portable Computing Language"}


class Device(NamedTuple):
    target: str
    toolchains: tuple[str, ...]
    quick: tuple[str, ...] = ("cover", "library", "driver")  # the parts that need no `--slow`


DEVICES = {
    "sycl": Device("sycl", ("icpx",)),
    "opencl-intel": Device("opencl", ("opencl",)),
    "opencl-pocl": Device("opencl", ("opencl",)),
    "hip-emu": Device("hip", ("clang",)),
    "metal-emu": Device("metal", ("clang",)),
    "cuda-ptx:0": Device("cuda", ("clang", "nvrtc"), ("cover", "rest", "library", "driver")),
    # These have the same driver and texts as that, and another compiler.
    "cuda-ptx:1": Device("cuda", ("clang", "nvrtc"), ("cover", "rest", "library")),
    "cuda-emu": Device("cuda", ("clang",), ()),
}


def opencl_device(platform: str) -> str:
    from polykern.runtime.devices.opencl.backend import BACKEND

    names = (f"opencl:{index}" for index in range(BACKEND.count()))
    found = [n for n in names if platform in pk.device(n)._context.properties.description]
    assert found, f"no OpenCL device of {platform}"
    return found[0]


def passing_report(device: str, topics: list[str], cases: list[str]) -> str:
    """From a process of its own, since a wrong kernel can corrupt memory."""
    name = opencl_device(OPENCL_PLATFORMS[device]) if device in OPENCL_PLATFORMS else device
    script = f"import tests.emulators\n{covering.conformance_script(cases)}"
    command = [sys.executable, "-W", "error:NVRTC warns", "-c", script, name]
    command += [f"--only={topic}" for topic in topics]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = " ".join(done.stdout.split())
    assert all(re.search(rf"\b{topic} \d+ passed", report) for topic in topics)
    return report


def devices_for(part: str) -> list:
    return [
        pytest.param(name, marks=[needs(*toolchains), *[pytest.mark.slow] * (part not in quick)])
        for name, (_, toolchains, quick) in DEVICES.items()
    ]


def assert_passes_the_corpus(device: str, choose) -> None:
    cases = choose(DEVICES[device].target)
    report = passing_report(device, ["corpus"], cases)
    assert f"corpus {len(cases)} passed" in report and "skipped" not in report


@pytest.mark.parametrize("device", devices_for("cover"))
def test_the_cover_of_the_corpus(device):
    assert_passes_the_corpus(device, covering.cover)


@pytest.mark.parametrize("device", devices_for("rest"))
def test_the_rest_of_the_corpus(device):
    assert_passes_the_corpus(device, covering.rest)


@needs("clang")
def test_metal_skips_only_what_has_64_bits():
    refused = [name for name, case in CASES.items() if "metal" in case.refused_by]
    report = passing_report("metal-emu", ["corpus"], ["saxpy", *refused])
    assert f"corpus 1 passed, {len(refused)} skipped" in report
    reasons = ("metal-emu:0 has no float64", "metal-emu:0 has no complex128", "Metal has no 64-bit")
    counts = [int(re.search(rf"(\d+) skipped on metal-emu:0: {why}", report)[1]) for why in reasons]
    assert sum(counts) == len(refused)


@pytest.mark.parametrize("device", devices_for("library"))
def test_the_array_library(device):
    assert "skipped" not in passing_report(device, ["algorithms"], [])


@pytest.mark.parametrize("device", devices_for("driver"))
def test_the_driver(device):
    topics = [topic for topic in _suite.TOPICS if topic not in ("corpus", "algorithms")]
    skips = re.findall(r"\d+ skipped on .*", passing_report(device, topics, []))
    flushes = "1 skipped on metal-emu:0: metal-emu:0 may flush float32 subnormals"
    assert skips == [flushes] * (device == "metal-emu")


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
