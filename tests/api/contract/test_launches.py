"""The rules of kernels and launches, and of what work-items do together."""

import inspect
import operator
from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import TARGETS, floats, ints, kernel_of, on_both, put, refusal

WIDTHS = pytest.mark.parametrize(
    ("device", "width"), [("cpu", 32), ("sim", 32), ("sim:8", 8), ("sim:64", 64)]
)


@pk.kernel
def count_visits(a):
    """Adds one."""
    a[pk.global_id()] += 1


@pk.kernel
def number_groups(a):
    a[pk.global_id()] = pk.group_id()


def test_the_decorator_takes_options_or_none():
    def fill(a):
        a[pk.global_id()] = 1 / 3 + pk.local_id()

    options = {"fast_math": True, "index_type": pk.int64, "default_float": pk.float64}
    a = np.zeros(4)
    pk.kernel(group_size=2, **options)(fill)(a, groups=2, device="sim")
    assert a.tolist() == [1 / 3, 1 / 3 + 1] * 2


def test_a_kernel_returns_nothing():
    assert count_visits(ints(1), ndrange=1, device="sim") is None
    assert "return" in str(refusal("return x[0]"))


def test_a_kernel_keeps_its_name_docstring_and_function():
    assert (count_visits.__name__, count_visits.__doc__) == ("count_visits", "Adds one.")
    assert inspect.isfunction(count_visits.__wrapped__)


def test_launch_keywords_go_beside_keyword_arguments():
    a = ints(4)
    number_groups(a=a, groups=2, group_size=2, device="sim", stream=None)
    assert a.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("name", ["ndrange", "groups", "group_size", "device", "stream"])
def test_no_parameter_is_named_like_a_launch_keyword(name):
    with pytest.raises(pk.CompileError, match=name):
        kernel_of("pass", name).source("cuda", 1)


@on_both
def test_a_plain_kernel_may_use_atomics_and_private_arrays(device):
    @pk.kernel
    def total(out):
        mine = pk.private(2, pk.int32, fill=pk.global_size())
        pk.atomic_add(out, 0, mine[1] - pk.global_id())

    out = ints(1)
    total(out, ndrange=101, device=device)
    assert out[0] == 101 * 102 // 2


@on_both
@pytest.mark.parametrize("ndrange", [(1003,), (3, 2, 1, 5, 2, 7)])
def test_exactly_the_work_items_of_the_range_run(device, ndrange):
    a = ints(*(n + 1 for n in ndrange))
    count_visits(a, ndrange=ndrange, device=device)
    assert a.sum() == np.prod(ndrange) and a[tuple(map(slice, ndrange))].all()


def test_ranges_have_six_axes_at_most_and_groups_three():
    with pytest.raises(pk.LaunchError):
        count_visits(ints(*[1] * 7), ndrange=(1,) * 7)
    with pytest.raises(pk.LaunchError):
        number_groups(ints(1), groups=(1,) * 4, group_size=(1,) * 4)


@pytest.mark.parametrize(
    "use",
    [
        "x[0] = pk.local_id()",
        "x[0] = pk.num_groups()",
        "x[0] = pk.lane_id()",
        "t = pk.shared(1, pk.int32); t[0] = 1",
        "pk.barrier()",
        "x[0] = pk.group_reduce(max, 1)",
        "x[0] = pk.ballot(True)",
    ],
)
def test_anything_about_its_group_makes_a_kernel_need_a_group_size(use):
    with pytest.raises(pk.LaunchError, match="group_size"):
        kernel_of(use)(ints(1), ndrange=4, device="sim")


@on_both
def test_every_work_item_of_every_group_runs(device):
    a = ints(16) - 1
    number_groups(a, groups=3, group_size=5, device=device)
    assert a.tolist() == [0] * 5 + [1] * 5 + [2] * 5 + [-1]


