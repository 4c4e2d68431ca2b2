"""The loops of the style `BOUNDS`. Their bodies come from `accesses.py`."""

from tests.support.random_kernels.indices import LARGE, Indices, python_int
from tests.support.random_kernels.scopes import Scope, Table
from tests.support.random_kernels.statements import indent

LOOPS = ["walk"] * 4 + ["span"] * 3 + ["strided", "far", "carry", "counting_while"] * 2
LOOPS += ["halve", "double", "search", "scan", "segment", "flat", "items", "settle", "find"]


class Loops(Indices):
    def loop(self, scope: Scope, kind: str = "wild", counter: str = "", modest=True) -> Scope:
        inner = scope.inner(loop=kind)
        inner.names += [python_int(counter, modest)] * bool(counter)
        return inner

    def short(self, scope: Scope) -> tuple[Table, int, str]:
        """An axis that a loop can go along."""
        if scope.in_kernel and any(table.text == "vast" for table in scope.tables):
            return scope.tables[0], 0, "len(x)"
        return self.target(scope) if scope.in_kernel else (scope.tables[0], 0, "min(len(table), 9)")

    def ranging(self, scope: Scope, bounds: str, table: Table, axis: int, modest=True) -> list[str]:
        """Its body indexes with the counter, and so may the statement after it."""
        k = self.fresh("k")
        inner = self.loop(scope, "wild", k, modest)
        index = self.pick(*[k] * 4, f"{k}{self.off()}", f"-1 - {k}", self.varying(inner, 1))
        body = self.perhaps_more(inner) + self.access(inner, table, index, axis)
        rounds = self.pick(*["range({})"] * 7, "reversed(range({}))").format(bounds)
        rounds = f"(-1, 0, {self.modest(scope)})" if self.chance(0.04) else rounds
        lines = [f"for {k} in {rounds}:", *indent(body + self.perhaps_more(inner, 0.2))]
        if self.chance(0.15):
            lines = [f"{k} = 0"] * self.chance(0.6) + lines
            lines += self.access(scope, table, f"{k}{self.off()}", axis)
        return lines

    def step(self, scope: Scope) -> str:
        return self.pick(2, 3, 4, self.modest(scope), f"abs({self.modest(scope)}) + 1")

    def _walk(self, scope):
        table, axis, size = self.short(scope)
        end, start, step = size + self.off(), self.modest(scope), self.step(scope)
        bounds = [end, end, f"{start}, {end}", f"0, {end}, {step}", f"{start}, {end}, {step}"]
        bounds += [f"{end} - 1, -1{self.off()}, -1", f"{end} - 1, {start}, -({step})"]
        bounds += [f"max({start} - 1, 0{self.off()}), min({start} + 2, {end})", f"-{size}, {end}"]
        return self.ranging(scope, self.pick(*bounds), table, axis)

    def _span(self, scope):
        a, b, step = self.modest(scope), self.modest(scope), self.step(scope)
        bounds = self.pick(a, a, f"{a}, {b}", f"{a}, {b}, {step}", f"{a}, {b}, -({step})", "-1, 2")
        return self.ranging(scope, bounds, *self.target(scope)[:2])

    def _strided(self, scope):
        if not scope.in_kernel:
            return self._walk(scope)
        table, axis, size = self.pick(self.short(scope), (self.totals, 0, "len(totals)"))
        step = self.items_text()
        step = self.pick(*[step] * 4, f"max({step} - 1, 1)", f"2 * {step}", "n")
        return self.ranging(scope, f"row, {size}{self.off()}, {step}", table, axis)

    def _segment(self, scope):
        if not scope.in_kernel:
            return self._span(scope)
        return self.ranging(scope, "starts[i], starts[i + 1]", *self.target(scope)[:2])

    def _far(self, scope):
        """A few rounds, near the ends of 32 bits or beyond."""
        k, edge, a = self.fresh("k"), self.pick(*LARGE[4:]), self.modest(scope)
        edge = self.pick(edge, edge, -edge, "big" if scope.in_kernel else edge)
        bounds = [f"{edge} - 3, {edge} + {a}", f"{edge} - {a}, {edge}, {self.pick(2, 3, 7)}"]
        bounds += [f"{a}, {edge}, abs({edge}) // 3 + 1", f"{edge}, -{edge}, -(abs({edge}) + 1)"]
        bounds += [f"{edge} + {a}, {edge} - 2, -3", f"{a}, {a} + 2, abs({edge}) + 1"]
        inner = self.loop(scope, "wild", k, modest=False)
        body = self.show(inner, self.varying(inner, 1)) + self.perhaps_more(inner)
        return [f"for {k} in range({self.pick(*bounds)}):", *indent(body)]

    def _flat(self, scope):
        """Rows and columns in one axis."""
        p, q, rows, width = self.fresh("k"), self.fresh("k"), self.modest(scope), self.modest(scope)
        table, axis, _ = self.target(scope)
        inner = self.loop(self.loop(scope, "wild", p), "wild", q)
        index = self.pick(f"{p} * {width} + {q}", f"{q} * {rows} + {p}", f"{p} - {q}")
        columns = self.pick(width, width, f"{width}{self.off()}", f"{p} + 1", f"{p}, {width}")
        body = [f"for {q} in range({columns}):", *indent(self.access(inner, table, index, axis))]
        return [f"for {p} in range({rows}):", *indent(body)]

    def _items(self, scope):
        if any(table.text == "vast" for table in scope.tables) or not scope.in_kernel:
            return self._span(scope)
        a, b, k, item = self.table(scope, 1), self.table(scope, 1), self.fresh("k"), self.fresh("e")
        head = self.pick(
            f"{k}, {item} in enumerate({a.text})",
            f"{k}, {item} in enumerate(reversed({a.text}), 1)",
            f"{k}, ({item}, _) in enumerate(zip({a.text}, {b.text}))",
        )
        inner = self.loop(scope, "wild", k)
        return [f"for {head}:", *indent(self.access(inner, b, self.pick(k, item)))]

    def _carry(self, scope):
        """A variable that each round may change: a position, or a sum that outgrows 32 bits."""
        table, axis, size = self.short(scope)
        large, k = self.pick(*LARGE[4:]), self.fresh("k")
        is_sum = self.chance(0.5)
        lines = self.bound(scope, "v", self.pick(0, 0, self.atom(scope), (large - 9) * is_sum))
        v, inner = self.latest(scope), self.loop(scope, "wild", k)
        terms = [1, 1, 2, k, self.atom(scope)]
        if is_sum:
            terms += [large // 4, f"{k} * {large // 8}", v, f"int({self.load(inner, 0).text})"]
        change = [f"{v} {self.pick('+=', '+=', '+=', '-=')} {self.pick(*terms)}"]
        if self.chance(0.4):
            change = [f"if {self.guard(inner)}:", *indent(change)]
        use = self.perhaps_more(inner) + ([] if is_sum else self.access(inner, table, v, axis))
        body = self.pick(change + use, use + change)
        lines += [f"for {k} in range({self.pick(size + self.off(), self.modest(scope))}):"]
        after = self.show(scope, v) if is_sum else self.access(scope, table, v + self.off(), axis)
        return lines + indent(body) + after * self.chance(0.7)

    def repeating(self, scope: Scope, start: str, test: str, change: str, modest=True) -> list[str]:
        """A `while` over one variable, for which `test` and `change` have `@`."""
        table, axis, size = self.short(scope)
        k = self.fresh("k")
        inner = self.loop(scope, "calm", k, modest)
        index = self.pick(k, k, k + self.off(), f"{self.named(scope)} + {k}", f"{k} - 1")
        use = self.access(inner, table, index, axis) if modest else self.show(inner, k)
        use = self.perhaps_more(inner) + use
        body = self.pick([*use, change], [*use, change], [change, *use])
        head = [f"while {test}:"]
        if self.chance(0.2):
            head = ["while True:", f"    if not ({test}):", "        break"]
        lines = [f"@ = {start}", *head, *indent(body)]
        lines += self.access(scope, table, k + self.off(), axis) if self.chance(0.25) else []
        return [line.replace("@", k).replace("$", size + self.off()) for line in lines]

    def _counting_while(self, scope):
        a, b = self.modest(scope), self.modest(scope)
        step = self.pick(1, 1, 2, f"abs({self.modest(scope)}) + 1")
        up = self.pick("@ < $", "@ <= $ - 1", "@ + 1 < $", f"@ < {b}", f"@ * @ < $ or @ < {b}")
        if self.chance(0.6):
            return self.repeating(scope, self.pick("0", a), up, f"@ += {step}")
        down = self.pick("@ >= 0", "@ > 0", f"@ > {b}", "@ >= -$")
        return self.repeating(scope, self.pick("$ - 1", "$", a), down, f"@ -= {step}")

    def _halve(self, scope):
        modest = self.chance(0.7)
        start = self.pick("$", "$ // 2", self.modest(scope)) if modest else self.varying(scope, 1)
        change = self.pick("@ //= 2", "@ >>= 1", "@ &= @ - 1", "@ = (@ - 1) // 2")
        return self.repeating(scope, start, self.pick("@ > 0", "@ > 1", "@ >= 1"), change, modest)

    def _double(self, scope):
        modest, change = self.chance(0.6), self.pick("@ *= 2", "@ <<= 1", "@ += @", "@ = 2 * @ + 1")
        far = self.pick(*LARGE[4:], "big" if scope.in_kernel else 1 << 33)
        test = f"@ {self.pick('<', '<=')} {'$' if modest else far}"
        start = self.pick("1", f"abs({self.modest(scope)}) + 1")
        return self.repeating(scope, start, test, change, modest)

    def _settle(self, scope):
        """A loop that goes on until an index is in bounds."""
        table, axis, size = self.target(scope)
        k, step = self.fresh("k"), f"max({size}, 1)"
        start, test, change = self.pick(
            (self.varying(scope, 1), f"{k} > 0 and {k} >= {size}{self.off()}", "//= 2"),
            (self.modest(scope), f"{k} >= {size}{self.off()}", f"-= {step}"),
            (self.modest(scope), f"{k} < 0{self.off()}", f"+= {step}"),
        )
        body = [f"{k} {change}", *self.perhaps_more(self.loop(scope))]
        lines = [f"{k} = {start}", f"while {test}:", *indent(body)]
        return lines + self.access(scope, table, k, axis)

    def _find(self, scope):
        """A position that a loop keeps, with a flag or a mark for having found none."""
        table, axis, size = self.short(scope)
        best, found, k = self.fresh("t"), self.fresh("found"), self.fresh("k")
        inner = self.loop(scope, "wild", k)
        hit = [f"{best} = {k}{self.off()}", f"{found} = True", *["break"] * self.chance(0.5)]
        lines = [f"{best}, {found} = {self.pick(-1, 0, size, self.atom(scope))}, False"]
        lines += [
            f"for {k} in range({size}):",
            f"    if {self.guard(inner)}:",
            *indent(indent(hit)),
        ]
        test = self.pick(found, f"not {found}", f"{best} >= 0", f"{best} != {size}", "True")
        return [*lines, f"if {test}:", *indent(self.access(scope.inner(), table, best, axis))]

    def _scan(self, scope):
        table = scope.tables[0]
        first = f"{table.text}[@{', 0' * (len(table.shape) - 1)}]"
        size, key = self.short(scope)[2], self.atom(scope)
        size = self.pick(size, f"min(len({table.text}), 30)") + self.off()
        test, change = self.pick(
            (f"@ < {size} and {first} != {key}", "@ += 1"),
            (f"@ >= 0{self.off()} and {first} > {key}", "@ -= 1"),
        )
        return self.repeating(scope, self.pick("0", self.modest(scope)), test, change)

    def _search(self, scope):
        table, low, high, middle = self.table(scope), *(self.fresh("k") for _ in range(3))
        size, is_closed = self.length(table) + self.off(), self.chance(0.4)
        mean = self.pick(f"({low} + {high}) // 2", f"{low} + ({high} - {low} >> 1)")
        element = self.subscript(scope, table, 0, first=middle)
        body = [f"{middle} = {mean}", f"if {element} < {self.atom(scope)}:"]
        body += [f"    {low} = {middle} + 1", "else:", f"    {high} = {middle}{' - 1' * is_closed}"]
        lines = [
            f"{low}, {high} = {self.pick(0, 0, self.modest(scope))}, {size}{' - 1' * is_closed}"
        ]
        lines += [f"while {low} <{'=' * is_closed} {high}:", *indent(body)]
        found = self.pick(low, high) + self.off()
        return lines + self.pick(self.show(scope, found), self.access(scope, table, found))
