"""The style `BOUNDS`: short kernels that are dense in what the analysis of integers reasons about.

Work-items share only what is never written, `totals` (which they only update, in one way) and
`marks` (where all write 1). So the results do not depend on their order.
"""

import math
import re

from tests.support.random_kernels.indices import INT, python_int
from tests.support.random_kernels.loops import LOOPS, Loops
from tests.support.random_kernels.programs import Program
from tests.support.random_kernels.promotion import Kind
from tests.support.random_kernels.scopes import Expr, Name, Scope, Table
from tests.support.random_kernels.statements import indent
from tests.support.random_kernels.styles import Style, cooperative, plain

COLUMNS = 3
BY_ROW = ("out", "own", "fine", "blocks", "lines")  # these have a row for each work-item
PAIR = ["class Pair(typing.NamedTuple):", "    a: np.int64", "    b: np.int64"]
_UPDATES = (("+=", "-="), ("+=",), ("+=",), ("|=",), ("^=",), ("&=",))


class Accesses(Loops):
    def program(self, statements: int, explicit: bool) -> Program:
        self.columns, self.updates = list(range(COLUMNS)), self.pick(*_UPDATES)
        scope = Scope([], [], in_kernel=True)
        lines = self.memory(scope) + self.ids(scope)
        lines += self.share(scope) if self.is_cooperative else []
        self.budget = statements
        while self.budget > 0:
            lines += self.statement(scope)
        for name in scope.names:
            lines += self.show(scope, name.value.text) if name.assignable else []
        return Program(*self.module(lines), self.launch, seed=self.random.getrandbits(32))

    def ids(self, scope: Scope) -> list[str]:
        if len(next(iter(self.launch.values()))) == 2:
            lines, names = ["i, j = pk.global_id()", "row = i * pk.global_size(1) + j"], "i j"
        else:
            lines, names = ["row = i = pk.global_id()"], "i i"
        if self.is_cooperative:
            lines, names = [*lines, "lid = pk.local_linear_id()"], f"pk.group_id(0) {names} lid"
        scope.names += [python_int(name, modest=True) for name in names.split()]
        return lines

    def memory(self, scope: Scope) -> list[str]:
        def given(name: str, type: str, *shape: int, values: str = "near") -> Table:
            self.array(name, type, *shape)
            self.parameters[name]["values"] = values
            return Table(name, Kind(type), (0,) * len(shape))

        def usual() -> str:
            return self.pick("int32", "int64")

        size = self.items + self.pick(0, 1, 4, 9)
        scope.tables += [given("x", usual(), size)] * 2
        others = [given("y", usual(), size + 1), given("grid", usual(), size, size - 1)]
        others += [given("keys", self.kind().name, size, values=self.pick("tame", "near", "wild"))]
        scope.tables += self.random.sample(others, self.pick(1, 1, 2))
        given("starts", "int32", size + 1)
        given("hashes", "uint64", size, values="wild")
        given("vast", "int32", size)
        self.parameters["vast"]["layout"] = "broadcast"
        given("out", "int64", self.items, COLUMNS)
        given("fine", "float32", self.items)
        given("marks", "int32", size)
        total = self.pick("int32", "int32", "int64", "uint32")
        self.totals, self.cells = given("totals", total, 3 * size), given(
            "cells", total, size, size
        )
        given("also", total, 3 * size)
        self.parameters |= {"n": self.pick(3, self.items, size), "m": self.pick(0, 1, 2, 3)}
        self.parameters |= {"big": 3, "huge": 2, "fraction": 0.7, "now": 1e9 + 3, "start": 1e9}
        self.parameters["scalar"] = {"type": (kind := self.kind()).name, "value": 2}
        if self.chance(0.15):
            scope.names += [Name(Expr("scalar", kind)), python_int("int(scalar)")]
        scope.names += [python_int(name, modest=True) for name in "nm"]
        scope.names += [python_int(name) for name in ("huge", "big") if self.chance(0.2)]
        scope.tables += [Table("vast", Kind("int32"), (0,))] * self.chance(0.05)
        if self.chance(0.1):
            self.definitions.append(f"TABLE = {tuple(self.random.choices(range(-2, 7), k=4))}")
            scope.tables.append(Table("TABLE", INT, (4,), is_array=False))
        if self.chance(0.15):
            own = given("own", usual(), self.items, 3)
            scope.tables += [own._replace(text="own[row]", shape=(0,), writable=True)] * 2
        if self.chance(self.style.private_arrays):
            scope.tables += [Table("mine", Kind("int64"), (4,), writable=True)] * 2
            return ["mine = pk.private(4, np.int64, fill=1)"]
        return []

    def load(self, scope: Scope, depth: int, table: Table | None = None) -> Expr:
        value = super().load(scope, depth, table)
        return Expr(f"np.int64({value.text})", Kind("int64")) if value.kind == INT else value

    def forms(self, scope: Scope) -> list[str]:
        forms = (
            ["read", "compute", "bind", "outgrow", "outgrow"] * 3
            + ["change"] * 2
            + ["slice", "claim", "table"]
        )
        forms += ["write"] * 3 * any(table.writable for table in scope.tables)
        forms += ["leave"] * (3 if scope.loop else 1) + ["perhaps"]
        if scope.in_kernel:
            forms += (
                ["tally", "apportion"] * 4
                + ["mark", "delegate", "switch", "record", "intrinsic"]
                + ["elapse"] * self.chance(0.3)
            )
        if scope.depth < 2:
            forms += ["guarded"] * 12 + ["branch"] * 2 * (self.budget > 0) + LOOPS
        return forms

    def show(self, scope: Scope, value: str) -> list[str]:
        """Lets an integer reach the results."""
        if not scope.in_kernel:
            return [f"result ^= int({value})"]
        if self.columns and not scope.depth:
            return [f"out[row, {self.columns.pop()}] = {value}"]
        return [f"out[row, 0] {self.pick('+=', '+=', '^=')} int({value})"]

    def perhaps_more(self, scope: Scope, chance: float = 0.4) -> list[str]:
        return self.statement(scope) if self.budget > 0 and self.chance(chance) else []

    def bound(self, scope: Scope, prefix: str, value: str, modest: bool = False) -> list[str]:
        """Names one of Python's ints. Later statements may change it, unless it is modest."""
        name = self.fresh(prefix)
        scope.names.append(python_int(name, modest)._replace(assignable=not modest))
        return [f"{name} = {value}"]

    def latest(self, scope: Scope) -> str:
        return scope.names[-1].value.text

    def access(self, scope: Scope, table: Table, k: str, axis: int = 0) -> list[str]:
        """Uses an index that should be about right for this axis."""
        place = self.subscript(scope, table, 0, **{"last" if axis else "first": k})
        if table in (self.totals, self.cells):
            return [self.updated(scope, place)]
        if table.writable and self.chance(0.5):
            return [f"{place} = {self.stored_int(scope, table, self.named(scope))}"]
        return self.show(scope, place)

    def stored_int(self, scope: Scope, table: Table, value: str) -> str:
        """`int(v)` may be an `int64`, which wraps into an `int32` where another int raises."""
        if table.kind.name != "int32":
            return value
        return self.pick(f"np.int32({value})", self.yielding(scope))

    def target(self, scope: Scope) -> tuple[Table, int, str]:
        """An axis to index, and its length."""
        is_update = scope.in_kernel and self.chance(0.15)
        table = self.pick(self.totals, self.totals, self.cells) if is_update else self.table(scope)
        axis = self.random.randrange(len(table.shape))
        return table, axis, self.length(table, axis)

    # Plain statements

    def _read(self, scope):
        if scope.in_kernel and self.chance(0.05):  # `int` of a `uint64` is still one
            k = self.pick("hashes[i]", "hashes[i] % 7", "hashes[i] - 1", "hashes[i] >> 61")
            return self.access(scope, self.table(scope), k)
        return self.show(scope, self.load(scope, self.pick(1, 1, 2)).text)

    def _compute(self, scope):
        return self.show(scope, self.any_int(scope, self.pick(2, 2, 3)))

    def _outgrow(self, scope):
        """A value that only just needs more than 32 bits, if it does."""
        a, b = self.named(scope), self.atom(scope)
        a = self.pick(a, a, f"({a} & 7)", f"({a} % 5)", f"min({a}, 4)", f"({a} - {b})")
        edge, wide = (1 << 31) - self.random.randrange(9), "big" if scope.in_kernel else b
        forms = [f"{a} + {edge}", f"-{edge} - {a}", f"{a} * {edge // 4}", f"{a} << 29"]
        forms += [f"{a} * {wide}", f"{wide} * {wide} + {a}", f"{wide} + {wide} - {a}"]
        value = f"({self.pick(*forms)})"
        uses = ["{}", "{}", "{} // 3", "{} % 7", "-{}", "abs({}) >> 1", "int({} > 0)", "max({}, 1)"]
        value = self.pick(*uses).format(value)
        return self.bound(scope, "v", value) if self.chance(0.3) else self.show(scope, value)

    def _bind(self, scope):
        if self.chance(0.75):
            return self.bound(scope, "v", self.integer(scope, self.pick(1, 1, 2)))
        value, name = self.typed_int(scope, 1), self.fresh("t")
        scope.names.append(Name(value._replace(text=name)))
        return [f"{name} = {value.text}", *self.show(scope, self.load(scope, 1).text)]

    def _change(self, scope):
        if not (names := [name.value.text for name in scope.names if name.assignable]):
            return self._bind(scope)
        v, other, value = self.pick(*names, names[-1]), self.pick(*names), self.integer(scope, 1)
        forms = [f"{v} += 1", f"{v} -= 1", f"{v} += {self.atom(scope)}", f"{v} = {value}"] * 2
        forms += [f"{v} *= {self.pick(2, -1, 3, 1000)}", f"{v} //= 2", f"{v} = max({v}, {value})"]
        forms += [f"{v} = ({v} * 31 + {value}) % {self.pick(5, 1000000007)}"]
        return [self.pick(*forms, f"{v}, {other} = {other}, {v} + {other}")]

    def _write(self, scope):
        table = self.pick(*(table for table in scope.tables if table.writable))
        value = self.stored_int(scope, table, self.varying(scope, 1))
        return [f"{self.load(scope, 0, table).text} {self.pick('=', '+=')} {value}"]

    def _mark(self, scope):
        return [f"marks[{self.near_index(scope, 'len(marks)', 1)}] = 1"]

    def _elapse(self, scope):
        value = self.pick("now - start", "(now - start) * fraction", "now / 3 - start / 3 + big")
        return [f"fine[row] = {value}"]

    def _claim(self, scope):
        table, axis, size = self.target(scope)
        k = self.any_int(scope, 1)
        test = self.pick(self.within(k, size)[0], self.guard(scope))
        return [f"assert {test}", *self.access(scope, table, k, axis)]

    def _perhaps(self, scope):
        """A variable that some paths do not assign."""
        name, value = self.fresh("t"), self.integer(scope, 1)
        test = self.guard(scope)
        heads = [f"if {test}:"] * 2 + [f"for _ in range({self.modest(scope)}):"]
        lines = [self.pick(*heads), f"    {name} = {value}"]
        use = self.access(scope, self.table(scope), name)
        return lines + self.pick(use, [f"if {self.pick(test, self.guard(scope))}:", *indent(use)])

    def _leave(self, scope):
        return [f"if {self.guard(scope)}:", f"    {self.jump(scope)}"]

    def jump(self, scope: Scope) -> str:
        """A "calm" loop steps at the end of its body, which `continue` would skip."""
        jumps = {None: [], "calm": ["break"] * 3, "wild": ["break", "continue"] * 2}[scope.loop]
        return self.pick(*jumps, "return" if scope.in_kernel else "return result")

    def _guarded(self, scope):
        """An index is tested, and used where the test has held, unless it has changed since."""
        table, axis, size = self.target(scope)
        k, lines = self.any_int(scope, self.pick(0, 1, 1, 2)), []
        if self.chance(0.4):
            lines = self.bound(scope, "v", f"int({k})")
            k = self.latest(scope)
        inside, outside = self.within(k, size)
        if self.chance(0.1):
            lines.append(f"{(name := self.fresh('fits'))} = {inside}")
            lines += self._change(scope) if self.chance(0.3) else []
            inside, outside = name, f"not {name}"
        elif self.chance(0.15):
            more, (a, b) = self.guard(scope, True), self.pick(("and", "or"), ("or", "and"))
            inside, outside = f"({inside}) {a} {more}", f"({outside}) {b} {more}"
        way = self.pick("if", "if", "if", "else", "jump", "jump", "choice", "and", "repair")
        if way in ("choice", "and") and table in scope.tables:
            place = self.subscript(scope, table, 0, **{"last" if axis else "first": k})
            forms = [f"int({place}) if {inside} else -1", f"-1 if {outside} else int({place})"]
            if way == "and":
                forms = [f"int(({inside}) and {place} > 2)", f"int(({outside}) or {place} > 2)"]
            return lines + self.show(scope, self.pick(*forms))
        if way == "repair" and lines and k == self.latest(scope):
            repair = self.pick("= 0", f"= {size} - 1{self.off()}", f"-= {size}", f"%= {size}")
            lines += [f"if {outside}:", f"    {k} {repair}"]
            return lines + self.access(scope, table, k, axis)
        inner = scope if way == "jump" else scope.inner()
        body = self._change(inner) if self.chance(0.15) else []
        body += self._write(inner) if ("own" in k or "mine" in k) and self.chance(0.7) else []
        body += self.perhaps_more(inner, 0.2)
        body += self.access(inner, table, f"{k}{self.off()}" if k[0] == "v" else k, axis)
        if way == "jump":
            return [*lines, f"if {outside}:", f"    {self.jump(scope)}", *body]
        if way == "else":
            other = self.show(scope.inner(), self.atom(scope))
            return [*lines, f"if {outside}:", *indent(other), "else:", *indent(body)]
        return [*lines, f"if {inside}:", *indent(body)]

    # Updates

    def updated(self, scope: Scope, place: str) -> str:
        amount = self.pick("1", "1", f"{self.named(scope, True)} & 7")
        return f"{place} {self.pick(*self.updates)} {amount}"

    def _tally(self, scope):
        """At an index that tells work-items apart, or nearly does."""
        i, j = (self.pick("row", "i", self.named(scope, True)) for _ in range(2))
        level, k = self.pick("m", "m", "n", 1, 2, 3), self.named(scope, True)
        if self.chance(0.2):
            indices = self.pick(f"{i}, {j}", f"{j}, {i}", f"{i}, 0", f"{i} // 2, {i} % {level}")
            return [self.updated(scope, f"{self.pick('cells', 'cells.T')}[{indices}]")]
        forms = [i, i, f"{i} + {level}", f"{i} - {level}", f"{i} * {level}", f"{level} - {i}"]
        forms += [f"{level} * {i} + {k}", f"2 * {i} + {self.pick(0, 1, 2)}", f"{i} // {level}"]
        forms += [f"{i} % {level}", f"{i} ^ 1", f"min({i}, n)", f"-1 - {i}", f"{i} + {j}", "0"]
        forms += [self.near_index(scope, "len(totals)", 1)] * 2
        arrays = ["totals"] * 6 + ["also", "totals[1:]", "totals[::-1]", f"totals[{i}:]"]
        lines = [
            self.updated(scope, f"{self.pick(*arrays)}[{index}]")
            for index in self.random.choices(forms, k=self.pick(1, 1, 2))
        ]
        if self.chance(0.2):
            lines = [self.updated(scope, f"{name}[{i}]") for name in ("totals", "also")]
        if self.chance(0.2):
            return [f"if {i} {self.pick('==', '==', '<', '<=')} {level}:", *indent(lines)]
        return lines

    def _apportion(self, scope):
        """Each work-item has a part of an array to itself, unless a number is slightly wrong."""
        k, width = self.fresh("k"), self.pick("m", "m", 2, 3, "abs(m)", "max(m, 1)")
        near, items = f"({width}{self.off()})", f"({self.items_text()}{self.off()})"
        owner = self.pick("row", "row", "row", "i")
        each, test = f"for {k} in range({near}):", f"if {k} {self.pick('==', '==', '<=')} {owner}:"
        stride = [f"{k} = {owner}", f"while {k} < len(totals):"]
        plans = [
            ([each], f"totals[{owner} * {width} + {k}]"),
            ([each], f"totals[{k} * {items} + {owner}]"),
            ([each], f"totals[{owner} * {width} :][{k}]"),
            ([each], self.pick(f"cells[{owner}, {k}]", f"cells[{k}][{owner} + {k}]")),
            ([f"for {k} in range({owner} * {width}, ({owner} + 1) * {near}):"], f"totals[{k}]"),
            ([f"for {k} in range(5):", test], f"totals[{k}{self.off()}]"),
            ([f"if {owner} % {near} == 0:"], f"totals[{owner} // {width}]"),
            ([f"if {owner} < {near}:"], f"totals[{owner} % {width}]"),
            ([], f"cells[{owner} // {width}, {owner} % {near}]"),
            ([], f"totals[{owner} % {near} * n + {owner} // {width}]"),
            ([], f"totals[{owner} - {self.pick(width, 'n', 'len(totals)')}]"),
            (stride[1:], f"totals[{k}]"),
        ]
        if self.is_cooperative:
            group = f"pk.group_id({self.pick(0, len(self.launch['groups']) - 1)})"
            plans += [([f"if lid {self.pick('== 0', '== m', '<= m')}:"], f"totals[{group}]")] * 2
            plans += [([], f"totals[{group} * ({self.group}{self.off()}) + lid]")] * 2
        heads, place = self.pick(*plans)
        lines = [self.updated(scope, place)]
        if self.chance(0.2):
            lines.append(self.updated(scope, f"{place[:-1]} + {self.pick(1, 'm', 'n')}]"))
        lines += [f"{k} += max({items}, 1)"] * (heads == stride[1:])
        for head in reversed(heads):
            lines = [head, *indent(lines)]
        return stride[:1] * (heads == stride[1:]) + lines

    def items_text(self) -> str:
        rank = len(next(iter(self.launch.values())))
        return " * ".join(f"pk.global_size({axis})" for axis in range(rank))

    # Views, tuples and helpers

    def _slice(self, scope):
        table, name = self.pick(*(t for t in scope.tables if t.is_array)), self.fresh("view")

        def cut() -> str:
            a, b = self.varying(scope, self.pick(0, 0, 1)), self.atom(scope)
            step = self.pick(2, 3, -1, -2)
            forms = [f"{a}:", f":{a}", f"{a}:{b}", f"{a}:{a} + 2", f"{a}::{step}", f"::{step}"]
            return self.pick(*forms, "1:-1", f"{a}:{b}:{step}")

        rank, suffix = 1, f"[{cut()}]"
        if len(table.shape) == 2:
            row, column = (self.near_index(scope, self.length(table, a), 0) for a in (0, 1))
            rank, suffix = self.pick(
                *[(1, f"[{row}]"), (1, f"[:, {column}]"), (1, f"[{row}, {cut()}]")],
                *[(1, f".T[{column}]"), (2, ".T"), (2, f"[{cut()}, {cut()}]")],
            )
        view = table._replace(text=name, shape=(0,) * rank)
        scope.tables += [view] * 3
        use = self.show(scope, self.load(scope, 0, view).text)
        return [f"{name} = {table.text}{suffix}", *use]

    def _switch(self, scope):
        """A view that is bound again, in a branch or a loop, and perhaps tested before that."""
        name, k, a, b = self.fresh("view"), self.named(scope), self.atom(scope), self.atom(scope)
        view = Table(name, scope.tables[0].kind, (0,))
        change = f"{name} = " + self.pick(f"{name}[1:]", f"{name}[:{a}]", f"x[{a}:{b}]", "x[:]")
        head = self.pick(f"if {self.guard(scope)}:", f"for _ in range({self.modest(scope)}):")
        lines, use = [head, f"    {change}"], self.access(scope.inner(), view, k)
        test = f"if {self.within(k, f'len({name})')[0]}:"
        lines = self.pick(
            [*lines, test, *indent(use)],
            [test, *indent(lines + use)],
            [head, *indent([*use, change])],
        )
        scope.tables += [view] * 2
        return [f"{name} = x[{self.pick(0, 1, 'm')}:]", *lines]

    def _record(self, scope):
        """Indices in a struct's fields, which a branch or a loop replaces."""
        self.define(PAIR)
        (table, axis, size), name = self.target(scope), self.fresh("pair")
        lines = [f"{name} = Pair({self.near_index(scope, size, 0)}, {self.atom(scope)})"]
        a, b = f"int({name}.a)", f"int({name}.b)"
        scope.names += [python_int(b), python_int(a)]
        new = self.pick(f"Pair({b}, {a})", f"{name}._replace(a={self.integer(scope, 1)})")
        head = self.pick(f"if {self.guard(scope)}:", f"for _ in range({self.modest(scope)}):")
        change, use = f"{name} = {new}", self.access(scope.inner(), table, a, axis)
        body = self.pick([head, f"    {change}", *use], [head, *indent([*use, change])])
        return lines + self.pick(body, [f"if {self.within(a, size)[0]}:", *indent(body)])

    def _intrinsic(self, scope):
        if "+=" in self.updates and self.chance(0.5):
            return [f"pk.atomic_add(totals, {self.near_index(scope, 'len(totals)', 1)}, 1)"]
        k = self.near_index(scope, f"(len(x) - {self.pick(1, 1, 0, 2)})", 1)
        return self.show(scope, f"pk.load_vec(x, {k}, 2)[{self.pick(0, 1)}]")

    def _table(self, scope):
        name, items = self.fresh("items"), [self.integer(scope, self.pick(0, 1)) for _ in range(3)]
        scope.tables.append(table := Table(name, INT, (3,), is_array=False))
        use = self.access(scope, scope.tables[0], self.subscript(scope, table, 0))
        return [f"{name} = ({', '.join(items)})", *use]

    def _delegate(self, scope):
        """A helper with any statements, which is called with different ints."""
        name, table = self.fresh("helper"), self.pick(*(t for t in scope.tables if t.is_array))
        names = [python_int("a", modest=True), python_int("b")._replace(assignable=True)]
        inner = Scope(names, [table._replace(text="table")], depth=1)
        body = ["result = 0", *self.block(inner, 2), f"return {self.pick('result', 'b', 'b')}"]
        self.definitions += [f"def {name}(a, b, table):", *indent(body)]
        calls = [
            f"{name}({self.modest(scope)}, {self.varying(scope, 1)}, {table.text})"
            for _ in range(self.pick(1, 2))
        ]
        return self.show(scope, calls[0]) + self.access(scope, self.table(scope), calls[-1])

    # Groups. The barriers come first, before any work-item can have left.

    def share(self, scope: Scope) -> list[str]:
        size, group = self.group + self.pick(0, 0, 1, 3), self.group
        tile = Table("tile", Kind("int64"), (size,))
        lines = [f"tile = pk.shared({size}, np.int64)", f"for k in range(lid, {size}, {group}):"]
        lines += ["    tile[k] = k", "pk.barrier()"]
        if self.chance(0.4):
            index = self.pick("lid", "lid // 2", self.near_index(scope, str(size), 1))
            lines += [self.updated(scope, f"tile[{index}]"), "pk.barrier()"]
        elif self.chance(0.6):
            half = 1 << int(math.log2(group)) - 1
            beyond = self.pick("", "", f" + {size - 2 * half}", f" + {size - 2 * half + 1}")
            body = ["if lid < step:", f"    tile[lid] += tile[lid + step{beyond}]", "pk.barrier()"]
            lines += [f"step = {half}", "while step > 0:", *indent([*body, "step //= 2"])]
        scope.tables += [tile] * 2
        return lines + self.show(scope, "tile[lid]")  # or its updates would be dead code

    def module(self, lines: list[str]) -> tuple[str, list]:
        text, arguments = super().module(lines)
        return re.sub(r"@pk.kernel\(.*", "@pk.kernel", text), arguments


BOUNDS = Style(
    types=("int32", "int32", "int64", "uint32", "int8", "uint8", "int16"),
    launches=plain((5,), (6,), (8,), (2, 3), (3, 2)) * 3
    + cooperative((4,), (6,), (2, 2), counts=(2,)),
    statements=(1, 1, 2, 2, 3),
    layouts=("contiguous",) * 6 + ("strided", "reversed", "transposed", "padded"),
    index_types=("int32",),
    private_arrays=0.08,
    writer=Accesses,
)
