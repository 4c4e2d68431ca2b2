"""`pk.random.Generator`."""

import math

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import floats, kernel_of, on_both, refusal, same_as_python

Generator = pk.random.Generator


def kick(rng: Generator, spread):
    return rng.normal(scale=spread)


def seeded(seed):
    rng: Generator = Generator(seed, 9)
    rng.random()
    return rng


def every_draw(seed, x, n):
    rng = Generator(seed, stream=3)
    same, other = rng, seeded(seed)
    for k in range(len(x)):
        x[k, 0] = rng.random() - 2 * same.random()
        x[k, 1] = kick(rng, 2) if k % 3 else rng.exponential(3)
        x[k, 2] = (lambda: rng.uniform(1, k + 2))() + other.standard_exponential()
        x[k, 3] = (rng if k % 2 else other).standard_normal(dtype=np.float32)
        x[k, 4] = sum(rng.normal(j, 0.5) for j in range(3))
        while rng.random(dtype=np.float32) < 0.5:
            x[k, 5] += Generator(rng.integers(100), k).random()
        n[k, 0] = rng.integers(len(x))
        n[k, 1] = rng.integers(-3, k, endpoint=True)
        n[k, 2] = rng.integers(-(2**62), 2**62 + k)
        n[k, 3] = rng.integers(0, 256, dtype=np.uint8) + np.int64(rng.integers(2, dtype=bool))
        n[k, 4] = rng.integers(2**64, dtype=np.uint64) >> 1
        n[k, 5] = rng.integers(np.int32(-(2**31)), np.int32(2**31 - 1 - k))


@on_both
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_kernel_draws_what_plain_python_does(device, dtype):
    got, expected = ((np.zeros((20, 6), dtype), np.zeros((20, 6), np.int64)) for _ in range(2))
    pk.kernel(every_draw)(-5, *got, ndrange=1, device=device)
    every_draw(-5, *expected)
    np.testing.assert_allclose(got[0], expected[0], rtol=0, atol=40 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(got[1], expected[1])


@on_both
def test_arrays_of_draws(device):
    def sized(x, n):
        rng = Generator(3, 4)
        x[0] = rng.random(3) + rng.standard_normal((2, 3))[1]
        x[1] = rng.normal(x[0], 0.1) * rng.uniform(0, [1, 2, 3])
        x[2] = rng.exponential(abs(x[:2]), size=(2, 3)).sum(axis=0)
        x[3] = rng.normal(size=x.shape[1]) + rng.random(0).sum()
        n[0] = rng.integers(10, size=3)
        n[1] = rng.integers(n[0], [20, 30, 2**40], endpoint=True)
        n[2] = rng.integers(2, size=3, dtype=np.uint8)

    same_as_python(sized, np.zeros((4, 3)), np.zeros((3, 3), np.int64), device=device)


def test_fine_draws_have_53_bits():
    def fine(x):
        rng = Generator(1)
        for k in range(len(x)):
            x[k, 0] = rng.random(dtype=np.float64)
            x[k, 1] = rng.standard_exponential(dtype=np.float64)
            x[k, 2] = rng.standard_normal(dtype=np.float64)

    [x] = same_as_python(fine, np.zeros((8, 3)))
    assert np.any(x[:, 0] * 2**52 % 1)


def test_every_word_of_philox_is_used_in_order():
    from polykern.transpiler.library.philox import philox

    with np.errstate(over="ignore"):
        blocks = philox(np.uint64(7), np.arange(3, dtype=np.uint64), np.uint64(2**40))
    words = Generator(7, 2**40).random(12) * 2**32
    np.testing.assert_array_equal(words, np.transpose(blocks).ravel())


@pk.kernel
def distributions(x):
    i = pk.global_id()
    rng = Generator(11, i)
    for k in range(x.shape[2]):
        x[0, i, k] = rng.random()
        x[1, i, k] = rng.uniform(-2, 6)
        x[2, i, k] = rng.exponential(2)
        x[3, i, k] = rng.normal(1, 3)
        x[4, i, k] = rng.standard_normal()
        x[5, i, k] = rng.standard_normal(dtype=np.float64)
        x[6, i, k] = rng.standard_exponential(dtype=np.float64)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_distributions(dtype):
    x = np.zeros((7, 1000, 100), dtype)
    distributions(x, ndrange=1000)
    erf = np.vectorize(math.erf)
    normal = (1 + erf(np.stack([(x[3] - 1) / 3, x[4], x[5]]) / math.sqrt(2))) / 2
    levels = np.stack([x[0], (x[1] + 2) / 8, -np.expm1(-x[2] / 2), *normal, -np.expm1(-x[6])])
    flat = levels.reshape(7, -1)
    noise = 1 / math.sqrt(flat.shape[1])
    assert abs(np.sort(flat) - np.linspace(0, 1, flat.shape[1])).max() < 2 * noise
    neighbours = [np.roll(levels, 1, axis).reshape(7, -1) for axis in (1, 2)]
    correlations = np.corrcoef(np.concatenate([flat, *neighbours, (flat - 0.5) ** 2]))
    assert abs(correlations - np.eye(28)).max() < 4.5 * noise


@pytest.mark.parametrize("word", [0, 0xFFF00000, 2**32 - 1])
def test_the_extreme_words_stay_in_range(monkeypatch, word):
    from polykern.transpiler.library import generators

    monkeypatch.setattr(generators, "philox", lambda *_: (np.uint32(word),) * 4)
    for dtype in (None, np.float32, np.float64):
        rng = Generator(0)
        assert 0 <= rng.random(dtype=dtype) < 1
        assert 0 <= rng.standard_exponential(dtype=dtype) < 40
        assert abs(rng.standard_normal(dtype=dtype)) < 9


@pk.kernel
def dice(count, n):
    i = pk.global_id()
    n[i] = Generator(5, i).integers(count)


@pytest.mark.parametrize("count", [6, 3 * 2**30, 3 * 2**61])
def test_integers_have_no_bias(count):
    """With the larger counts, a remainder or a product alone makes one third twice as likely."""
    n = np.zeros(90_000, np.int64)
    dice(count, n, ndrange=len(n))
    assert n.min() >= 0 and n.max() < count
    for thirds in (n % 3, n // (count // 3)):
        np.testing.assert_allclose(np.bincount(thirds), 30_000, rtol=0.02)


@on_both
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("integers(n)", "low >= high"),
        ("integers(n + 1, n, endpoint=True)", "low > high"),
        ("integers(n - 1, 5, dtype=np.uint8)", "do not fit uint8"),
        ("normal(0, n - 1)", "scale < 0"),
        ("exponential(n - 1)", "scale < 0"),
        ("uniform(1, n)", "high - low < 0"),
    ],
)
def test_bad_parameters_raise_as_in_numpy(device, call, message):
    kernel = kernel_of(f"rng = pk.random.Generator(0)\nx[0] = rng.{call}", "x, n")
    with pytest.raises(pk.KernelError, match=message) as caught:
        kernel(floats(1), 0, ndrange=1, device=device)
    assert f"x[0] = rng.{call}" in str(caught.value)
    with pytest.raises(ValueError, match=message):
        kernel.__wrapped__(floats(1), 0)


