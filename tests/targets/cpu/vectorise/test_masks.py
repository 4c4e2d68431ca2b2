"""Divergent loops run under a mask, and give plain Python's results."""

import ctypes
import itertools
import mmap
import random
import re

import numpy as np
import pytest

import polykern as pk
from tests.support.random_kernels.programs import Program
from tests.support.random_kernels.reference import assert_leaves
from tests.support.random_kernels.statements import indent
from tests.targets.cpu.harness import run, run_in_vectors, run_program

POINTS = np.linspace(-2, 0.6, 150)
LIMIT = 40


def is_masked(text: str) -> bool:
    return bool(re.search(r"v(int|long) live", text))


def escape_times():
    def one(c):
        z, n = 0j, 0
        while n < LIMIT and abs(z) <= 2:
            z, n = z * z + c, n + 1
        return n

    return [one(complex(x, 0.3)) for x in POINTS]


def plain_while(xs, out):
    i = pk.global_id()
    x, y, n = xs[i] * 0, xs[i] * 0, 0
    while n < LIMIT and x * x + y * y <= 4:
        x, y = x * x - y * y + xs[i], 2 * x * y + 0.3
        n += 1
    out[i] = n


def escape(c):
    z = c * 0
    for n in range(LIMIT):
        if abs(z) > 2:
            return n
        z = z * z + c
    return LIMIT


def in_helper(xs, out):
    i = pk.global_id()
    if i < len(xs):
        out[i] = escape(complex(xs[i], 0.3))


def stores_and_returns(xs, out):
    i = pk.global_id()
    if xs[i] < 7:
        z, n = complex(xs[i], 0.3), 1
        while True:
            if n == LIMIT or abs(z) > 2:
                out[i] = n
                return
            z = z * z + complex(xs[i], 0.3)
            n += 1


def in_the_condition(xs, out):
    i = pk.global_id()
    z, n = complex(xs[i] * 0, 0), 0
    while n < LIMIT and abs(z) <= 2:
        z = z * z + complex(xs[i], 0.3) if n else complex(xs[i], 0.3)
        n += 1
    out[i] = n


@pytest.mark.parametrize("kernel", [plain_while, in_helper, stores_and_returns, in_the_condition])
def test_spellings_of_an_escape_time(kernel):
    out = np.zeros(len(POINTS), np.int32)
    assert is_masked(run_in_vectors(kernel, POINTS, out, extent=out.shape))
    assert out.tolist() == escape_times()


def binary_search(x, out):
    low, high = 0, len(x)
    while low < high:
        middle = (low + high) // 2
        if x[middle] < pk.global_id():
            low = middle + 1
        else:
            high = middle
    out[pk.global_id()] = low


def sparse_row(x, out):
    i, total = pk.global_id(), 0
    for k in range(x[i], x[i + 1]):
        total += x[k]
    out[i] = total


def euclid(x, out):
    a, b = x[pk.global_id()], 360
    while b:
        a, b = b, a % b
    out[pk.global_id()] = a


@pytest.mark.parametrize("kernel", [binary_search, sparse_row, euclid])
def test_loops_that_load_or_divide(kernel):
    x, out = np.arange(70, dtype=np.int32) * 2 // 3, np.zeros(69, np.int32)
    expected = {
        binary_search: np.searchsorted(x, range(69)),
        sparse_row: [x[low:high].sum() for low, high in itertools.pairwise(x)],
        euclid: np.gcd(x[:69], 360),
    }
    assert is_masked(run(kernel, x, out, extent=out.shape)) or kernel is sparse_row
    np.testing.assert_array_equal(out, expected[kernel])


