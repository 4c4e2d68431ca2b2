"""What an OpenCL device has of the parts that OpenCL leaves optional."""

from __future__ import annotations

from typing import Any

from polykern.runtime.devices.opencl.binding import version
from polykern.targets.emitted import USUAL_WIDTH, Features
from polykern.transpiler.ir.types import Scalar

LANGUAGE = (1, 2)  # the version of OpenCL C that serves all but subgroups and fences
INTEL_WIDTH = 16  # every Intel device offers it

_SUBGROUPS = {
    "cl_khr_subgroup_shuffle",
    "cl_khr_subgroup_ballot",
    "cl_khr_subgroup_extended_types",
    "cl_intel_required_subgroup_size",
}
_FENCES = {"__opencl_c_atomic_order_seq_cst", "__opencl_c_atomic_scope_device"}
_WIDE_ATOMICS = {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"}


def newest_language(device: Any) -> tuple[int, int]:
    """A 3.0 device takes OpenCL C 3.0, though it may report 1.2 for lack of all that 2.0 has."""
    return (3, 0) if version(device.version) >= (3, 0) else version(device.opencl_c_version)


def features(device: Any) -> Features:
    """Subgroups are the device's own only where a kernel can fix their width. Other compilers
    choose one for each kernel, which may be a whole group."""
    extensions = set(device.extensions.split())
    subgroups = extensions >= _SUBGROUPS and "Intel" in device.platform.vendor
    width = INTEL_WIDTH if subgroups else USUAL_WIDTH
    if "cl_amd_device_attribute_query" in extensions:
        width = int(device.wavefront_width_amd) or width  # its CPU device says 0
    return Features(
        subgroups=subgroups and newest_language(device) >= (2, 0),
        subgroup_size=width,
        half_arithmetic="cl_khr_fp16" in extensions,
        wide_atomics=extensions >= _WIDE_ATOMICS,
        fences=_has_fences(device),
    )


def _has_fences(device: Any) -> bool:
    """Whether the text's `device_fence` compiles, given the newest language."""
    if "cl_nv_compiler_options" in device.extensions.split():
        return True
    if (language := newest_language(device)) < (3, 0):
        return language >= (2, 0)
    return {feature.name for feature in device.opencl_c_features} >= _FENCES


def dtypes(device: Any) -> frozenset[str]:
    extensions, lacking = device.extensions.split(), set()
    if "cl_khr_fp64" not in extensions:
        lacking |= {Scalar.FLOAT64, Scalar.COMPLEX128}
    if device.profile == "EMBEDDED_PROFILE" and "cles_khr_int64" not in extensions:
        lacking |= {Scalar.INT64, Scalar.UINT64}
    return frozenset(scalar.value for scalar in Scalar if scalar not in lacking)
