"""Random race-free kernels full of guards, loops, jumps and waits, and Python to run them."""

import functools
import itertools
import math
import operator
import random
import re
import types
from dataclasses import dataclass, replace

import numpy as np

X_SIZE = 64
COLUMNS = 4  # of `out`, which has a row for each work-item

CELL = np.dtype([("tag", "u1"), ("a", "i4"), ("b", "i4")])  # packed

HELPERS = f"""
import typing

class Line(typing.NamedTuple):
    a: np.int32
    b: np.int32

    def then(self, other):
        return Line(self.a * other.a & 1023, (self.b * other.a + other.b) & 1023)

def compose(left, right):
    return left.then(right)

def ordered(line, x):
    if line.a < line.b:
        return line, x[line.a % {X_SIZE}]
    return Line(line.b, line.a), 3

def exchange(s, lid, size, value, skip):
    if skip:
        return value
    s[lid] = value
    pk.barrier()
    other = s[(lid + 1) % size]
    pk.barrier()
    if other & 1:
        return other >> 1
    return other

def search(x, first, wanted):
    for k in range(12):
        if x[(first + k) % {X_SIZE}] & 3 == wanted & 3:
            return k
    return -1
"""


@dataclass(frozen=True)
class Scope:
    uniform: tuple[str, ...]
    sloped: tuple[str, ...]  # ids, and what steps with them
    together: bool = True  # the whole group gets here
    loop: str | None = None  # "calm" if the group agrees on its rounds, else "wild"
    in_calm_loop: bool = False
    depth: int = 0


