from dataclasses import replace

import numpy as np
import pytest

import polykern as pk
from polykern.targets.emulated_subgroups import emulate, needs_masks
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.verify import verify
from polykern.transpiler.passes.barriers import check_barriers
from tests.support.random_kernels.reference import assert_leaves
from tests.support.random_kernels.styles import SUBGROUPS, cooperative
from tests.support.random_kernels.writer import numbered
from tests.targets.cpu.harness import run_program


def statements(kernel):
    return [s for f in traversal.functions(kernel.function) for s in traversal.statements(f.body)]


def emulated(kernel, width=32):
    result = emulate(kernel, width)
    verify(check_barriers(result), normalised=True)
    for statement in statements(result):
        assert not isinstance(statement, ir.Exchange)
        assert getattr(statement, "scope", "group") == "group"
        kinds = {e.kind for e in traversal.expressions(statement) if isinstance(e, ir.Id)}
        assert kinds <= {"global_id", "local_id", "group_id"}
    return result


@pytest.mark.parametrize("number", range(8))
def test_random_control_flow_matches_the_reference(number):
    program, width = numbered(SUBGROUPS, number), (8, 32, 16, 64)[number % 4]
    memory, _ = run_program(program, emulated(program.translated(), width))
    assert_leaves(program, memory, width)


def test_most_random_control_flow_needs_masks():
    assert sum(needs_masks(numbered(SUBGROUPS, n).translated(), 8) for n in range(8)) > 4


@pytest.mark.needs("opencl")
@pytest.mark.parametrize("number", [11, 18])
def test_random_control_flow_runs_on_opencl(number):
    program = numbered(replace(SUBGROUPS, launches=cooperative((80,)), statements=(12,)), number)
    assert needs_masks(program.translated())
    devices = [device for device in pk.devices() if device.name.startswith("opencl")]
    assert devices
    for device in devices:
        arguments, memory = program.data()
        program.kernel()(*arguments, **program.keywords(), device=device)
        assert_leaves(program, memory, device.subgroup_size)


def test_a_kernel_without_subgroups_is_untouched(normalised):
    kernel = normalised("def kernel(out):\n out[pk.local_id()] = 1\n pk.barrier()")
    assert emulate(kernel) is kernel


def test_ids_alone_need_no_memory_and_no_barrier(normalised):
    text = "def kernel(out):\n out[pk.lane_id()] = pk.subgroup_id() + pk.subgroup_size()"
    assert [type(each) for each in statements(emulated(normalised(text)))] == [ir.Store]


def test_control_that_the_group_shares_is_not_predicated(normalised):
    text = """
        def kernel(x, out, n):
            v = x[pk.global_id()]
            while n > pk.group_id():
                if n % 2:
                    v += pk.shuffle_down(v, n)
                n -= 1
                if v < 0:
                    continue
                out[v] = n
            if v > 0:
                return
            out[0] = v
        """
    kernel = normalised(text)
    before, after = (
        [type(s) for s in traversal.statements(each.function.body) if traversal.blocks(s)]
        for each in (kernel, emulated(kernel))
    )
    assert before == after
    assert not needs_masks(kernel)


def test_a_counted_loop_under_a_mask_needs_no_vote(normalised):
    text = """
        def kernel(out, n):
            if pk.subgroup_id() == 1:
                for k in range(n):
                    out[pk.lane_id()] += pk.shuffle_xor(out[pk.lane_id()], k)
        """
    assert needs_masks(normalised(text))
    loops = [s for s in statements(emulated(normalised(text))) if isinstance(s, ir.For | ir.While)]
    assert [type(loop) for loop in loops] == [ir.For]


def test_a_promise_may_be_only_for_a_subgroup():
    @pk.kernel(group_size=(4, 20))
    def kernel(out):
        i = pk.local_linear_id()
        v = i
        for _ in range(pk.uniform(i // 32)):
            v = pk.shuffle_xor(v, pk.uniform(i // 32)) + 1
        out[i] = v

    out, i = np.zeros(80, np.int32), np.arange(80)
    kernel(out, groups=(1, 1), device="cpu")
    np.testing.assert_array_equal(out, np.where(i // 32 == 1, i ^ 1, i) + i // 32)


def test_those_who_are_not_there_read_nothing():
    @pk.kernel(group_size=64)
    def kernel(x, out, far):
        i = pk.local_id()
        at = i + pk.subgroup_id() * far
        if pk.subgroup_id() == 0:
            out[i] = pk.shuffle_xor(x[at], 1)

    x, out = np.arange(32, dtype=np.int32), np.zeros(32, np.int32)
    kernel(x, out, 1 << 30, groups=1, device="cpu")
    np.testing.assert_array_equal(out, x ^ 1)
