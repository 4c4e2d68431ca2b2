"""The style `ORDINARY`: `BOUNDS`, with the rest of Python that kernels may use.

That is `:=`, loops with `else`, `match`, products, generators, lists, tables and partials.
"""

import contextlib
import dataclasses

from tests.support.random_kernels.accesses import BOUNDS, Accesses
from tests.support.random_kernels.indices import INT, python_int
from tests.support.random_kernels.scopes import Scope, Table
from tests.support.random_kernels.statements import indent

_FORMS = ["assigning"] * 4 + ["folded"] * 3 + ["searched", "ranked", "looked_up", "applied"]
_STATEMENTS = ["exhaust", "cross", "choose", "await", "listed"] * 6


class Ordinary(Accesses):
    may_assign = True  # with `:=`, which Python forbids in some places

    @contextlib.contextmanager
    def not_assigning(self):
        before, self.may_assign = self.may_assign, False
        yield
        self.may_assign = before

    def integer(self, scope: Scope, depth: int) -> str:
        if depth > 0 and self.chance(0.3):
            return self.form(_FORMS)(scope, depth - 1)
        return super().integer(scope, depth)

    def forms(self, scope: Scope) -> list[str]:
        return super().forms(scope) + ["compute", "bind"] * 5 + _STATEMENTS * (scope.depth < 2)

    def few(self, scope: Scope, count: int, depth: int = 0) -> str:
        return ", ".join(self.integer(scope, self.pick(0, depth)) for _ in range(count))

    # Expressions

    def _assigning(self, scope, depth):
        names = [name.value.text for name in scope.names if name.assignable]
        if not (names and self.may_assign):
            return self.atom(scope)
        v = self.pick(*names)
        named = f"({v} := {self.pick(self.integer(scope, depth), f'{v} + 1')})"
        forms = [f"({v} - {named} * {v})", f"({named} if {self.guard(scope, True)} else {v})"]
        forms += [f"int({self.guard(scope, True)} {self.pick('and', 'or')} {named} > 2)"]
        return self.pick(named, named, *forms)

    def clauses(self, scope: Scope) -> tuple[Scope, str]:
        """Of a generator, and the scope of its item."""
        text = ""
        for _ in range(self.pick(1, 1, 1, 2)):
            k = self.fresh("k")
            with self.not_assigning():
                a, b = self.modest(scope), self.modest(scope)
            ranges = [f"range({a})"] * 4 + [f"range({a}, {b})", f"range({a}, -1, -2)", "range(3)"]
            rounds = self.pick(*ranges, f"({a}, {b}, 1)")
            if scope.in_kernel and self.chance(0.2):
                rounds, k = self.pick("x", f"x[:{a}]"), f"int({k})"
            scope = self.loop(scope, counter=k, modest=k[0] == "k")
            text += f" for {k.removeprefix('int(').rstrip(')')} in {rounds}"
            text += f" if {self.guard(scope)}" if self.chance(0.4) else ""
        return scope, text

    def key(self, scope: Scope) -> str:
        return f"key=lambda t: {self.pick('t % 3', '-t', f'abs(t - {self.named(scope, True)})')}"

    def _folded(self, scope, depth):
        inner, clauses = self.clauses(scope)
        items = f"({self.varying(inner, self.pick(0, depth, 1))}{clauses})"
        if self.chance(0.5):
            return f"sum({items}{self.pick('', '', f', {self.atom(scope)}')})"
        options = [f"default={self.atom(scope)}"] * self.chance(0.7)
        options += [self.key(scope)] * self.chance(0.3)
        return f"{self.pick('min', 'max')}({', '.join([items, *options])})"

    def _searched(self, scope, depth):
        inner, clauses = self.clauses(scope)
        return f"int({self.pick('any', 'all')}({self.guard(inner)}{clauses}))"

    def _ranked(self, scope, depth):
        options = [self.key(scope)] * self.chance(0.5) + ["reverse=True"] * self.chance(0.4)
        items = f"({self.few(scope, self.pick(2, 3, 4), depth)})"
        return f"sorted({', '.join([items, *options])})[{self.near_index(scope, '2', -1)} % 2]"

    def _looked_up(self, scope, depth):
        keys = self.pick(range(-1, 5), range(0, 40, 3), self.random.sample(range(-4, 9), 4))
        self.define([f"CODES = {({key: self.random.randrange(-2, 9) for key in keys})}"])
        self.define([f"STEPS = {[self.random.choices(range(-2, 7), k=2) for _ in range(4)]}"])
        k, other = self.varying(scope, depth), self.atom(scope)
        forms = [f"CODES.get({k}, {other})"] * 3 + [f"CODES[{k}]", f"int({k} in CODES)"]
        return self.pick(*forms, f"STEPS[{self.near_index(scope, '4', depth)}][{other} & 1]")

    def _applied(self, scope, depth):
        self.define(["def blend(a, b, c=1):", "    return a * c - b"])
        a, b, c = (self.integer(scope, depth) for _ in range(3))
        spread = f"blend(*({self.named(scope)} + t for t in range(2)))"
        forms = [f"functools.partial(blend, {a}, c={c})({b})", f"functools.partial(max, {a})({b})"]
        return self.pick(*forms, spread)

    # Statements

    def ending(self, scope: Scope, head: str, inner: Scope, first: list[str]) -> list[str]:
        """A loop that may be left, and that may have an `else`."""
        leave = [f"if {self.guard(inner)}:", *indent([*self._change(inner.inner()), "break"])]
        use = self.show(inner, self.varying(inner, 1)) + self.perhaps_more(inner, 0.3)
        lines = [head, *indent(first + self.pick(leave + use, use + leave, use))]
        if self.chance(0.7):
            after = scope.inner()
            rest = self._change(after) + self.show(after, self.atom(after))
            lines += ["else:", *indent(rest + [self.jump(scope)] * self.chance(0.15))]
        return lines

    def _exhaust(self, scope):
        k, a = self.fresh("k"), self.modest(scope)
        rounds = self.pick(f"range({a})", f"range({a})", f"(1, {a})", "pk.unroll(range(3))")
        return self.ending(scope, f"for {k} in {rounds}:", self.loop(scope, counter=k), [])

    def _await(self, scope):
        k = self.fresh("k")
        inner = self.loop(scope, counter=k)
        test = f"({k} := {k} + {self.pick(1, 2)}) < {self.modest(scope)}"
        test = self.pick(test, f"{test} and {self.guard(inner)}", f"{self.guard(scope)} and {test}")
        lines = [f"{k} = -1", *self.ending(scope, f"while {test}:", inner, [])]
        return lines + self.access(scope, self.table(scope), k)

    def _cross(self, scope):
        p, q, a, b = self.fresh("k"), self.fresh("k"), self.modest(scope), self.modest(scope)
        rounds = self.pick(
            f"itertools.product(range({a}), range({b}, 3))",
            f"itertools.product((-1, 0, 1), ({a}, {b}))",
            f"itertools.product(range({a}), repeat=2)",
            f"np.ndindex({a}, abs({b}))",
        )
        head = self.pick(*[f"{p}, {q} in {rounds}"] * 3, f"_, ({p}, {q}) in enumerate({rounds})")
        inner = self.loop(self.loop(scope, counter=p), counter=q)
        lines = self.ending(scope, f"for {head}:", inner, [])
        if self.chance(0.3):
            return [f"{p} = {q} = 0", *lines, *self.show(scope, f"{p} * 100 + {q}")]
        return lines

    def _choose(self, scope):
        is_pair = self.chance(0.5)
        parts = [f"{self.varying(scope, 1)} % {self.pick(2, 3, 4)}" for _ in range(1 + is_pair)]
        names = [name.value.text for name in scope.names if name.assignable]
        lines = []
        for _ in range(self.pick(1, 2, 3)):
            inner, v = scope.inner(), self.pick(self.fresh("c"), self.fresh("c"), *names[-1:])
            a, b = self.random.sample(range(3), 2)
            forms = [f"{a}", f"{a} | {b}", f"({a} | {b}) as {v}"]
            if is_pair:
                forms = [
                    f"({a}, {b})",
                    f"(_, {a} | {b})",
                    f"({a}, {v}) | ({v}, {b})",
                    f"({v}, {a})",
                ]
            pattern = self.pick(*forms, None)
            inner.names += [python_int(v)] * (v in (pattern or v))
            guard = f" if {self.guard(inner)}" if not pattern or self.chance(0.3) else ""
            pattern = pattern or (f"[*_, {v}]" if is_pair else v)
            body = self.show(inner, self.varying(inner, 1)) + self.perhaps_more(inner, 0.3)
            body += [self.jump(scope)] * self.chance(0.15)
            lines += [f"case {pattern}{guard}:", *indent(body)]
        lines += ["case _:", *indent(self._change(scope.inner()))] * self.chance(0.5)
        return [f"match {', '.join(parts)}:", *indent(lines)]

    def _listed(self, scope):
        """A list, which this and later statements may change, and perhaps a second name for it."""
        name, k, count = self.fresh("list"), self.fresh("k"), self.pick(2, 3, 6)
        item, shape = self.integer(self.loop(scope, counter=k), 1), (count,)
        made = [f"[{self.few(scope, count, 1)}]", f"[{self.atom(scope)}] * {count}"]
        lines = [f"{name} = {self.pick(*made, f'[{item} for {k} in range({count})]')}"]
        if self.chance(0.25):
            lines = [f"{name} = []", f"for {k} in range({count}):", f"    {name}.append({item})"]
        elif self.chance(0.3):
            rows = f"[[{item}, {self.atom(scope)}] for {k} in range(2)]"
            lines, shape = [f"{name} = {self.pick(rows, rows, rows, '[[0, 1]] * 2')}"], (2, 2)
        scope.tables += [table := Table(name, INT, shape, writable=True, is_array=False)] * 3
        if self.chance(0.4):
            other = table._replace(text=self.fresh("list"), shape=shape[-1:])
            source = name if len(shape) == 1 else f"{name}[{self.named(scope)} & 1]"
            lines.append(f"{other.text} = {self.pick(source, f'{source}[:]', f'list({source})')}")
            scope.tables.append(other)
        for _ in range(self.pick(1, 2, 3)):
            change = self._write(scope)
            if len(shape) == 1 and self.chance(0.3):
                a, b = (self.subscript(scope, table, -1) for _ in range(2))
                change = [self.pick(f"{a}, {b} = {b}, {a}", f"{name}.sort()", f"{name}.reverse()")]
            heads = [f"if {self.guard(scope)}:", f"for _ in range({self.modest(scope)}):"]
            lines += self.pick(change, [self.pick(*heads), *indent(change)])
        return lines + self.show(scope, self.subscript(scope, table, 0))

    def _write(self, scope):
        if not (
            lists := [table for table in scope.tables if table.writable and not table.is_array]
        ):
            return super()._write(scope)
        table = self.pick(*lists)
        with self.not_assigning():
            place = self.subscript(scope, table, self.pick(-1, 0))
        return [f"{place} {self.pick('=', '+=')} {self.varying(scope, 1)}"]

    def subscript(self, scope: Scope, table: Table, depth: int, **given: str) -> str:
        if table.is_array or len(table.shape) == 1:
            return super().subscript(scope, table, depth, **given)
        row, column = (given.get(axis) or f"{self.named(scope)} % 2" for axis in ("first", "last"))
        return f"{table.text}[{row}][{column}]"


ORDINARY = dataclasses.replace(BOUNDS, statements=(2, 2, 3, 4), writer=Ordinary)
