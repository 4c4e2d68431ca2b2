"""Kernels written in the vendors' own languages, and a driver to run them on."""

import numpy as np

from polykern.runtime.devices.contract import Address
from polykern.targets.emitted import Emitted, LaunchPlan, PlannedParameter
from polykern.transpiler.ir.types import Scalar

CUDA = """extern "C" __global__ void {bound}entry(int* a, int n)
{{
    const int i = threadIdx.x, group = blockIdx.x;
    {body}
}}"""
METAL = """{bound}kernel void entry(
    device int* a [[buffer(0)]],
    constant int& n [[buffer(1)]],
    uint i [[thread_position_in_threadgroup]],
    uint group [[threadgroup_position_in_grid]])
{{
    {body}
}}"""


def emitted(text: str, parts=(("pointer", "int32"), ("value", "int32")), **plan) -> Emitted:
    parameters = tuple(PlannedParameter("", part, Scalar(type), None) for part, type in parts)
    plan = {"group_size": None, "shared_bytes": 0, "fits": (), "fast_math": False} | plan
    return Emitted(text, (), LaunchPlan("entry", parameters, 1, index_type=Scalar.INT32, **plan))


def source(target: str, body: str, bound: int | None = None, **plan) -> Emitted:
    """A kernel of `a` and `n` whose body may say SHARED and BARRIER."""
    if target == "metal":
        shape, attribute = METAL, f"[[max_total_threads_per_threadgroup({bound})]]\n"
        shared, barrier = "threadgroup", "threadgroup_barrier(mem_flags::mem_threadgroup)"
    else:
        shape, attribute = CUDA, f"__launch_bounds__({bound}) "
        shared, barrier = "__shared__", "__syncthreads()"
    body = body.replace("SHARED", shared).replace("BARRIER", barrier)
    text = shape.format(bound=attribute if bound else "", body=body)
    if target == "metal":
        text = "#include <metal_stdlib>\nusing namespace metal;\n" + text
    return emitted(text, **plan)


def load(driver, *sources: Emitted) -> list:
    binaries = driver.compiler.compile(sources)
    return [driver.load(b, source.plan) for b, source in zip(binaries, sources, strict=True)]


def put(driver, values, dtype=np.int32) -> Address:
    data = np.array(values, dtype).view(np.uint8)
    address, stream = Address(driver.allocate(data.size)), driver.create_stream(0)
    driver.upload(address, data, stream)
    driver.synchronize(stream)
    return address


def get(driver, address: Address, count: int, stream=None, dtype=np.int32) -> list:
    """With no stream, this reads memory as it now is."""
    values, stream = np.empty(count, dtype), stream or driver.create_stream(0)
    driver.download(values.view(np.uint8), address, stream)
    driver.synchronize(stream)
    return values.tolist()


def run(program, address: Address, stream, n=0, items=1, groups=1) -> None:
    program.launch([address, np.int32(n)], (groups, 1, 1), (items, 1, 1), stream)
