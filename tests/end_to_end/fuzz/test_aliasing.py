"""Random programs that share and change small arrays. Each gives NumPy's result, or is refused."""

import random

import numpy as np
import pytest

import polykern as pk

HELPERS = """
def bump(p):
    p[0] += 1

def scale(p, q):
    p *= 2
    return q[0]

def same(p):
    return p

def either(p, q, c):
    return p if c else q + 1

def both(p):
    q = p + 1
    return q, q[::-1]

def rebind(p, c):
    if c:
        p = p + 1
    p[1] -= 3
    return p

def spend(p):
    p[0] += 1
    p = p * 2
    p[1] += 1
    return p

def through(p):
    r = p[1:]
    bump(r)
    return r.sum()

def write(p, row):
    row[0] += 5
    return p[0]
"""
VECTORS = (
    *("{v}", "{v}", "{v}[::-1]", "{m}[{k}]", "{m}[:, {k}]", "{m}.T[{k}]", "{m}.ravel()[2:5]"),
    *("{v}.copy()", "{v} + {v}", "{m} @ {v}", "{v}[[2, 0, 1]]", "np.array([1, 2, 3]){cast}"),
    *("({v} if {c} else {v})", "same({v})", "either({v}, {v}, {c})", "rebind({v}, {c})"),
    *("{v} * scale({v}, {v})", "np.asarray({v})", "x[{k}]", "x[{k}] * 1", "np.flip(x[{k}])"),
    "spend({v})",
)
MATRICES = ("{m}", "{m}.T", "{m}[::-1]", "{m} + {v}", "{m}.copy()", "np.stack(({v}, {v}, {v}))")
# NumPy may overwrite what it has yet to read, if a target has one axis and another stride.
STATEMENTS = (
    *("{v} = {V}", "{v} = {V}", "{v} = {V}", "{m} = {M}", "{v}, {v} = {V}, {V}", "{v} = {v} = {V}"),
    *("{v}, {v} = both({V})", "{v}, {v}, {v} = {m}", "{v}[{k}] = s", "{v}[{k}] += 1", "{v} += {V}"),
    *("{v}[None, 1:] = {v}[:2]", "{m}[{k}, None] = {V}", "{m}[{k}, {k}] -= 2"),
    *("{m} -= {M}", "bump({V})"),
    *("s += through({v})", "s += {v}[{k}] + scale({v}, {V})", "s += ({V}).sum()", "x[{k}, 1] = s"),
    *("s += write({V}, x[{k}])", "{v}[0], {v}[1] = {v}[1], {v}[0]", "k = (k + 1) % 3"),
    *("x[{k}] = {v}", "x[{k}] = {V}", "x.ravel()[2:5] = {v}", "{v} = x[{k}] if {c} else {v}"),
)
BLOCKS = ("if {c}:", "for _ in range(k):", "for _ in range(2):", "for {v} in {m}:")
BLOCKS += ("for {v} in ({v}, {v}):", "for _ in pk.unroll(range(2)):")


class Choices:
    """For `str.format_map`, in which each mention of a name draws again."""

    def __init__(self, rng, is_weak):
        self.rng = rng
        self.options = {
            "v": "abc",
            "m": "mmn",
            "k": ("0", "1", "-1", "k"),
            "c": ("k > 0", "s % 2 == 0"),
            "V": VECTORS,
            "M": MATRICES,
            "cast": ("" if is_weak else ".astype(x.dtype)",),
        }

    def __getitem__(self, name):
        return self.rng.choice(self.options[name]).format_map(self)

    def block(self, depth, length):
        for _ in range(length):
            if depth < 2 and self.rng.random() < 0.2:
                yield self.rng.choice(BLOCKS).format_map(self)
                yield from ("    " + line for line in self.block(depth + 1, self.rng.randint(1, 2)))
                if self.rng.random() < 0.2:
                    yield f"    if {self['c']}: return"
            else:
                yield self.rng.choice(STATEMENTS).format_map(self)


def program(seed):
    """Python's ints are held apart, and others in a vector, so half of the programs have each."""
    rng = random.Random(seed)
    is_weak = seed % 2
    cast = ".astype(int)" if is_weak else ".copy()"
    lines = [
        f"a, b, m, k, s = x[0]{cast}, x[1]{cast}, x[1:]{cast}, int(x[0, 0]), 0",
        f"c, n = np.arange(3){'' if is_weak else '.astype(x.dtype)'}, m + 1",
        "out[0] = -1",
        *Choices(rng, is_weak).block(0, rng.randint(2, 6)),
        "out[0] = s",
    ]
    for at, name in enumerate(rng.sample(["a", "b", "c", "m.ravel()", "n.ravel()"], 2)):
        lines.append(f"for j in range(len({name})): out[{1 + 9 * at} + j] = {name}[j]")
    return HELPERS + "\ndef kernel(x, out):\n" + "".join(f"    {line}\n" for line in lines)


def is_accepted(seed, device):
    text = program(seed)
    kernel = pk.kernel_from_source(text, "kernel")
    for first in range(3):
        x = np.arange(12).reshape(4, 3) ** 2 % 11 + first
        got, expected = ([x.copy(), np.zeros(19, np.int64)] for _ in range(2))
        try:
            kernel(*got, ndrange=1, device=device)
        except pk.CompileError as error:
            assert "`.copy()`" in error.hint, f"{error}\n{text}"
            return False
        kernel.__wrapped__(*expected)
        assert all(map(np.array_equal, got, expected)), f"seed {seed}\n{text}"
    return True


@pytest.mark.parametrize(
    ("seeds", "device"),
    [
        (range(30), "sim"),
        pytest.param(range(30, 1500), "sim", marks=pytest.mark.slow),
        pytest.param(range(1500, 1700), "cpu", marks=pytest.mark.slow),
    ],
)
def test_sharing_is_numpys_or_is_refused(seeds, device):
    accepted = [is_accepted(seed, device) for seed in seeds]
    assert sum(accepted) > len(seeds) / 3
