import numpy as np
import pytest

import polykern as pk
from polykern.targets.cpu import writer as cpu
from polykern.targets.emulated_subgroups import emulate, needs_masks
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.verify import verify
from polykern.transpiler.passes.barriers import check_barriers
from tests.support.helpers import load_module
from tests.targets.cpu import harness
from tests.transpiler.passes.subgroup_programs import Program

GROUPS = 3
SHAPES = [(8, 29), (32, 96), (16, 64), (64, 150), (32, 20)]  # widths, and work-items in a group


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


def launches(seed, items):
    for n in range(3):
        x = np.random.default_rng([seed, n]).integers(0, 9, 8, np.int32)
        yield x, np.zeros(GROUPS * items, np.int32), n


@pytest.mark.parametrize("seed", range(6))
def test_random_control_flow_matches_the_reference(seed, normalised):
    program, (width, items) = Program(seed), SHAPES[seed % len(SHAPES)]
    emitted = cpu.emit(emulated(normalised(program.text, group_size=(items,)), width))
    entry = harness.build(emitted)
    for x, out, n in launches(seed, items):
        harness.call(entry, emitted.plan, lambda x, out, n: None, (x, out, n), (GROUPS,))
        np.testing.assert_array_equal(out, program.expected(x, n, GROUPS, items, width))


@pytest.mark.needs("opencl")
@pytest.mark.parametrize("seed", [11, 13])
def test_random_control_flow_runs_on_opencl(seed, tmp_path):
    program = Program(seed)
    module = load_module(tmp_path, f"import polykern as pk\n{program.text}")
    kernel = pk.kernel(module.kernel, group_size=80)
    devices = [device for device in pk.devices() if device.name.startswith("opencl")]
    assert devices
    for device, (x, out, n) in ((d, launch) for d in devices for launch in launches(seed, 80)):
        kernel(x, out, n, groups=GROUPS, device=device)
        np.testing.assert_array_equal(out, program.expected(x, n, GROUPS, 80, device.subgroup_size))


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
