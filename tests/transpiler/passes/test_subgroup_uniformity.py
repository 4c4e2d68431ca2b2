import textwrap

import pytest

from polykern.targets.emulated_subgroups import emulate
from polykern.transpiler.errors import CompileError
from polykern.transpiler.ir.verify import verify
from polykern.transpiler.passes.barriers import check_barriers

PREAMBLE = """
import operator

add = operator.add

def down(v, delta):
    return pk.shuffle_down(v, delta)

def total(v):
    return pk.group_reduce(add, v)

def noisy(a, b):
    return a + pk.shuffle_xor(b, 1)

def kernel(x, out, n):
    lid, lane, sub = pk.local_id(), pk.lane_id(), pk.subgroup_id()
    v = x[lid]
"""


def kernel(body):
    """`;` separates lines."""
    return PREAMBLE + textwrap.indent(body.replace(";", "\n") + "\nout[lid] = v", "    ")


@pytest.mark.parametrize(
    "body",
    [
        "if sub == 0:; v = pk.shuffle_down(v, 1)",
        "if sub > n:; return;pk.subgroup_barrier()",
        "for k in range(x[sub]):; v += down(v, k + sub)",
        "while pk.ballot(v > 0):; v = pk.shuffle(v, lane + 1) - 1",
        "if pk.subgroup_reduce(add, v) > 0:; v = pk.subgroup_scan(add, v)",
        "if pk.shuffle(v, 0) > 0:; v = pk.subgroup_reduce(max, v)",
        "if pk.shuffle_up(n, 1) > 0:; v = total(v)",
        "for k in range(pk.subgroup_size() + pk.num_subgroups()):; pk.barrier()",
        "while total(v) > 0:; v = pk.group_scan(add, v) - n",
        "if pk.group_broadcast(v, total(v) % 4) > 0:; pk.barrier()",
        "a, b = pk.group_reduce(lambda p, q: q, (v, lid));if a > b:; pk.barrier()",
        "if pk.uniform(v) > 0:; v = pk.group_broadcast(down(v, pk.uniform(v)), pk.uniform(v))",
    ],
)
@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_an_operation_that_all_reach_is_accepted_and_emulated(body, target, normalised):
    emulated = emulate(normalised(kernel(body), target=target, group_size=(80,)))
    verify(emulated, normalised=True)
    assert check_barriers(emulated) is emulated


@pytest.mark.parametrize(
    ("body", "scope", "name", "shown"),
    [
        ("if lane < 4:; v = pk.shuffle(v, 0)", "subgroup", "shuffle", ["if lane < 4:"]),
        ("if v > 0:; pk.subgroup_barrier()", "subgroup", "subgroup_barrier", ["if v > 0:"]),
        ("if v:; return;v = pk.popcount(pk.ballot(v))", "subgroup", "ballot", ["return", "if v:"]),
        ("if v:; v = down(v, 1)", "subgroup", "shuffle_down", ["v = down(v, 1)", "if v:"]),
        ("if sub:; if v:;  v = pk.subgroup_scan(add, v)", "subgroup", "subgroup_scan", ["if v:"]),
        (
            "if v:; if sub:;  v = pk.subgroup_reduce(add, v)",
            "subgroup",
            "subgroup_reduce",
            ["if v:"],
        ),
        ("if sub == 0:; v = total(v)", "group", "group_reduce", ["v = total(v)", "if sub == 0:"]),
        ("if sub == 0:; v = pk.group_scan(add, v)", "group", "group_scan", ["if sub == 0:"]),
        ("if lid:; v = pk.group_broadcast(v, 0)", "group", "group_broadcast", ["if lid:"]),
    ],
)
def test_an_operation_that_some_may_miss_is_named(body, scope, name, shown, normalised):
    with pytest.raises(CompileError) as raised:
        normalised(kernel(body))
    error = raised.value
    assert f"of a {scope} must reach this `pk.{name}()`" in error.message
    assert f"pk.{name}(" in error.span.text
    assert [span.text.strip() for _, span in error.related] == shown
    assert f"the whole {scope}" in error.hint


@pytest.mark.parametrize(
    ("value", "waiting"),
    [
        ("sub", "pk.barrier()"),
        ("pk.ballot(v > 0)", "pk.barrier()"),
        ("pk.subgroup_reduce(add, n)", "pk.barrier()"),
        ("pk.shuffle(v, 0)", "pk.barrier()"),
        ("pk.shuffle(v, lane)", "pk.subgroup_barrier()"),
        ("pk.shuffle_xor(v, 1)", "pk.subgroup_barrier()"),
        ("pk.subgroup_scan(add, n)", "pk.subgroup_barrier()"),
        ("pk.group_scan(add, n)", "pk.subgroup_barrier()"),
        ("pk.atomic_load(x, 0)", "pk.subgroup_barrier()"),
    ],
)
def test_a_result_is_no_more_uniform_than_its_operation_makes_it(value, waiting, normalised):
    with pytest.raises(CompileError, match="must reach") as raised:
        normalised(kernel(f"if {value}:; {waiting}"))
    assert raised.value.span.text.strip() == waiting


@pytest.mark.parametrize(
    ("body", "message", "shown"),
    [
        ("v = pk.shuffle_up(v, lane)", "`delta` of `pk.shuffle_up", []),
        (
            "v = down(v, 1) + down(v, v)",
            "`delta` of `pk.shuffle_down",
            ["v = down(v, 1) + down(v, v)"],
        ),
        ("m = 1;if v:; m = 2;v = pk.shuffle_xor(v, m)", "`mask` of `pk.shuffle_xor", ["if v:"]),
        ("v = pk.group_broadcast(v, sub)", "`linear_id` of `pk.group_broadcast", []),
        ("a, v = pk.group_broadcast((1, v), lid)", "`linear_id` of `pk.group_broadcast", []),
    ],
)
def test_an_operand_that_must_be_uniform_is_named(body, message, shown, normalised):
    with pytest.raises(CompileError, match=message) as raised:
        normalised(kernel(body))
    assert message.partition("of `")[2] in raised.value.span.text
    assert [span.text.strip() for _, span in raised.value.related] == shown
    assert "pk.uniform" in raised.value.hint


def test_an_op_cannot_cooperate(normalised):
    with pytest.raises(CompileError, match="`op`"):
        normalised(kernel("v = pk.group_reduce(noisy, v)"))