def before_a_forbidden_page(values):
    """An array whose next element cannot be read."""
    memory = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.int32)
    second = ctypes.c_void_p(memory.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(second, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    array = memory[: len(memory) // 2][-len(values) :]
    array[:] = values
    return array


def loads_after_an_exit(x, out):
    i, total = pk.global_id(), 0
    while total < 50:
        if total + i >= len(x) + total:
            break
        total += x[i]
    out[i] = total


def gathers_under_a_guard(x, out):
    i, total = pk.global_id(), 0
    for k in range(len(x) // 2):
        if i < k:
            total += x[2 * i + 1] * k
    out[i] = total


def test_a_skipped_load_is_never_made():
    x, out = before_a_forbidden_page(np.arange(1, 21)), np.zeros(100, np.int32)
    assert is_masked(run(loads_after_an_exit, x, out, extent=out.shape))
    assert out.tolist() == [-(-50 // n) * n for n in range(1, 21)] + [0] * 80
    assert "own_x" in run(gathers_under_a_guard, x, out, extent=out.shape)
    assert out.tolist() == [sum((2 * i + 2) * k for k in range(i + 1, 10)) for i in range(100)]


class Loops:
    """Writes a kernel around a random loop that computes until it is left."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.group_size = self.pick([None, None, (8,), (20,), (96,)])
        self.in_helper = self.random.random() < 0.4
        self.loads = self.pick([[], ["x[i % 64]", "x[5]", "x[2 * (i % 32)]"]])

    def value(self, names, loads=()):
        a, b = (self.pick([*names, *loads, "i", "n", "7"]) for _ in range(2))
        forms = [f"{a} * 5 + {b}", f"{a} ^ {b} >> 1", f"{a} // 3 - {b}", f"max({a}, {b}) + 1"]
        return f"({self.pick(forms)}) & 255"

    def test(self, names):
        a, b = self.pick(names), self.pick(names)
        forms = [f"{a} & 7 == 3", f"{a} > 230", "flag", f"{a} < 40 and {b} & 1", f"i % 9 == {a}"]
        return self.pick([*forms, f"not flag or {a} == {b} + 1"])

    def leave(self, names):
        acts = [f"out[i, 1] += {self.value(names, ['x[a % 64]'])}", f"b = {self.value(names)}"]
        acts += [f"pk.atomic_add(out, (i, 2), {self.pick(names)})"]
        result = f"return {self.value(names)}" if self.in_helper else "return"
        return [*self.random.sample(acts, self.pick([0, 0, 1, 2])), self.pick(["break", result])]

    def block(self, names, depth):
        lines, names = [], list(names)
        for _ in range(self.pick([1, 2]) if depth else 4):
            value = self.value(names, [] if depth else self.loads)
            match self.pick(
                ["assign", "assign", "name", "flag", "jump", *["branch"] * (depth < 2)]
            ):
                case "assign":
                    lines += [f"{self.pick('ab')} = {value}"]
                case "name":
                    names.append(f"t{self.random.randrange(10**6)}")
                    lines += [f"{names[-1]} = {value}"]
                case "flag":
                    lines += [f"flag = bool({self.test(names)})"]
                case "jump":
                    jump = self.pick([self.leave(names), self.leave(names), ["continue"]])
                    lines += [f"if {self.test(names)}:", *indent(jump)]
                case "branch":
                    lines += [f"if {self.test(names)}:", *indent(self.block(names, depth + 1))]
                    other = self.pick([[], self.block(names, depth + 1), self.leave(names)])
                    lines += ["else:", *indent(other or ["pass"])]
        return lines

    def kernel(self) -> str:
        ranges = ["n", "a & 15", "i % 5, 12", "b % 20, 2, -1", "x[i % 64] % 9"]
        whiles = ["while k < n and a != b:", "while k < a % 11:", "while k < x[i % 64] % 9:"]
        head = self.pick([["k = 0", each, "    k += 1"] for each in whiles] + [None] * 3)
        head = head or [f"for k in range({self.pick(ranges)}):"]
        loop = [*head, *indent(self.block(["a", "b", "k"], 0))]
        for _ in range(self.pick([0, 1, 2])):
            inner = indent(["c = b + 1", *loop, "a = a + c & 255"])
            loop = self.pick(
                [
                    ["if b & 3:", *inner, "else:", "    a = 9"],
                    ["if a & 3 == 0:", "    b = 2", "else:", *inner],
                    ["if 3 < i < 90:", *inner],
                    ["for _ in range(n - 11):", *inner],
                ]
            )
        body = ["a, b, flag = x[i % 64] & 255, i & 255, i % 3 == 0", *loop]
        result = "a + 256 * b + 65536 * int(flag)"
        lines = ["def kernel(x, out, n):", "    i = pk.global_id(0)"]
        lines += ["    pk.barrier()"] * bool(self.group_size)
        if self.in_helper:
            helper = ["def helper(x, out, n, i):", *indent([*body, f"return {result}"])]
            lines = [*helper, *lines, "    out[i, 0] = helper(x, out, n, i)"]
            return "\n".join([*lines, ""])
        return "\n".join([*lines, *indent([*body, f"out[i, 0] = {result}"]), ""])


def check(seed: int) -> bool:
    """Says whether the loop was masked."""
    loops = Loops(seed)
    text, size = loops.kernel().replace("def kernel", "@pk.kernel\ndef kernel"), loops.group_size
    launch = {"groups": (3,), "group_size": size} if size else {"ndrange": (300,)}
    x, out = ({"type": "int32", "shape": s, "layout": "contiguous"} for s in ((64,), (300, 3)))
    program = Program(text, [x, out, 13], launch, seed=seed)
    memory, source = run_program(program, program.translated())
    assert_leaves(program, memory)
    return is_masked(source)


@pytest.mark.parametrize(
    "seeds", [range(12, 28), pytest.param(range(28, 400), marks=pytest.mark.slow)]
)
def test_random_loops(seeds):
    assert sum(map(check, seeds)) > len(seeds) // 3