def test_a_cooperative_range_is_a_whole_number_of_groups():
    a = ints(12)
    number_groups(a, ndrange=12, group_size=4, device="sim")
    assert a.tolist() == [n // 4 for n in range(12)]
    with pytest.raises(pk.LaunchError, match=r"groups=pk\.cdiv\("):
        number_groups(a, ndrange=11, group_size=4, device="sim")


def test_the_last_axis_is_the_fastest():
    lines = kernel_of("i, j = pk.global_id(); x[i, j] = 0").source("cuda", ints(2, 3)).splitlines()
    assert any("j =" in line and "threadIdx.x" in line for line in lines)
    assert any("i =" in line and "threadIdx.y" in line for line in lines)


@on_both
def test_an_empty_range_does_nothing(device):
    a = ints(4)
    count_visits(a, ndrange=0, device=device)
    number_groups(a, groups=0, group_size=5, device=device)
    assert not a.any()


@pytest.mark.needs("clang")
def test_a_vendors_grid_limit_does_not_show():
    import tests.emulators  # noqa: F401

    a = ints(70_001)
    kernel_of("x[pk.group_id(0)] += 1")(a, groups=(70_001, 1), group_size=(1, 1), device="cuda-emu")
    assert (a == 1).all()


def test_launches_on_a_stream_run_in_order():
    a, stream = pk.asarray(np.ones(64, np.int32)), pk.Stream("cpu")
    shift_in = kernel_of("i = pk.global_id(); x[i] = x[i] * 10 + digit", "x, digit")
    for digit in (2, 3, 4):
        shift_in(a, digit, ndrange=64, stream=stream)
    pk.synchronize()
    assert (a.numpy() == 1234).all()


@on_both
def test_a_launch_on_numpy_arrays_has_finished_and_printed(device, capfd):
    a = ints(1)
    kernel_of("x[0] = 7; print('stored', x[0])")(a, ndrange=1, device=device)
    assert (a[0], capfd.readouterr().out) == (7, "stored 7\n")


@on_both
def test_ids_and_sizes_are_tuples_on_several_axes(device):
    @pk.kernel(group_size=(2, 3))
    def where(out):
        i, j = pk.global_id()
        put(out[i, j], *pk.local_id(), *pk.group_id(), pk.local_linear_id(), pk.global_id(1))
        put(out[i, j, 6:], *pk.global_size(), *pk.num_groups(), *pk.group_size(), pk.num_groups(0))

    out = ints(10, 12, 13)
    where(out, groups=(5, 4), device=device)
    for i, j in np.ndindex(10, 12):
        ids = [i % 2, j % 3, i // 2, j // 3, i % 2 * 3 + j % 3, j]
        assert out[i, j].tolist() == [*ids, 10, 12, 5, 4, 2, 3, 5]


def test_the_group_size_is_a_constant():
    a = ints(1)
    kernel_of("x[0] = len(pk.shared(2 * pk.group_size(), pk.int8))")(
        a, groups=1, group_size=7, device="sim"
    )
    assert a[0] == 14


@pytest.mark.parametrize(("space", "length"), [("shared", "pk.local_id()"), ("private", "len(x)")])
def test_local_arrays_have_fixed_shapes_and_start_uninitialised(space, length):
    assert "must be known" in str(refusal(f"t = pk.{space}({length}, pk.int32); x[0] = t[0]"))
    with pytest.raises(pk.KernelError, match="uninitialised"):
        kernel_of(f"t = pk.{space}(2, pk.int32); x[pk.local_id()] = t[1]")(
            ints(1), groups=1, group_size=1, device="sim"
        )


@on_both
def test_there_is_one_array_for_each_place_and_path_of_calls(device):
    def scratch():
        return pk.shared(1, pk.int32)

    @pk.kernel(group_size=1)
    def arrays(out):
        first, second = scratch(), scratch()
        first[0], second[0] = 1, 2
        for k in range(3):
            kept = pk.private(1, pk.int32)
            kept[0] = kept[0] + 1 if k else 10
        put(out, first[0], second[0], kept[0])

    out = ints(3)
    arrays(out, groups=1, device=device)
    assert out.tolist() == [1, 2, 12]


@WIDTHS
def test_barriers_order_shared_and_global_accesses(device, width):
    @pk.kernel(group_size=64)
    def swap(a, out):
        k, tile = pk.local_id(), pk.shared(64, pk.int32)
        a[k] = k
        pk.barrier()
        tile[k] = a[63 - k]
        pk.subgroup_barrier()
        out[k] = tile[k ^ (pk.subgroup_size() - 1)]

    out = ints(64)
    swap(ints(64), out, groups=1, device=device)
    assert out.tolist() == [63 - (k ^ (width - 1)) for k in range(64)]


def update_atomically(a, old):
    put(old, pk.atomic_add(a, (0, 1), 5), pk.atomic_sub(a, (0, 1), 2), pk.atomic_min(a[0], 1, 9))
    put(old[3:], pk.atomic_max(a[0], 1, 12), pk.atomic_exchange(a[0], 1, 6))
    put(old[5:], pk.atomic_cas(a[0], 1, 7, 1), pk.atomic_cas(a[0], 1, 6, 14))
    if np.issubdtype(a.dtype, np.integer):
        put(old[7:], pk.atomic_and(a[0], 1, 7), pk.atomic_or(a[0], 1, 9), pk.atomic_xor(a[0], 1, 1))
    old[10] = pk.atomic_load(a, (0, 1))
    pk.atomic_store(a, (0, 1), 3)
    old[11] = a[0, 1]


@on_both
def test_atomics_give_the_old_value_for_each_type_and_memory(device):
    @pk.kernel(group_size=1)
    def each(arrays, old):
        for k in pk.unroll(range(len(arrays))):
            tile = pk.shared((1, 2), arrays[k].dtype)
            tile[0, 1] = arrays[k][0, 1]
            update_atomically(arrays[k], old[k, 0])
            update_atomically(tile, old[k, 1])

    old = ints(6, 2, 12)
    arrays = tuple(np.full((1, 2), 10, code) for code in ["i4", "u4", "i8", "u8", "f4", "f8"])
    each(arrays, old, groups=1, device=device)
    assert (old[:4] == [10, 15, 13, 9, 12, 6, 6, 14, 6, 15, 14, 3]).all()
    assert (old[4:] == [10, 15, 13, 9, 12, 6, 6, 0, 0, 0, 14, 3]).all()


@on_both
def test_fences_and_an_atomic_pass_data_between_groups(device):
    @pk.kernel(group_size=8)
    def total(x, partial, finished, out):
        mine = pk.group_reduce(operator.add, x[pk.global_id()])
        last = False
        if pk.local_id() == 0:
            partial[pk.group_id()] = mine
            pk.fence()
            last = pk.atomic_add(finished, 0, 1) == pk.num_groups() - 1
        if last:
            pk.fence()
            for value in partial:
                out[0] += value

    out = ints(1)
    total(np.arange(56), ints(7), ints(1), out, groups=7, device=device)
    assert out[0] == 55 * 56 // 2


def then(f, g):
    """Composes `x -> a * x + b` modulo a prime, which does not commute."""
    return f[0] * g[0] % 1009, (f[1] * g[0] + g[1]) % 1009


def composed(steps, init=(1, 0)):
    running = [init]
    for step in steps:
        running.append(then(running[-1], step))
    return running


@WIDTHS
def test_group_collectives_go_in_row_major_order_and_reach_everyone(device, width):
    @pk.kernel(group_size=(3, 5, 7))
    def collect(out):
        k = pk.local_linear_id()
        step = (k + 2, 3 * k)
        put(out[k], *pk.group_reduce(then, step), *pk.group_scan(then, step))
        put(out[k, 4:], *pk.group_scan(then, step, exclusive=True, init=(5, 6)))
        put(out[k, 6:], *pk.group_broadcast(step, 40))

    out, steps = ints(105, 8), [(k + 2, 3 * k) for k in range(105)]
    collect(out, groups=(1, 1, 1), device=device)
    plain, seeded = composed(steps), composed(steps, (5, 6))
    assert out.tolist() == [[*plain[-1], *plain[k + 1], *seeded[k], 42, 120] for k in range(105)]


def test_a_collective_is_no_barrier_for_other_memory():
    racy = kernel_of(
        "k = pk.local_id(); x[k] = k; n = pk.group_reduce(max, k); x[k + 2] = x[n - k]"
    )
    with pytest.raises(pk.KernelError, match="race"):
        racy(ints(4), groups=1, group_size=2, device="sim")


@WIDTHS
def test_subgroups_are_consecutive_runs_and_the_last_may_be_partial(device, width):
    @pk.kernel(group_size=(7, 11))
    def where(out):
        k = pk.local_linear_id()
        put(out[k], pk.subgroup_size(), pk.num_subgroups(), pk.subgroup_id(), pk.lane_id())
        out[k, 4] = pk.subgroup_reduce(operator.add, 1)

    out = ints(77, 5)
    where(out, groups=(1, 1), device=device)
    assert pk.device(device).subgroup_size == width
    assert out.tolist() == [
        [width, -(-77 // width), *divmod(k, width), min(width, 77 - k // width * width)]
        for k in range(77)
    ]


def test_the_subgroup_size_is_no_constant():
    assert "must be known" in str(refusal("t = pk.shared(pk.subgroup_size(), pk.int32); t[0] = 1"))


@WIDTHS
def test_a_lane_whose_source_is_outside_keeps_its_value(device, width):
    @pk.kernel(group_size=77)
    def move(out):
        k, lane = pk.local_id(), pk.lane_id()
        put(out[k], pk.shuffle(k, 2 * lane - 3), pk.shuffle_up(k, 3))
        put(out[k, 2:], pk.shuffle_down(k, 3), pk.shuffle_xor(k, 6))

    out = ints(77, 4)
    move(out, groups=1, device=device)
    for k in range(77):
        lane = k % width
        lanes = range(min(width, 77 - k + lane))
        sources = (2 * lane - 3, lane - 3, lane + 3, lane ^ 6)
        assert out[k].tolist() == [k - lane + s if s in lanes else k for s in sources]


@pytest.mark.parametrize("name", ["shuffle_up", "shuffle_down", "shuffle_xor"])
def test_a_delta_or_mask_is_uniform(name):
    assert name in str(refusal(f"x[0] = pk.{name}(x[1], pk.lane_id())"))


@WIDTHS
def test_subgroup_collectives_keep_their_order_and_a_ballot_has_64_bits(device, width):
    @pk.kernel(group_size=77)
    def collect(out, votes):
        k = pk.local_id()
        step = (k + 2, 3 * k)
        put(out[k], *pk.subgroup_reduce(then, step), *pk.subgroup_scan(then, step))
        put(out[k, 4:], *pk.subgroup_scan(then, step, exclusive=True, init=(5, 6)))
        votes[k] = ~pk.ballot(k % 3 == 0)

    out, votes = ints(77, 6), np.zeros(77, np.uint64)
    collect(out, votes, groups=1, device=device)
    for k in range(77):
        lane = k % width
        members = range(k - lane, min(k - lane + width, 77))
        steps = [(n + 2, 3 * n) for n in members]
        plain, seeded = composed(steps), composed(steps, (5, 6))
        assert out[k].tolist() == [*plain[-1], *plain[lane + 1], *seeded[lane]]
        assert ~votes[k] == sum(1 << n % width for n in members if n % 3 == 0)


@on_both
def test_wide_accesses_are_right_at_any_alignment(device):
    @pk.kernel
    def reverse_fours(a, out):
        i = 4 * pk.global_id()
        p, q, r, s = pk.load_vec(a, i, 4)
        pk.store_vec(out, i, (s, r, q, p))

    for offset in range(4):
        a, out = np.arange(20, dtype=np.float32)[offset:][:16], floats(20)[3 - offset :][:16]
        reverse_fours(a, out, ndrange=4, device=device)
        assert (out == a.reshape(4, 4)[:, ::-1].ravel()).all()
    assert "float4" in reverse_fours.source("cuda", a, out)


@on_both
def test_random_numbers_are_philox_in_the_default_float(device):
    @pk.kernel
    def draw(bits, x):
        i = pk.global_id()
        bits[i] = pk.random.bits(0, i)
        put(x[i], pk.random.uniform(7, i), pk.random.normal(7, i, stream=1))
        x[i, 2] = pk.typeof(pk.random.normal(7, i)) == x.dtype and pk.random.bits(1, i) >= 0

    bits, x = np.zeros(4000, np.uint32), floats(4000, 3)
    draw(bits, x, ndrange=4000, device=device)
    assert bits[0] == 0x6627E8D5  # Random123's known answer for a zero key and counter
    assert (bits == pk.random.bits(0, np.arange(4000))).all()
    assert x[:, 0].min() >= 0 and x[:, 0].max() < 1
    np.testing.assert_allclose([*x.mean(0), x[:, 1].std()], [0.5, 0, 1, 1], atol=0.05)


def test_an_unrolled_counter_is_a_constant():
    @pk.kernel
    def sizes(out):
        for k in pk.unroll(range(3, 0, -1)):
            out[k] = len(pk.private(k, pk.int8)) * (0, np.int8(2), 1.5, True)[k]

    out = ints(4)
    sizes(out, ndrange=1, device="sim")
    assert out.tolist() == [0, 2, 3, 3]
    assert "for (" not in sizes.source("cuda", out)


@pytest.mark.parametrize("target", TARGETS)
def test_the_targets_name_is_a_constant(target):
    text = kernel_of(f"x[0] = 4711 if pk.target() == '{target}' else undefined").source(
        target, ints(1)
    )
    assert "4711" in text


def test_print_takes_f_strings(capfd):
    kernel_of("print(f'x is {x[0]},', x[0] == 0, f'{x[0]:.2f}')")(ints(1), ndrange=1, device="sim")
    assert capfd.readouterr().out == "x is 0, True 0.00\n"


def test_asserts_fire_unless_checks_are_off(monkeypatch):
    positive = kernel_of("assert x[0] > 0, 'not positive'")
    with pytest.raises(pk.KernelError, match="not positive"):
        positive(ints(1), ndrange=1)
    positive = pk.kernel(positive, check=False)
    positive(ints(1), ndrange=1)
    with pytest.raises(pk.KernelError, match="not positive"):
        positive(ints(1), ndrange=1, device="sim")
    monkeypatch.setenv("POLYKERN_CHECK", "1")
    with pytest.raises(pk.KernelError, match="not positive"):
        positive(ints(1), ndrange=1)


def keep_first(a, b):
    return a


@pytest.mark.parametrize(
    ("op", "expected"),
    [(operator.add, 25), (min, 3), (np.maximum, 7), (lambda a, b: b, 7), (keep_first, 3)],
)
def test_an_operator_is_any_associative_function(op, expected):
    out = ints(1)
    kernel_of("x[0] = pk.group_reduce(op, pk.local_id() + 3)", "op, x")(
        op, out, groups=1, group_size=5, device="sim"
    )
    assert out[0] == expected


class Span(NamedTuple):
    low: pk.int16
    high: pk.float32

    def __or__(self, other):
        return Span(min(self.low, other.low), max(self.high, other.high))


@on_both
def test_collectives_and_shuffles_take_structs_and_tuples(device):
    @pk.kernel(group_size=5)
    def collect(out):
        k = pk.local_id()
        mine = Span(k, k / 2)
        other, (flag, n) = pk.shuffle_xor((mine, (k > 0, k)), 1)
        put(out[k], *pk.group_reduce(operator.or_, mine), *other, flag, n)

    out = floats(5, 6)
    collect(out, groups=1, device=device)
    assert out.tolist() == [[0, 2, n, n / 2, n > 0, n] for n in (1, 0, 3, 2, 4)]


@pytest.mark.parametrize("scope", ["group", "subgroup"])
def test_an_exclusive_scan_needs_init(scope):
    assert "init" in str(refusal(f"x[0] = pk.{scope}_scan(max, x[1], exclusive=True)"))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "operation", ["pk.barrier()", "x[0] = pk.group_reduce(max, 1)", "x[0] = pk.shuffle(x[1], 0)"]
)
def test_a_divergent_operation_is_shown_with_its_condition_on_every_target(target, operation):
    message = str(refusal(f"if pk.local_id() < 3:\n    return\n{operation}", target=target))
    assert operation in message and "if pk.local_id() < 3" in message


UNIFORM_OVER_A_GROUP = [
    "n",
    "len(x)",
    "pk.global_size() + pk.num_groups() + pk.subgroup_size()",
    "pk.group_id()",
    "pk.group_reduce(max, k)",
    "pk.group_broadcast(k, n)",
    "x[pk.group_id()]",
    "tile[n]",
    "abs(n - 3) if n else 2",
    "pk.uniform(k // 64)",
]
UNIFORM_OVER_A_SUBGROUP = ["pk.subgroup_id()", "pk.ballot(k > 1)", "pk.subgroup_reduce(max, k)"]
VARYING = ["k", "x[k]", "mine[0]", "chosen", "pk.group_scan(max, k)", "pk.atomic_add(x, 0, 1)"]


def is_accepted(value, barrier):
    kernel = kernel_of(
        f"""
        k, tile, mine = pk.local_id(), pk.shared(4, pk.int32), pk.private(1, pk.int32, fill=1)
        chosen = 0
        if k:
            chosen = n
        if {value} > 1:
            pk.{barrier}()
        """,
        "x, n",
    )
    try:
        kernel.source("cuda", ints(1), 1)
    except pk.CompileError as error:
        assert f"pk.{barrier}()" in str(error)
        return False
    return True


@pytest.mark.parametrize("value", UNIFORM_OVER_A_GROUP + UNIFORM_OVER_A_SUBGROUP + VARYING)
def test_what_is_uniform(value):
    assert is_accepted(value, "barrier") == (value in UNIFORM_OVER_A_GROUP)
    assert is_accepted(value, "subgroup_barrier") == (value not in VARYING)


def test_sim_holds_a_kernel_to_its_promise_of_uniformity():
    with pytest.raises(pk.KernelError, match="uniform"):
        kernel_of("if pk.uniform(pk.local_id()):\n    pk.barrier()")(
            ints(1), groups=1, group_size=2, device="sim"
        )


@WIDTHS
def test_a_promise_for_a_subgroup_operation_binds_only_the_subgroup(device, width):
    @pk.kernel(group_size=96)
    def rotate(out):
        v = pk.local_id()
        for _ in range(pk.uniform(v // pk.subgroup_size())):
            v = pk.shuffle_down(v, 1)
        out[pk.local_id()] = v

    out = ints(96)
    rotate(out, groups=1, device=device)
    assert out.tolist() == [min(k + k // width, k | (width - 1), 95) for k in range(96)]


@pytest.mark.parametrize("operation", ["pk.barrier()", "x[0] = pk.group_reduce(max, v)"])
def test_such_a_promise_does_not_serve_a_group_operation(operation):
    kernel = kernel_of(f"v = pk.shuffle(pk.local_id(), 0)\nif pk.uniform(v):\n    {operation}")
    with pytest.raises(pk.KernelError, match="only part of a group"):
        kernel(ints(1), groups=1, group_size=64, device="sim")
