"""The style `VECTORS`: small arrays, rows and slices, and the names that share them.

Every element is a small whole number, in floats too, so that no order of summing can matter. A
work-item writes only its own rows of `blocks` and `lines`, and only updates `sums`.
"""

import dataclasses
from typing import NamedTuple

from tests.support.random_kernels.accesses import BOUNDS
from tests.support.random_kernels.ordinary import Ordinary
from tests.support.random_kernels.scopes import Scope
from tests.support.random_kernels.statements import indent
from tests.support.random_kernels.styles import plain

SHAPED = ("points", "frames", "blocks", "sums", "wide", "lines")  # whose later axes must agree
_VALUES = ["arithmetic"] * 4 + ["rearranged"] * 3 + ["product"] * 2 + ["bounded", "either_array"]
_STATEMENTS = ["keep"] * 5 + ["modify"] * 6 + ["observe"] * 4 + ["alias", "again", "store"] * 3
_STATEMENTS += ["scatter", "long_store", "exchange", "lend", "spread"]
_HELPERS = [
    ["def same(a):", "    return a"],
    ["def larger(a, b):", "    if a.sum() > b.sum():", "        return a", "    return b + 1"],
    ["def bump(a, k):", "    a[k] += 1", "    return a.sum()"],
    ["def mix(a, b):", "    a += b", "    a[0] = b[-1]"],
]


class Held(NamedTuple):
    text: str
    rank: int
    is_float: bool
    is_writable: bool  # it is no view of memory that others read


