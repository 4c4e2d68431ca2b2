"""Offsets, split launches and dynamic shared memory, as text."""

import numpy as np
import pytest

import polykern as pk
from polykern import targets
from polykern.targets.emitted import Adaptations
from tests.support.vendors import CHECKS
from tests.targets.support import GPU_CHECKS, assert_compiles

VECTOR, MATRIX = pk.Array1D[pk.float32], pk.Array2D[pk.float32]
BOTH = Adaptations(offsets=True, split=True)


@pytest.fixture
def emitted(monkeypatch):
    """Emits what a `source` call describes, with adaptations."""
    emit = targets.emit

    def run(source, target, adaptations=BOTH):
        results = []

        def adapted(kernel, target, usual=None):
            results.append(emit(kernel, target, adaptations))
            return results[0]

        monkeypatch.setattr(targets, "emit", adapted)
        source(target)
        return results[0]

    return run


def source_of(function, *arguments, index_type=None, **launch):
    kernel = pk.kernel(function, index_type=index_type)
    return lambda target: kernel.source(target, *arguments, **launch)


def gather(x, out):
    i, j, k, m = pk.global_id()
    out[i, j] = x[k * pk.global_size(0) + m]


def locate(out):
    i, j = pk.global_id()
    out[i, j] = pk.group_id(0) * pk.num_groups(1) + pk.global_size(0) + pk.local_id(1)


def hoard(x, N: pk.constexpr):
    flags = pk.shared(3, np.bool_)
    tile = pk.shared((N, 4), x.dtype)  # rows of four
    sums = pk.shared(2, np.int64)
    t = pk.local_id()
    flags[t] = tile[t, 0] = sums[t] = 1
    pk.barrier()
    pk.atomic_add(tile, (0, 1), x[t])
    x[t] = tile[N - 1][t] + flags[0] + sums[1]


def parts(plan):
    return [(p.name, p.part, str(p.type)) for p in plan.parameters]


def test_an_offset_follows_each_array(emitted):
    result = emitted(source_of(gather, VECTOR, MATRIX), "opencl", Adaptations(offsets=True))
    x, offset = result.plan.parameters[:2]
    assert (offset.part, offset.reference, str(offset.type)) == ("offset", x.reference, "int64")
    assert "__global const float* restrict x, long x_offset,\n" in result.text
    assert "{\n    x += x_offset;\n    out += out_offset;\n" in result.text
    assert not result.plan.split


def test_a_plain_piece_knows_its_first_work_item_on_each_dimension(emitted):
    result = emitted(source_of(gather, VECTOR, MATRIX), "cuda", Adaptations(split=True))
    assert parts(result.plan)[-3:] == [(f"first_item{k}", "first_item", "int32") for k in (0, 2, 3)]
    assert "outer = first_item0 + (int)(blockIdx.z * blockDim.z + threadIdx.z);" in result.text
    assert result.plan.split


def test_a_cooperative_piece_never_asks_the_vendor_for_a_size(emitted):
    source = source_of(locate, MATRIX, group_size=(4, 8), index_type=pk.int64)
    result = emitted(source, "cuda", Adaptations(split=True))
    assert parts(result.plan)[-4:] == [
        (f"{part}{k}", part, "int64") for part in ("first_group", "num_groups") for k in (0, 1)
    ]
    assert "gridDim" not in result.text
    assert "first_group1 * 8 + (long long)((long long)blockIdx.x * 8" in result.text


def test_added_parameters_give_way_to_the_users(emitted):
    def shift(x, x_offset, first_item):
        x[pk.global_id()] = x_offset + first_item

    plan = emitted(source_of(shift, VECTOR, int, int), "opencl").plan
    assert [name for name, part, _ in parts(plan) if part == "value"] == ["x_offset", "first_item"]
    assert len({p.name for p in plan.parameters}) == len(plan.parameters)


@pytest.mark.parametrize(("rows", "dynamic"), [(3070, 0), (3071, 49_155), (14_000, 224_019)])
def test_cuda_shared_memory_is_dynamic_past_48_kilobytes(emitted, rows, dynamic):
    result = emitted(source_of(hoard, VECTOR, rows, group_size=2), "cuda", Adaptations())
    assert (result.plan.shared_bytes, result.plan.dynamic_shared_bytes) == (16 * rows + 19, dynamic)
    assert ("extern __shared__" in result.text) == bool(dynamic)
    assert (f"Give each {dynamic} bytes of dynamic shared memory" in result.text) == bool(dynamic)


def test_dynamic_shared_arrays_are_aligned_and_keep_their_shapes():
    text = source_of(hoard, VECTOR, 4000, group_size=2)("cuda")
    assert (
        "    extern __shared__ __align__(16) unsigned char shared_memory[];\n"
        "    auto& flags = reinterpret_cast<unsigned char (&)[3]>(shared_memory[64016]);\n"
        "    auto& tile = reinterpret_cast<float (&)[N][4]>(shared_memory[16]);  // rows of four\n"
        "    auto& sums = reinterpret_cast<long long (&)[2]>(shared_memory[0]);\n"
    ) in text


def test_hip_keeps_its_64_kilobytes_static():
    assert "__shared__ float tile[N][4];" in source_of(hoard, VECTOR, 4000, group_size=2)("hip")


@pytest.mark.needs("nvrtc")
def test_shared_memory_compiles_on_both_sides_of_the_static_limit():
    sources = {str(n): source_of(hoard, VECTOR, n, group_size=2) for n in (3070, 3071, 14_000)}
    assert_compiles("nvrtc", {name: source("cuda") for name, source in sources.items()})


@pytest.mark.parametrize("check", GPU_CHECKS)
def test_adapted_text_compiles(emitted, check):
    sources = {
        "plain": source_of(gather, VECTOR, MATRIX),
        "plain-wide": source_of(gather, VECTOR, MATRIX, index_type=pk.int64),
        "cooperative": source_of(locate, MATRIX, group_size=(4, 8)),
        "cooperative-wide": source_of(locate, MATRIX, group_size=(4, 8), index_type=pk.int64),
        "shared": source_of(hoard, VECTOR, 100, group_size=2),
    }
    target = CHECKS[check].target
    assert_compiles(check, {name: emitted(s, target).text for name, s in sources.items()})
