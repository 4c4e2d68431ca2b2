"""Random integer kernels, dense in what passes get wrong: signs, jumps, rebinding and views."""

import random

import numpy as np

NAMES = "abcd"
ITEMS = 8  # in each array


def launches(seed):
    generator = np.random.default_rng(seed)
    for global_id in range(6):
        arrays = {name: generator.integers(-9, 9, ITEMS).tolist() for name in ("x", "y", "out")}
        yield {**arrays, "n": int(generator.integers(-9, 9))}, global_id


class Program:
    """The text of `kernel(x, y, out, n)` and its helpers. Every loop ends."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.helpers = 0
        self.lines = ["import numpy as np", "import polykern as pk", "SIZE = 4"]
        self.lines += ["def pick(c, p, q):", "    return p if c > 0 else q"]
        for index in range(2):
            self.lines += [f"def helper{index}(a, b, p, out):", "    c, d, q = a + 1, b & 3, out"]
            self.function(4, lambda: f"return {self.value(1)}, {self.value(1)}")
            self.helpers += 1
        self.lines += [
            "def kernel(x, y, out, n):",
            "    a, b, c, d = pk.global_id(), n, x.shape[0], x[1]",
            f"    p, q = x, {self.one_of('y', 'out')}",
        ]
        self.function(10, lambda: "return")
        self.text = "\n".join(self.lines) + "\n"

    def function(self, length, leave):
        self.leave = leave
        self.block(1, length, in_loop=False)
        for position, name in enumerate(self.random.sample(NAMES, 2)):
            self.lines.append(f"    out[{position}] += {name}")
        self.lines.append(f"    {leave()}")

    def one_of(self, *choices):
        return self.random.choice(choices)

    def name(self):
        return self.random.choice(NAMES)

    def value(self, depth=2):
        if depth == 0:
            return self.one_of(self.name(), self.name(), f"({self.name()} & 7)")
        a, b = self.value(depth - 1), self.value(self.random.randrange(depth))
        k = self.one_of(1, 2, 3, 4, 5, -1, -2, -3, "SIZE")
        divisor = self.one_of(k, k, f"(abs({b}) + 1)", f"({b} | 1)")
        return self.one_of(
            f"({a} {self.one_of(*'+-&|^')} {self.one_of(b, k)})",
            f"({a} {self.one_of(*'+-*')} {k})",
            f"({a} // {divisor})",
            f"({a} % {divisor})",
            f"{self.one_of('min', 'max')}({a}, {self.one_of(b, k)})",
            f"({a} if {self.condition()} else {b})",
            self.one_of(f"abs({a})", f"(-{a})", f"(~{a})", f"({a} >> 1)", f"({a} << 1)"),
            f"np.int32(np.{self.one_of('int8', 'uint8', 'uint32')}(np.int32({a} * 37)))",
            f"{self.one_of(*'pq')}[{a} % 4]",
        )

    def condition(self):
        def comparison():
            symbol = self.one_of("<", "<=", ">", ">=", "==", "!=")
            return f"{self.name()} {symbol} {self.one_of(self.name(), -1, 0, 0, 1, 2)}"

        first, second = comparison(), comparison()
        return self.one_of(
            first, first, f"not {first}", f"{first} and {second}", f"{first} or {second}"
        )

    def block(self, depth, length, in_loop):
        for _ in range(self.random.randint(1, length)):
            self.statement(depth, in_loop)

    def statement(self, depth, in_loop):
        def line(text, extra=0):
            self.lines.append("    " * (depth + extra) + text)

        first, second = self.random.sample(NAMES, 2)
        kinds = ["assign"] * 3 + ["swap", "store", "store", "view", "leave", "call"]
        match self.one_of(*kinds, *["if", "if", "for", "while"] * (depth < 4)):
            case "assign":
                line(f"{first} {self.one_of('=', '=', '+=', '-=')} {self.value()}")
            case "swap":
                line(f"{first}, {second} = {self.one_of(second, self.value(1))}, {first}")
            case "store":
                line(f"{self.one_of('out', 'q')}[{self.value(1)} % 4] = {self.value()}")
            case "view":
                line(self.one_of("p, q = q, p", "q = out[2:]", "p = q", f"p = pick({first}, p, q)"))
            case "leave":
                line(f"if {self.condition()}:")
                line(self.one_of(self.leave(), *["break", "continue"] * 2 * in_loop), 1)
            case "call":
                helper = self.random.randrange(self.helpers) if self.helpers else None
                call = f"helper{helper}({self.value(1)}, {self.value(1)}, p, out)"
                line(f"{first}, {second} = {call if self.helpers else f'{second}, {second}'}")
            case "if":
                line(f"if {self.condition()}:")
                self.block(depth + 1, 3, in_loop)
                if self.random.random() < 0.5:
                    line("else:")
                    self.block(depth + 1, 2, in_loop)
            case "for":
                step = self.one_of(1, -1, 2, f"{second} % 3 + 1", f"{second} % 4 * 2 - 3")
                start, stop = (f"{self.name()} % 7 - {self.one_of(0, 3)}" for _ in range(2))
                line(f"{second} = {stop}")
                line(f"for {self.one_of(first, f'k{depth}')} in range({start}, {second}, {step}):")
                self.block(depth + 1, 3, True)
            case "while":
                line(f"fuel{depth} = 3")
                line(f"while fuel{depth} > 0 and ({self.condition()}):")
                line(f"fuel{depth} -= 1", 1)
                self.block(depth + 1, 3, True)
