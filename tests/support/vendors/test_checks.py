"""Each check passes a sound kernel, and objects to that kernel with a fault planted in it."""

import pytest

from tests.support.vendors import CHECKS, EVERY_CHECK, complaints

CUDA = 'extern "C" __global__ void scale(float* x) { x[threadIdx.x] *= 2.0f; FAULT }'
SOUND = {
    "cuda": CUDA,
    "hip": CUDA,
    "sycl": """#include <sycl/sycl.hpp>
        void scale(sycl::queue& queue, float* x) {
            queue.parallel_for(sycl::range<1>(8), [=](sycl::id<1> i) { x[i] *= 2.0f; FAULT });
        }""",
    "metal": """#include <metal_stdlib>
        using namespace metal;
        constant int bias = 1, levels = 2;
        kernel void scale(device float* x [[buffer(0)]],
                          coherent(device) device bfloat* y [[buffer(1)]],
                          uint i [[thread_position_in_grid]]) {
            y[i] = (bfloat)(x[i] + y[0]);
            threadgroup float tile[8];
            tile[i] = precise::sqrt(x[i]) + ::bias + levels;
            threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
            atomic_fetch_add_explicit((device atomic_float*)x, tile[0], memory_order_relaxed);
            FAULT
        }""",
    "opencl": "kernel void scale(global float* x) { x[get_global_id(0)] *= 2.0f; FAULT }",
    "cpu": "void scale(float* x) { x[0] *= 2.0f; FAULT }",
}

# Each fault, and a part of what the compiler says. A result that goes unused is only a warning.
COMMON_FAULTS = {"x[0] = undeclared;": "undeclared", "x[0] == 1.0f;": ""}
FAULTS = {
    "cuda": {"__shared__ float big[20000]; big[(int)x[0]] = 1; x[0] = big[(int)x[1]];": "shared"},
    "hip": {"__shared__ float big[20000]; big[(int)x[0]] = 1; x[0] = big[(int)x[1]];": "local"},
    "sycl": {"static int count; x[0] = ++count;": "static"},
    "metal": {
        "double wide = x[0]; x[1] = wide;": "double",
        "x[0] *= 0.1;": "double",
        "x[0] = (long long)i;": "long long",
        "float* row = x + 1; row[0] = 0;": "no address space",
        "x[0] = *(int*)tile;": "no address space",
        "device float* row = tile; row[0] = 0;": "cannot initialize",
        "x[0] = erf(x[1]);": "erf",
        "x[0] = sqrt(i);": "ambiguous",
        "x[0] = as_type<float>(1L);": "one size",
        "x[0] = bias;": "ambiguous",
        "y[0] = x[0];": "conversion to bfloat",
        "y[0] = i;": "conversion to bfloat",
        "y[0] += x[0];": "conversion to bfloat",
        "const bfloat one = 1.0f; y[0] = one;": "conversion to bfloat",
        "device bfloat* row = y; row[0] = row[1];": "cannot initialize",
        "x[0] = *(device float*)y;": "address space",
        "int half = 1; x[0] = half;": "half",
        "[[thread_position]] int j = 0; x[j] = 0;": "unknown attribute",
        "atomic_fetch_max_explicit((device atomic_float*)x, 1, memory_order_relaxed);": "matching",
    },
    "opencl": {"local float* row = x; row[0] = 0;": "address space"},
    "cpu": {"int unused;": "unused"},
}


@pytest.mark.parametrize("check", EVERY_CHECK)
def test_objects_to_planted_faults_alone(check):
    target = CHECKS[check].target
    faults = COMMON_FAULTS | FAULTS[target]
    texts = {fault: SOUND[target].replace("FAULT", fault) for fault in ["", *faults]}
    logs = complaints(check, texts)
    assert logs.keys() == faults.keys(), logs
    for fault, words in faults.items():
        assert words in logs[fault]
