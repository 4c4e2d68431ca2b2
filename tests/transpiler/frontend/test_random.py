"""`pk.random`."""

import numpy as np
import pytest

import polykern as pk
from polykern.transpiler.library import philox
from tests.transpiler.frontend.harness import evaluated, load

# Random123's known answers for philox4x32-10: the counter, the key and the output.
KNOWN = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


def test_the_known_answers(tmp_path):
    words = np.array([[*key, *counter] for counter, key, _ in KNOWN], np.uint64).T
    seed, counter, stream = words[::2] | words[1::2] << 32
    answers = np.transpose([answer for _, _, answer in KNOWN])
    expressions = [f"philox(s, c, t)[{k}]" for k in range(4)] + ["pk.random.bits(s, c, t)"]
    prologue = "from polykern.transpiler.library.philox import philox"
    results = evaluated(tmp_path, expressions, np.uint32, prologue, s=seed, c=counter, t=stream)
    np.testing.assert_array_equal(list(results.values()), [*answers, answers[0]])
    np.testing.assert_array_equal(philox.philox(seed, counter, stream), answers)
    assert pk.random.bits(-1, -1, -1) == answers[0, 1]


def test_any_integer_counts_modulo_two_to_the_64(tmp_path):
    integers = {
        "np.int8(n)": -3,
        "np.uint8(n)": 253,
        "n": -3,
        "np.uint32(n)": 2**32 - 3,
        "np.int64(n)": 2**64 - 3,
        "n < 0": 1,
        "i - 1": -1,
        "-3": -3,
        "2**64 + 5": 5,
        "1 << -12 * n": 2**36,
        "-1 if n else 2**40": -1,
    }
    expressions = [f"pk.random.bits({text}, ({text}, i)[0], stream={text})" for text in integers]
    results = evaluated(tmp_path, expressions, np.uint32, n=np.array([-3], np.int32))
    expected = [pk.random.bits(value, value, value) for value in integers.values()]
    assert [got[0] for got in results.values()] == expected


@pytest.mark.parametrize("seed", [-7, 2**31, -(2**40), 2**64 - 1])
def test_a_seed_may_be_any_python_argument(seed):
    def inner(seed):
        return pk.random.bits(seed, 0)

    @pk.kernel
    def kernel(seed, out):
        out[0] = inner(seed)

    out = np.zeros(1, np.uint32)
    kernel(seed, out, ndrange=1)
    assert out[0] == pk.random.bits(seed, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_distributions(tmp_path, dtype):
    expressions = ["pk.random.uniform(1, i)", "pk.random.normal(1, i)"]
    counters = np.arange(100_000)
    uniform, normal = evaluated(tmp_path, expressions, dtype, n=counters).values()
    np.testing.assert_array_equal(uniform, pk.random.uniform(1, counters, dtype=dtype))
    np.testing.assert_allclose(normal, pk.random.normal(1, counters, dtype=dtype), atol=1e-5)
    np.testing.assert_allclose(uniform, pk.random.uniform(1, counters), atol=2**-24)
    assert uniform.min() >= 0 and uniform.max() < 1
    assert abs(np.sort(uniform) - counters / len(counters)).max() < 0.005
    moments = [np.mean(normal.astype(float) ** k) for k in (1, 2, 3, 4)]
    np.testing.assert_allclose(moments, [0, 1, 0, 3], rtol=0.03, atol=0.02)


@pytest.mark.parametrize("word", [0, 2**32 - 1])
def test_the_extreme_words_stay_in_range(monkeypatch, word):
    monkeypatch.setattr(philox, "philox", lambda *_: (np.uint32(word),) * 4)
    for dtype in (np.float32, np.float64):
        assert 0 <= pk.random.uniform(0, 0, dtype=dtype) < 1
        assert np.isfinite(pk.random.normal(0, 0, dtype=dtype))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("uniform(0.5, len(x))", "seed of a random number needs an integer"),
        ("normal(0, x)", "counter of a random number needs a number"),
        ("bits(0)", "missing a required argument"),
        ("uniform(0, 0, dtype=np.float16)", "float32 or float64"),
    ],
)
def test_misuse(tmp_path, call, message):
    kernel = load(tmp_path, f"@pk.kernel\ndef kernel(x):\n    x[0] = pk.random.{call}").kernel
    with pytest.raises(pk.CompileError, match=message):
        kernel.source("cpu", np.zeros(1, np.float32), ndrange=1)


def test_misuse_in_plain_python():
    with pytest.raises(TypeError, match="integer"):
        pk.random.bits(0.5, 0)
    with pytest.raises(pk.Error, match="float32 or float64"):
        pk.random.normal(0, 0, dtype=np.int32)