class Writer:
    def __init__(self, seed: int, structs: bool = False) -> None:
        """With `structs` come fences, wide accesses and the operations of groups and subgroups."""
        self.structs = structs
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.names = (f"t{n}" for n in itertools.count())
        self.group_size = self.pick([None, None, (20,), (32,), (3, 17), (6, 1), (2, 2, 5)])
        if structs and self.random.random() < 0.5:
            self.group_size = self.pick([(96,), (2, 32), (2, 64)])
        self.extent = self.pick([(70,), (3, 37), (2, 3, 11)])
        if self.group_size:
            self.extent = (2,) * (len(self.group_size) - 1) + (self.pick([2, 5]),)

    def kernel(self) -> str:
        axes = range(len(self.extent))
        lines = ["row = 0"]
        for axis in axes:
            lines += [f"row = row * pk.global_size({axis}) + pk.global_id({axis})"]
        lines += ["i = pk.global_id(0)", f"j = pk.global_id({axes[-1]})"]
        lines += ["u0 = n", "u1 = x[1]", "v0 = x[row % 64]", "v1 = 1", "v2 = j"]
        lines += ["p = pk.private(4, np.int32)", "for k in range(4):", "    p[k] = k"]
        lines += ["front = out[row, :2]", "back = out[row, 2:]", "own = p[1:]"]
        scope = Scope(("n", "u0", "u1"), ("i", "j", "j"))
        if self.group_size:
            lines += [f"s = pk.shared({math.prod(self.group_size)}, np.int32)"]
            lines += ["lid = pk.local_linear_id()", "g = pk.group_id(0)"]
            scope = Scope((*scope.uniform, "g"), (*scope.sloped, "lid"))
        if self.structs:
            lines += ["q0 = Line(v0, j)", "q1 = Line(n, 2)", "qs = pk.private(2, Line)"]
            lines += ["qs[0] = q0", "qs[1] = q1"]
        if self.random.random() < 0.5:
            lines += ["for k in range(j, 200 + n, pk.global_size(0) + 40):", "    v1 += x[k % 64]"]
        lines += self.block(scope, 7)[0]
        lines += ["out[row, 0] += v0 + 3 * v1 + 5 * v2 + 7 * u0 + 11 * u1 + p[v0 & 3]"]
        lines += ["cells[row].a += q0.a + 3 * q0.b + 5 * q1.a + 7 * q1.b + qs[1].b"] * self.structs
        text = "\n".join(indent(lines))
        if (
            self.random.random() < 0.8
        ):  # a private array that is viewed, or indexed by data, stops cuts
            text = re.sub(r"p\[v(\d) & 3\]", r"p[\1]", text).replace("own[0]", "p[1]")
            text = re.sub("own = .*", "pass", text)
        return f"{HELPERS}\ndef kernel(x, out, cells, n):\n{text}\n"

    def level(self, scope: Scope) -> str:
        name, number = self.pick(scope.uniform), self.random.randrange(24)
        return self.pick([f"{number}", f"{name} % 29", f"x[{name} % 64] % 23", f"{name} % 7 - 2"])

    def slope(self, scope: Scope) -> str:
        name, level = self.pick(scope.sloped), self.level(scope)
        return self.pick([name, name, f"{name} + {level}", f"{level} - {name}", f"3 * {name} - 4"])

    def value(self, scope: Scope) -> str:
        def term() -> str:
            v, test = f"v{self.random.randrange(3)}", self.guard(scope)
            choices = [v, v, self.level(scope), self.slope(scope), f"x[({v}) % 64]", f"p[{v} & 3]"]
            choices += ["q0.a", "q1.b", "qs[0].b", "cells[row].b"] * self.structs
            return self.pick([*choices, f"x[j % 64] if {test} else {v}", "back[0]"])

        return f"(({term()}) {self.pick('+-^')} 3 * ({term()})) & 1023"

    def guard(self, scope: Scope, depth: int = 0) -> str:
        slope, level, other = self.slope(scope), self.level(scope), self.level(scope)
        sign = self.pick(["<", "<=", ">", ">=", "==", "!="])
        if depth < 2 and self.random.random() < 0.3:
            left, right = self.guard(scope, depth + 1), self.guard(scope, depth + 1)
            right = self.pick([right, right, "v0 & 1 == 0", self.agreed(scope)])
            return self.pick([f"({left}) and ({right})", f"({left}) or ({right})", f"not ({left})"])
        chained = f"{other} < {slope} <= {level} + 9"
        return self.pick([f"{slope} {sign} {level}", f"{level} {sign} {slope}", chained])

    def agreed(self, scope: Scope) -> str:
        return f"({self.pick(scope.uniform)} + {self.level(scope)}) % 3 {self.pick(['==', '!='])} 0"

    def block(self, scope: Scope, length: int) -> tuple[list[str], bool]:
        """Some statements, and whether the group is still together after them."""
        lines = []
        for _ in range(length):
            more, scope = self.statement(scope)
            lines += more
        return lines, scope.together

    def statement(self, scope: Scope) -> tuple[list[str], Scope]:
        kinds = ["simple"] * 3 + ["name", "jump"] + ["branch", "loop"] * 2 * (scope.depth < 3)
        kinds += ["uniform"] * scope.together + ["barrier"] * 2 * scope.together * bool(
            self.group_size
        )
        kinds += ["jump", "barrier"] * 3 * bool(scope.together and scope.loop and self.group_size)
        if self.structs:
            kinds += ["struct"] * 4 + ["collective"] * 2 * bool(scope.together and self.group_size)
        return getattr(self, f"_{self.pick(kinds)}")(scope)

    def line(self, scope: Scope, depth: int = 0) -> str:
        q, value = self.pick(["q0", "q1"]), self.value(scope)
        choices = [q, f"Line({q}.b, {q}.a)", f"Line({value}, {q}.a)", f"{q}._replace(b={value})"]
        choices += ["qs[0]", "qs[1]", "Line(qs[1].b, qs[1].a)", "Line(cells[row].b, cells[row].a)"]
        if depth < 2 and self.random.random() < 0.4:
            left, right = self.line(scope, depth + 1), self.line(scope, depth + 1)
            test = self.pick([self.guard(scope), "q0.a < q1.b"])
            return self.pick([f"{left}.then({right})", f"({left} if {test} else {right})"])
        return self.pick(choices)

    def _struct(self, scope):
        q, v = self.pick(["q0", "q1"]), f"v{self.random.randrange(3)}"
        line, value, member = self.line(scope), self.value(scope), self.pick("ab")
        choices = [f"{q} = {line}"] * 3 + [f"qs[{self.pick('01')}] = {line}"] * 2
        choices += [f"qs[1].{member} = {value}", f"cells[row].{member} = {value}"]
        choices += ["q0, q1 = q1, q0", f"{q}, {v} = ordered({line}, x)", "pk.fence()"]
        choices += [f"pk.atomic_store(out, (row, 2), {value})"]
        choices += [f"{v} = pk.atomic_load(out, (row, 2)) & 255"]
        choices += [f"v1, v2 = pk.load_vec(x, {v} % 60, 2)"]
        choices += [f"pk.store_vec(back, 0, ({value}, back[0]))"]
        return [self.pick(choices)], scope

    def _collective(self, scope):
        q, line, number = self.pick(["q0", "q1"]), self.line(scope), self.random.randrange(6)
        calls = [f"group_broadcast({line}, {number})", f"shuffle({line}, v0 & 3)"]
        calls += [f"shuffle_{way}({line}, {number})" for way in ("up", "down", "xor")]
        for name in ("group_reduce", "group_scan", "subgroup_reduce", "subgroup_scan"):
            calls += [f"{name}(compose, {line})"]
        return [f"{q} = pk.{self.pick(calls)}"], scope

    def _simple(self, scope):
        v, value = f"v{self.random.randrange(3)}", self.value(scope)
        choices = [f"{v} = {value}"] * 4 + [f"out[row, {self.random.randrange(4)}] += {value}"] * 3
        choices += [f"p[{v} & 3] = {value}", f"front[1] ^= {value}", "front, back = back, front"]
        choices += [f"{v} = search(x, {self.level(scope)}, {value})", f"own[0] = {value}"]
        rounds = self.pick(["16", "11", f"{self.level(scope)}, 19", "1, 70, x[2] % 9 + 20"])
        choices += [f"for k in range({rounds}): {v} = ({v} * 3 + x[j % 64] + k) & 1023"]
        choices += [f"own = p[{v} & 1 :]", f"{v} = pk.atomic_add(out, (row, 1), {value}) & 255"]
        return [self.pick(choices)], scope

    def _name(self, scope):
        name = next(self.names)
        if self.random.random() < 0.5:
            return [f"{name} = {self.level(scope)}"], replace(scope, uniform=(*scope.uniform, name))
        return [f"{name} = {self.slope(scope)}"], replace(scope, sloped=(*scope.sloped, name))

    def _uniform(self, scope):
        name = self.pick(["u0", "u1", "n"])
        return [f"{name} = ({name} * 5 + {self.level(scope)}) & 255"], scope

    def _barrier(self, scope):
        size, value = math.prod(self.group_size), self.value(scope)
        v = f"v{self.random.randrange(3)}"
        wait = "pk.barrier()"
        choices = [
            [wait],
            [f"{v} = exchange(s, lid, {size}, {value}, {self.agreed(scope)})"],
            [f"s[lid] = {value}", wait, f"{v} = s[{size - 1} - lid]", wait],
            [f"s[lid] = {value}", wait, "u1 = s[1]", wait],
            [f"s[0] = {self.level(scope)}", "u0 = s[0]", wait],
            ["s[0] = 0", wait, f"pk.atomic_add(s, 0, {value})", wait, "u0 = s[0] & 255", wait],
            [f"{v} = {self.level(scope)}", f"u1 = pk.uniform({v})"],
        ]
        return self.pick(choices), scope

    def _jump(self, scope):
        agreed = scope.together and self.random.random() < 0.5
        jumps = ["return"] * ((agreed or not scope.in_calm_loop) and self.random.random() < 0.3)
        jumps += ["continue"] * 2 * bool(scope.loop)
        jumps += ["break"] * 2 * (scope.loop == "wild" or (agreed and scope.loop == "calm"))
        if not jumps:
            return self._simple(scope)
        test = f"{self.agreed(scope)} and {self.agreed(scope)}" if agreed else self.guard(scope)
        jump = self.pick(jumps)
        lines = [f"if {test}:", f"    out[row, 3] += {self.value(scope)}", f"    {jump}"]
        return lines, replace(scope, together=agreed)

    def _branch(self, scope):
        test = self.pick([self.agreed(scope), self.guard(scope), self.guard(scope), "v1 & 2"])
        together = scope.together and test.startswith("(") and not re.search(r"and|or", test)
        inner = replace(scope, together=together, depth=scope.depth + 1)
        lines = []
        for header in [f"if {test}:", "else:"][: self.pick([1, 2])]:
            lines += [header, *indent(self.block(inner, self.pick([1, 2, 3]))[0])]
        return lines, self.after(scope, lines)

    def _loop(self, scope):
        k, start, level = next(self.names), self.pick(scope.sloped), self.level(scope)
        count, step = f"({level}) % 4", "(x[2] % 9 + 20)"
        agreed = [f"{count}", "3", f"{count}, -1, -1", "11" if scope.depth > 1 else "2"]
        own = [f"{start}, 60 + {level}, 27", f"{start}, 60, {step}", f"{start}, -30, -{step}"]
        own += ["j, 150, pk.global_size(0) + 50"] * 3
        own += [f"{start} - 1, {start} + 2", "v0 & 3", f"{start}, {level}, (n % 2 * 2 - 1) * 27"]
        is_agreed = self.random.random() < 0.6
        head, tail = [f"for {k} in range({self.pick(agreed if is_agreed else own)}):"], []
        if self.random.random() < 0.3:
            head = [f"{k} = {count}", f"while {k} > 0:", f"    {k} -= 1"]
            if not is_agreed:
                head, tail = [f"{k} = {start}", f"while {k} < 60:"], [f"{k} += 27"]
        calm = is_agreed and scope.together and self.random.random() < 0.7
        inner = replace(
            scope,
            together=calm,
            loop=None if tail else "calm" if calm else "wild",
            in_calm_loop=calm or scope.in_calm_loop,
            depth=scope.depth + 1,
            **{"uniform": (*scope.uniform, k)} if is_agreed else {"sloped": (*scope.sloped, k)},
        )
        head += ["    pk.barrier()"] * bool(calm and self.group_size and self.random.random() < 0.5)
        lines = head + indent(self.block(inner, self.pick([1, 2, 3]))[0] + tail)
        return lines, self.after(scope, lines, ("return",))

    def after(self, scope, lines, jumps=("return", "continue", "break")) -> Scope:
        """Any jump may have parted the group."""
        parted = any(line.strip() in jumps for line in lines)
        return replace(scope, together=scope.together and not parted)


