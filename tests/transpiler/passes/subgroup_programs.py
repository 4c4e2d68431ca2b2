"""Random kernels whose control differs from one subgroup to the next, and their reference.

A program is written twice: as a kernel, and as NumPy code that runs one subgroup at a time with an
array for each value that varies by lane.
"""

import itertools
import random
import re

import numpy as np

OPERATIONS = (
    "pk.shuffle(v, {u} % 11)",
    "pk.shuffle(v, v % 9 - 1)",
    "pk.shuffle_up(v, {u} % 4)",
    "pk.shuffle_down(v + x[{u} % 8], 1)",
    "pk.shuffle_xor(v, {u} % 8)",
    "pk.subgroup_scan(operator.add, v)",
    "pk.subgroup_scan(last, v)",
    "pk.subgroup_reduce(max, v)",
)
AGREED = (
    "pk.popcount(pk.ballot(v % 3 == {u} % 3))",
    "pk.subgroup_reduce(operator.add, v) % 7",
    "pk.shuffle(v, 0) % 5",
    "({u} * 3 + {u}) % 7",
    "x[{u} % 8]",
)


class Program:
    """`kernel(x, out, n)`. `g` is the same in a whole group, `a` and `b` in a subgroup, and `v`
    differs by lane. Every loop ends."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.helpers = 0
        self.lines = ["def last(p, q):", "    return q"]
        for index in range(2):
            self.lines += [f"def helper{index}(x, out, i, g, a, b, v):"]
            self.function(3, "return a, v")
            self.helpers += 1
        self.lines += [
            "def kernel(x, out, n):",
            "    i, g, a, b = pk.global_id(), n + pk.group_id(), pk.subgroup_id(), n",
            "    v = i * 7 + pk.lane_id()",
        ]
        self.function(6, "return")
        self.body = "\n".join(self.lines) + "\n"
        self.text = "import operator\n" + self.body

    def function(self, length, leave):
        self.leave = leave
        self.block(1, length, in_loop=False)
        self.lines += ["    out[i] = (out[i] * 3 + v + a + b) % 1009", f"    {leave}"]

    def filled(self, *choices):
        return re.sub("{u}", lambda _: self.random.choice("aabg"), self.random.choice(choices))

    def condition(self):
        return self.filled("{u} % 2 == 0", "{u} % 3 != 1", "{u} > {u}", "pk.ballot(v % 13 == 0)")

    def block(self, depth, length, in_loop):
        for _ in range(self.random.randint(max(1, length - 2), length)):
            self.statement(depth, in_loop)
        if depth > 1 and self.random.random() < 0.25:
            self.lines.append("    " * depth + self.jump(in_loop))

    def jump(self, in_loop):
        return self.random.choice([self.leave, *["break", "continue"] * 2 * in_loop])

    def statement(self, depth, in_loop):
        def line(text, extra=0):
            self.lines.append("    " * (depth + extra) + text)

        name = self.random.choice("ab")
        kinds = ["exchange", "exchange", "agree", "store", "leave", "call", "barrier"]
        match self.random.choice([*kinds, *["if", "if", "for", "while"] * (depth < 4)]):
            case "exchange":
                line(f"v = (v + {self.filled(*OPERATIONS)}) % 1009")
            case "agree":
                line(f"{name} = {self.filled(*AGREED, 'g', '2')}")
            case "store":
                line("out[i] = (out[i] * 5 + v) % 1009")
            case "barrier":
                line("pk.subgroup_barrier()")
            case "leave":
                line(f"if {self.condition()}:")
                line(self.jump(in_loop), 1)
            case "call" if self.helpers:
                arguments = self.filled("x, out, i, g, {u}, {u}, v", "x, out, i, g, x[a % 8], 1, v")
                line(f"{name}, v = helper{self.random.randrange(self.helpers)}({arguments})")
            case "call":
                line("g += 0")
            case "if":
                line(f"if {self.condition()}:")
                self.block(depth + 1, 3, in_loop)
                if self.random.random() < 0.5:
                    line("else:")
                    self.block(depth + 1, 2, in_loop)
            case "for":
                bounds = self.filled(
                    "3", "{u} % 4", "{u} % 3, 0, -1", "0, {u} % 5 - 2, {u} % 2 * 2 - 1"
                )
                line(f"for k{depth} in range({bounds}):")
                line(f"v = v + k{depth}", 1)
                self.block(depth + 1, 3, True)
            case "while":
                line(f"fuel{depth} = 3")
                line(f"while fuel{depth} > 0 and {self.condition()}:")
                line(f"fuel{depth} -= 1", 1)
                self.block(depth + 1, 3, True)

    def expected(self, x, n, groups, items, width):
        out = np.zeros(groups * items, np.int64)
        for group in range(groups):
            for first in range(0, items, width):
                count = min(width, items - first)
                names = {"pk": Subgroup(group, first // width, group * items + first, count)}
                exec(self.text, names)
                names["kernel"](x.astype(np.int64), out, n)
        return out


class Subgroup:
    """What `pk` is to the lanes of one subgroup, in step."""

    def __init__(self, group, index, first, count):
        self.lanes = np.arange(count)
        self.global_id = lambda: first + self.lanes
        self.group_id = lambda: group
        self.subgroup_id = lambda: index
        self.lane_id = lambda: self.lanes
        self.subgroup_barrier = lambda: None
        self.popcount = int.bit_count

    def shuffle(self, v, source):
        if isinstance(source, int) and source == 0:
            return v[0]
        exists = (source >= 0) & (source < len(v))
        return v[np.where(exists, source, self.lanes)]

    def shuffle_up(self, v, delta):
        return self.shuffle(v, self.lanes - delta)

    def shuffle_down(self, v, delta):
        return self.shuffle(v, self.lanes + delta)

    def shuffle_xor(self, v, mask):
        return self.shuffle(v, self.lanes ^ mask)

    def ballot(self, votes):
        return sum(1 << int(lane) for lane in self.lanes[votes])

    def subgroup_scan(self, op, v):
        return np.array(list(itertools.accumulate(v, op)))

    def subgroup_reduce(self, op, v):
        return self.subgroup_scan(op, v)[-1]
