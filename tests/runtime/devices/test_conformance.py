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
from polykern.conformance import _algorithms, _suite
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


SHARES = {"whole": slice(None), "evens": slice(0, None, 2), "odds": slice(1, None, 2)}


class Device(NamedTuple):
    """With the share of each part that needs no `--slow`. Two of one target take half each."""

    target: str
    toolchains: tuple[str, ...]
    cover: str | None = "whole"
    rest: str | None = None
    library: str | None = "whole"
    driver: str | None = "whole"


DEVICES = {
    "sycl": Device("sycl", ("icpx",)),
    "opencl-intel": Device("opencl", ("opencl",), library="evens"),
    "opencl-pocl": Device("opencl", ("opencl",), library="odds"),
    "hip-emu": Device("hip", ("clang",)),
    "metal-emu": Device("metal", ("clang",)),
    "cuda-ptx:0": Device("cuda", ("clang", "nvrtc"), rest="evens", library="evens"),
    # These have the same driver and texts as that, and another compiler.
    "cuda-ptx:1": Device("cuda", ("clang", "nvrtc"), rest="odds", library="odds", driver=None),
    "cuda-emu": Device("cuda", ("clang",), cover=None, library=None, driver=None),
}


def opencl_device(platform: str) -> str:
    from polykern.runtime.devices.opencl.backend import BACKEND

    names = (f"opencl:{index}" for index in range(BACKEND.count()))
    found = [n for n in names if platform in pk.device(n)._context.properties.description]
    assert found, f"no OpenCL device of {platform}"
    return found[0]


def passing_report(
    device: str, topics: list[str], cases: list[str], library=SHARES["whole"]
) -> str:
    """From a process of its own, since a wrong kernel can corrupt memory."""
    name = opencl_device(OPENCL_PLATFORMS[device]) if device in OPENCL_PLATFORMS else device
    script = f"import tests.emulators\n{covering.conformance_script(cases, library)}"
    command = [sys.executable, "-W", "error:NVRTC warns", "-c", script, name]
    command += [f"--only={topic}" for topic in topics]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = " ".join(done.stdout.split())
    assert all(re.search(rf"\b{topic} \d+ passed", report) for topic in topics)
    return report


def devices_for(part: str):
    def runs():
        for name, device in DEVICES.items():
            marks, quick = [needs(*device.toolchains)], getattr(device, part)
            for share in ["evens", "odds"] if quick in ("evens", "odds") else ["whole"]:
                slow = [pytest.mark.slow] * (share != quick)
                yield pytest.param(name, SHARES[share], id=f"{name}-{share}", marks=marks + slow)

    return pytest.mark.parametrize(("device", "share"), list(runs()))


def assert_passes_the_corpus(device: str, cases: list[str]) -> None:
    report = passing_report(device, ["corpus"], cases)
    assert f"corpus {len(cases)} passed" in report and "skipped" not in report


@devices_for("cover")
def test_the_cover_of_the_corpus(device, share):
    assert_passes_the_corpus(device, covering.cover(DEVICES[device].target)[share])


@devices_for("rest")
def test_the_rest_of_the_corpus(device, share):
    assert_passes_the_corpus(device, covering.rest(DEVICES[device].target)[share])


@needs("clang")
def test_metal_skips_only_what_has_64_bits():
    refused = [name for name, case in CASES.items() if "metal" in case.refused_by]
    report = passing_report("metal-emu", ["corpus"], ["saxpy", *refused])
    assert f"corpus 1 passed, {len(refused)} skipped" in report
    reasons = ("metal-emu:0 has no float64", "metal-emu:0 has no complex128", "Metal has no 64-bit")
    counts = [int(re.search(rf"(\d+) skipped on metal-emu:0: {why}", report)[1]) for why in reasons]
    assert sum(counts) == len(refused)


@devices_for("library")
def test_the_array_library(device, share):
    report = passing_report(device, ["algorithms"], [], share)
    assert f"algorithms {len(_algorithms.checks()[share])} passed" in report
    assert "skipped" not in report


@devices_for("driver")
def test_the_driver(device, share):
    topics = [topic for topic in _suite.TOPICS if topic not in ("corpus", "algorithms")][share]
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