def indent(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def interpret(text: str, extent, group_size, *arguments) -> None:
    """Runs a kernel as Python: each work-item is a generator that yields at barriers."""
    text = text.replace("pk.barrier()", "yield").replace("= exchange(", "= yield from exchange(")
    text = re.sub(r"= (pk\.(group_[rsb]|subgroup_|shuffle))", r"= yield from \1", text)
    text = re.sub(r"(qs\[1\])\.(\w) = (.*)", r"\1 = \1._replace(\2=\3)", text)
    text = text.replace("pk.private(2, Line)", "[None, None]")
    namespace = {"np": np}
    exec(text.replace("def kernel(", "def kernel(pk, ") + "    yield\n", namespace)
    sizes = group_size or (1,) * len(extent)
    for group in np.ndindex(*extent):
        shared = np.zeros(math.prod(sizes), np.int32)
        offered = [None] * len(shared)
        items = [
            namespace["kernel"](
                _intrinsics(extent, sizes, group, local, shared, offered), *arguments
            )
            for local in np.ndindex(*sizes)
        ]
        for _ in itertools.zip_longest(*items):
            pass


def _collectives(lid, offered):
    def among(width, choose):
        def collective(*arguments):
            offered[lid] = next(each for each in arguments if isinstance(each, tuple))
            yield
            result = choose(offered[lid - lid % width :][:width], lid % width, *arguments)
            yield
            return result

        return collective

    def reduce(values, own, op, value):
        return functools.reduce(op, values)

    def scan(values, own, op, value):
        return functools.reduce(op, values[: own + 1])

    def shuffle(source):
        def choose(values, own, value, number):
            return values[k] if 0 <= (k := source(own, number)) < len(values) else value

        return choose

    return {
        "group_reduce": among(len(offered), reduce),
        "group_scan": among(len(offered), scan),
        "group_broadcast": among(len(offered), shuffle(lambda own, number: number)),
        "subgroup_reduce": among(32, reduce),
        "subgroup_scan": among(32, scan),
        "shuffle": among(32, shuffle(lambda own, number: number)),
        "shuffle_up": among(32, shuffle(operator.sub)),
        "shuffle_down": among(32, shuffle(operator.add)),
        "shuffle_xor": among(32, shuffle(operator.xor)),
    }


def _intrinsics(extent, sizes, group, local, shared, offered):
    lid = int(np.ravel_multi_index(local, sizes))

    def atomic_add(array, index, value):
        old = array[index]
        array[index] += value
        return old

    return types.SimpleNamespace(
        global_id=lambda axis: group[axis] * sizes[axis] + local[axis],
        global_size=lambda axis: extent[axis] * sizes[axis],
        group_id=lambda axis: group[axis],
        local_linear_id=lambda: lid,
        shared=lambda shape, dtype: shared,
        private=np.zeros,
        uniform=lambda value: value,
        atomic_add=atomic_add,
        atomic_load=operator.getitem,
        atomic_store=operator.setitem,
        fence=lambda: None,
        load_vec=lambda array, index, n: tuple(array[index : index + n]),
        store_vec=lambda array, index, v: operator.setitem(array, slice(index, index + len(v)), v),
        **_collectives(lid, offered),
    )