KEPT = """
first = pk.random.Generator(0)
for k in range(len(x)):
    rng = {}
    if k == 1:
        first = rng
x[0] = first.random()
"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (KEPT.format("pk.random.Generator(1, k)"), "may keep a Generator"),
        (KEPT.format("made(k)"), "may keep a Generator"),
        ("pk.random.Generator(0).normal(np.zeros(3), size=2)", "broadcast"),
        ("pk.random.Generator(0).random(300)", "at most 256 elements"),
        ("x[0] = ours.random()", "made outside"),
        ("x[0] = pk.random.Generator(0).choice(3)", "its methods are random"),
        ("x[0] = pk.random.Generator(0.5).random()", "needs an integer"),
        ("x[0] = pk.random.Generator(0).integers(2.5)", "needs an integer"),
        ("x[0] = pk.random.Generator(0)", "not a Generator"),
        ("x[0] = pk.random.Generator(0).random(dtype=np.int32)", "float32 or float64"),
    ],
)
def test_misuse(body, message):
    prologue = "ours = pk.random.Generator(0)\ndef made(k): return pk.random.Generator(1, k)"
    assert message in str(refusal(body, prologue=prologue))


@pytest.mark.parametrize(
    "call",
    [
        "np.random.random()",
        "np.random.randint(3)",
        "np.random.default_rng(0).random()",
        "numpys.normal()",
        "random.random()",
        "random.gauss(0, 1)",
        "pk.random.rand()",
        "pk.random.normal(0, 1)",
    ],
)
def test_other_generators_point_to_this_one(call):
    prologue = "import random\nnumpys = np.random.default_rng(0)"
    assert "pk.random.Generator(" in str(refusal(f"x[0] = {call}", prologue=prologue))


def test_generators_that_one_line_makes_stay_apart():
    def several(x):
        made = [seeded(k) for k in range(3)]
        for k in range(len(x)):
            x[k] = made[k % 3].random()

    same_as_python(several, floats(7))


def test_a_state_outlasts_barriers():
    @pk.kernel(group_size=8)
    def exchange(x):
        i, tile = pk.global_id(), pk.shared(8, np.float32)
        rng = Generator(1, i)
        for _ in range(3):
            tile[pk.local_id()] = rng.normal() if i % 3 else rng.random()
            pk.barrier()
            x[i] += tile[7 - pk.local_id()]
            pk.barrier()

    x = floats(8)
    exchange(x, groups=1, device="cpu")
    sums = [
        (Generator.normal if i % 3 else Generator.random)(Generator(1, i), size=3) for i in range(8)
    ]
    np.testing.assert_allclose(x[::-1], np.sum(sums, axis=1), atol=1e-5)
