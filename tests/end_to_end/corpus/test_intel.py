"""Intel's compiler makes machine code of the corpus: for Arc A, or with doubles for `pvc`."""

import dataclasses
import re

import pytest

import polykern as pk
from polykern import targets
from polykern.conformance._kernels import CASES
from polykern.runtime.devices.intel import report as intel_report
from polykern.runtime.devices.intel.ocloc import Ocloc
from polykern.runtime.tools import inspection
from tests.end_to_end.corpus.sources import source
from tests.support import covering

pytestmark = pytest.mark.needs("ocloc")


def architecture(name):
    return "pvc" if "cl_khr_fp64" in source(name, "opencl") else "dg2"


def compiled(name, target, arch):
    launch = CASES[name].launch()
    return CASES[name].kernel.compile(target, *launch.arguments, arch=arch, **launch.keywords)


@pytest.mark.parametrize(
    "target", ["opencl", pytest.param("sycl", marks=[pytest.mark.slow, pytest.mark.needs("icpx")])]
)
@pytest.mark.parametrize("name", covering.cases("opencl"))
def test_each_compiles_with_no_spill(name, target):
    arch = architecture(name)
    made = compiled(name, target, arch)
    assert made.simd_width in (8, 16, 32) and made.spill_bytes == 0
    if arch != "dg2":
        with pytest.raises(pk.UnsupportedError, match="dg2 has no float64"):
            compiled(name, target, "dg2")


def for_sycl(name, arch):
    launch = CASES[name].launch()
    kernel = CASES[name].kernel._translate(
        targets.profile("sycl"), launch.arguments, launch.keywords
    )
    return inspection.emit(kernel, "sycl", intel_report.adaptations(kernel, arch))


@pytest.mark.needs("icpx")
@pytest.mark.parametrize("arch", ["dg2", "pvc"])
def test_sycl_compiles_in_one_file(arch):
    """Since its header takes most of the time. All get the flags of exact arithmetic."""
    batch = [for_sycl(name, arch) for name in CASES if architecture(name) == arch]
    includes = {line for each in batch for line in re.findall("(?m)^#include .*\n", each.text)}
    scopes = [f"namespace text{n} {{\n{each.text}}}\n" for n, each in enumerate(batch)]
    exact = next(each for each in batch if not each.plan.fast_math)
    whole = dataclasses.replace(exact, text="".join([*sorted(includes), *scopes]))
    _, usages = intel_report.build(Ocloc(arch), whole, "sycl")
    assert len(usages) == len(batch) and not any(usage.spill_bytes for usage in usages)