class Vectors(Ordinary):
    def memory(self, scope: Scope) -> list[str]:
        lines = super().memory(scope)
        n = self.side = self.pick(2, 3, 3, 3, 4)
        width, type = self.pick(1, 5, 9, 20), self.pick("int32", "int64")
        shapes = [(9, n), (9, n, n), (self.items, n, n), (9, n), (9, width), (self.items, width)]
        for name, shape in zip(SHAPED, shapes, strict=True):
            self.array(name, self.pick(type, type, "int64"), *shape)
            self.parameters[name]["values"] = "near"
        self.floats = self.pick("np.float32", "np.float64", "float")
        return lines

    def forms(self, scope: Scope) -> list[str]:
        if not scope.in_kernel:
            return super().forms(scope)
        nesting = ["repeat_block", "branch", "branch", "each_row"] * 2 * (scope.depth < 2)
        return _STATEMENTS + nesting + ["bind", "leave"]

    def statement(self, scope: Scope) -> list[str]:
        """Arrays are seen once more at the end, after any change to what they share."""
        lines = super().statement(scope)
        for held in scope.arrays if self.budget <= 0 and not scope.depth else ():
            lines += self.digest(scope, held.text, held.rank) if self.chance(0.7) else []
        return lines

    def digest(self, scope: Scope, text: str, rank: int) -> list[str]:
        weights = f"np.arange(1, {self.side**rank + 1}).reshape({(self.side,) * rank})"
        return [f"out[row, {self.pick(0, 1, 2)}] += int(({text} * {weights}).sum())"]

    # Numbers

    def small(self, scope: Scope) -> str:
        return self.pick(2, -1, 3, f"({self.named(scope, True)} % 5)", f"({self.atom(scope)} & 3)")

    def position(self, scope: Scope) -> str:
        """Along an axis of a small array."""
        k = self.named(scope, True)
        inside = [self.random.randrange(-self.side, self.side)] * 5 + [f"{k} % {self.side}"] * 4
        return str(self.pick(*inside, f"-1 - {k} % {self.side}", *[k] * self.chance(0.3)))

    def which(self, scope: Scope) -> str:
        """A row of memory."""
        return self.pick("i % 3", "i % 3", 0, -1, f"{self.named(scope, True)} % 4", "i")

    def number(self, scope: Scope, depth: int) -> str:
        is_float = self.chance(0.3)
        a, v, w = (self.value(scope, r, depth, is_float) for r in (self.pick(1, 2), 1, 1))
        forms = [f"{a}.{self.pick('sum', 'min', 'max', 'argmin', 'argmax', 'any', 'all')}()"] * 4
        forms += [f"{v}[{self.position(scope)}]"] * 3 + [f"np.dot({v}, {w})", f"{v} @ {w}"]
        forms += [f"{self.pick('sum', 'min', 'max', 'np.sum')}({v})", f"({v} > {w}).sum()"]
        p, q = self.long(scope), self.long(scope)
        forms += [f"np.dot({p}, {q})", f"({p} - {q}).{self.pick('sum', 'max', 'argmin')}()"]
        forms += [f"sum({p}[{self.pick('1:', '::2', f':{self.small(scope)}')}])"]
        return f"int({self.pick(*forms, f'np.trace({self.value(scope, 2, depth, is_float)})')})"

    def long(self, scope: Scope) -> str:
        """A row of any length."""
        row = self.pick(f"wide[{self.which(scope)}]", "lines[row]", f"wide[{self.which(scope)}, :]")
        return self.pick(row, row, row, f"{row}[::-1]", f"({row} * {self.small(scope)})")

    # Arrays

    def held(self, scope: Scope, rank=None, is_float=None, writable=False) -> list[Held]:
        return [
            each
            for each in scope.arrays
            if rank in (None, each.rank) and is_float in (None, each.is_float)
            if each.is_writable or not writable
        ]

    def view(self, scope: Scope, whole: Held, rank: int) -> str:
        k = self.position(scope)
        if whole.rank > rank:
            return whole.text + self.pick(
                f"[{k}]", f"[{k}]", f"[:, {k}]", f".T[{k}]", f"[..., {k}]"
            )
        return whole.text + self.pick("", "", "", "[:]", "[::-1]", ".T")

    def place(self, scope: Scope, rank: int, is_float: bool) -> Held | None:
        """A view that may be written."""
        wholes = [each for each in self.held(scope, None, is_float, True) if each.rank >= rank] * 2
        wholes += [Held("blocks[row]", 2, False, True)] * (not is_float)
        whole = self.pick(*wholes) if wholes else None
        return whole and whole._replace(text=self.view(scope, whole, rank), rank=rank)

    def fresh_array(self, scope: Scope, rank: int, is_float: bool) -> str:
        n, shape = self.side, (self.side,) * rank
        type = self.floats if is_float else self.pick("int", "np.int32", "np.int64")

        def listed(rank: int) -> str:
            items = (listed(rank - 1) if rank > 1 else str(self.small(scope)) for _ in range(n))
            return f"[{', '.join(items)}]"

        forms = [f"np.array({listed(rank)}, {type})", f"np.zeros({shape}, {type})"]
        forms += [f"np.full({shape}, {self.small(scope)}, {type})"]
        forms += [f"np.eye({n}, dtype={type})" if rank == 2 else f"np.arange({n}, dtype={type})"]
        forms += [f"np.ones({shape})" if is_float else f"np.array({listed(rank)})"]
        return self.pick(*forms)

    def value(self, scope: Scope, rank: int, depth: int, is_float: bool) -> str:
        if depth > 0 and self.chance(0.85):
            return self.form(_VALUES)(scope, rank, depth - 1, is_float)
        wholes = [each for each in self.held(scope, None, is_float) if each.rank >= rank]
        if wholes and self.chance(0.6):
            return self.view(scope, self.pick(*wholes), rank)
        if self.chance(0.3):
            return self.fresh_array(scope, rank, is_float)
        rows = [Held(f"frames[{self.which(scope)}]", 2, False, False), Held("blocks[row]", 2, 0, 1)]
        rows += [Held(f"points[{self.which(scope)}]", 1, False, False)] * 2 * (rank == 1)
        return self.view(scope, self.pick(*rows), rank) + f".astype({self.floats})" * is_float

    def operand(self, scope: Scope, rank: int, depth: int, is_float: bool) -> str:
        """One that broadcasts to this rank."""
        is_float = is_float and self.chance(0.7)
        vector = self.value(scope, 1, depth, is_float)
        forms = [self.value(scope, rank, depth, is_float)] * 4 + [self.small(scope)] * 2
        return str(self.pick(*forms, f"{vector}[:1]", *[vector, f"{vector}[:, None]"] * (rank - 1)))

    def _arithmetic(self, scope, *kind):
        a, b = self.value(scope, *kind), self.operand(scope, *kind)
        forms = [f"{a} + {b}", f"{b} - {a}", f"{a} * {b}"] * 2 + [f"-{a}", f"abs({a})"]
        return f"({self.pick(*forms, f'{a} // 2', f'{a} % 3')})"

    def _bounded(self, scope, *kind):
        a, b = self.value(scope, *kind), self.operand(scope, *kind)
        forms = [f"np.minimum({a}, {b})", f"np.where({a} > 1, {a}, {b})", f"np.clip({a}, -2, 4)"]
        rank, depth, is_float = kind
        other = self.value(scope, rank, depth, not is_float)
        return self.pick(*forms, f"{other}.astype({self.floats if is_float else 'np.int64'})")

    def _product(self, scope, rank, depth, is_float):
        v, w, m, other = (self.value(scope, r, depth, is_float) for r in (1, 1, 2, 2))
        if rank == 2:
            return self.pick(f"({m} @ {other})", f"np.outer({v}, {w})")
        forms = [f"({m} @ {v})", f"({v} @ {m})", *[f"np.cross({v}, {w})"] * (self.side == 3)]
        return self.pick(*forms, f"{m}.{self.pick('sum', 'max')}(axis={self.pick(0, 1, -1)})")

    def _rearranged(self, scope, rank, depth, is_float):
        a, v, m = (self.value(scope, r, depth, is_float) for r in (rank, 1, 2))
        forms = [self.view(scope, Held(m, 2, is_float, False), rank), f"{a}.copy()"]
        forms += [f"np.sort({a})", f"np.concatenate(({a}[1:], {a}[:1]))"]
        forms += [f"np.diag({m if rank == 1 else v})", f"{a}.T.reshape({(self.side,) * rank})"]
        k = self.fresh("k")
        forms += [f"np.stack([{v} + {k} for {k} in range({self.side})])"] * (rank - 1)
        return self.pick(*forms, f"sum({a} * {k} for {k} in range(i % 3 + 1))")

    def _either_array(self, scope, *kind):
        for helper in _HELPERS[:2]:
            self.define(helper)
        a, b = self.value(scope, *kind), self.value(scope, *kind)
        return self.pick(
            f"({a} if {self.guard(scope)} else {b})", f"larger({a}, {b})", f"same({a})"
        )

    def new(self, scope: Scope, rank: int, is_float: bool) -> str:
        """An array that nothing else shares."""
        value = self.value(scope, rank, self.pick(0, 1, 1, 2), is_float)
        forms = [f"{value}.copy()", f"{value} + 1", f"2 * {value}"]
        return self.pick(*forms, self.fresh_array(scope, rank, is_float))

    # Statements

    def named_array(self, scope: Scope, value: Held) -> list[str]:
        scope.arrays.append(value._replace(text=(name := self.fresh("a"))))
        return [f"{name} = {value.text}"]

    def any_kind(self, scope: Scope) -> tuple[int, bool]:
        if scope.arrays and self.chance(0.7):
            held = self.pick(*scope.arrays)
            return self.pick(1, held.rank), held.is_float
        return self.pick(1, 1, 2), self.chance(0.4)

    def _keep(self, scope):
        rank, is_float = self.any_kind(scope)
        is_new = self.chance(0.7)
        value = self.new(scope, rank, is_float) if is_new else self.value(scope, rank, 1, is_float)
        return self.named_array(scope, Held(value, rank, is_float, is_new))

    def _alias(self, scope):
        place = self.place(scope, *self.any_kind(scope))
        return self.named_array(scope, place) if place else self._keep(scope)

    def _again(self, scope):
        if not scope.arrays:
            return self._keep(scope)
        name, rank, is_float, _ = self.pick(*scope.arrays)
        forms = [self.new(scope, rank, is_float), f"{name} + {self.operand(scope, rank, 0, False)}"]
        place = self.place(scope, rank, is_float)
        return [f"{name} = {self.pick(*forms, *forms, *[place and place.text] * bool(place))}"]

    def _exchange(self, scope):
        kind = self.any_kind(scope)
        names = [each.text for each in self.held(scope, *kind, writable=True)]
        if len(names) > 1 and self.chance(0.5):
            a, b = self.random.sample(names, 2)
        elif place := self.place(scope, *kind):
            a, b = (f"{place.text}[{self.position(scope)}]" for _ in range(2))
        else:
            return self._keep(scope)
        return [f"{a}, {b} = {b}, {a}"]

    def _modify(self, scope, place=None):
        if not (place := place or self.place(scope, *self.any_kind(scope))):
            return self._keep(scope)
        text, rank, is_float, _ = place
        symbol, depth = self.pick("=", "=", "+=", "+=", "-=", "*="), self.pick(0, 0, 1)
        operand, whole = self.operand(scope, rank, depth, is_float), self.value(
            scope, rank, 0, False
        )
        element = ", ".join(self.position(scope) for _ in range(rank))
        forms = [
            f"{text}[{element}] {symbol} {self.pick(self.small(scope), self.number(scope, 0))}"
        ] * 2
        forms += [f"{text}[{self.pick(':', '...')}] {symbol} {operand}"] * 2
        forms += [f"{text}[1:] {symbol} {self.pick(text, whole)}[:-1]"]
        forms += [f"{text} {self.pick('+=', '-=', '*=')} {operand}"] * 2 * text.isidentifier()
        return [self.pick(*forms)]

    def _store(self, scope):
        rank, whole = self.pick(1, 2), Held("blocks[row]", 2, False, True)
        target = self.view(scope, whole, rank).removesuffix(".T")
        if self.chance(0.3):
            return self._modify(scope, whole._replace(text=target, rank=rank))
        symbol = self.pick("=", "=", "+=")
        is_float = symbol == "=" and self.chance(0.3)
        return [f"{target} {symbol} {self.operand(scope, rank, self.pick(0, 1, 2), is_float)}"]

    def _scatter(self, scope):
        return [f"sums[{self.which(scope)}] += {self.operand(scope, 1, 1, False)}"]

    def _long_store(self, scope):
        a, b, symbol = self.long(scope), self.long(scope), self.pick("=", "=", "+=")
        cut, other = self.pick(
            ("", ""), ("", ""), (", 1:", "[:-1]"), (", :-1", "[1:]"), (", ::-1", "")
        )
        value = self.pick(a, f"({a} + {b})", f"({a} - {b}.max())")
        return [f"lines[row{cut}] {symbol} {self.pick(value + other, self.small(scope))}"]

    def _lend(self, scope):
        rank, is_float = self.any_kind(scope)
        if not (place := self.place(scope, rank, is_float)):
            return self._keep(scope)
        for helper in _HELPERS[2:]:
            self.define(helper)
        if self.chance(0.5):
            return [f"mix({place.text}, {self.value(scope, rank, self.pick(0, 1), is_float)})"]
        bumped = f"int(bump({place.text}, {self.position(scope)}))"
        return self.digest(scope, f"({self.value(scope, rank, 0, is_float)} + {bumped})", rank)

    def _observe(self, scope):
        if self.chance(0.5):
            return self.show(scope, self.number(scope, self.pick(0, 1)))
        rank, is_float = self.any_kind(scope)
        return self.digest(scope, self.value(scope, rank, self.pick(0, 1, 2), is_float), rank)

    def _spread(self, scope):
        names = [self.fresh("e") for _ in range(self.side)]
        lines = [f"{', '.join(names)} = {self.value(scope, 1, 1, self.chance(0.3))}"]
        return lines + self._modify(scope) + self.show(scope, f"int({names[0]} - 2 * {names[-1]})")

    def _repeat_block(self, scope):
        k = self.fresh("k")
        rounds = self.pick("range(i % 3)", "range(2)", "pk.unroll(range(2))", "range(m % 4)")
        return [f"for {k} in {rounds}:", *indent(self.block(self.loop(scope, counter=k)))]

    def _each_row(self, scope):
        if not (place := self.place(scope, 2, self.any_kind(scope)[1])):
            return self._keep(scope)
        inner, name = self.loop(scope), self.fresh("a")
        inner.arrays.append(row := place._replace(text=name, rank=1))
        body = self.pick(self._modify(inner, row), self.digest(inner, name, 1))
        return [f"for {name} in {place.text}:", *indent(body + self.perhaps_more(inner))]


VECTORS = dataclasses.replace(
    BOUNDS, launches=plain((3,), (5,), (2, 2)), statements=(2, 3, 4, 5, 6), writer=Vectors
)
