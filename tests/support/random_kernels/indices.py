"""Random integers as a kernel's author writes them, and indices that are nearly in bounds.

Nothing here is kept safe: an index may be wild, a divisor zero and a product too large. Python
says what must happen then. Only the bounds of loops are *modest*, so that every loop soon ends,
whatever has gone wrong before it.
"""

from tests.support.random_kernels.expressions import COMPARISONS
from tests.support.random_kernels.promotion import Kind
from tests.support.random_kernels.scopes import Expr, Name, Scope, Table
from tests.support.random_kernels.writer import Writer

INT = Kind("int64", "weak")  # Python's
MODEST = 40
# The greatest magnitude of each int argument.
REACH = {"n": MODEST, "m": MODEST, "big": 1 << 41, "huge": (1 << 63) - 1}
LARGE = (1 << 15, 46341, 1 << 16, 1000003, 1 << 30, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 32)
_MIXABLE = ("int32", "uint32", "int64")  # these promote as in NumPy
_FORMS = ["affine"] * 4 + ["polynomial", "floored", "masked", "clamped"] * 3 + ["large"] * 2
_FORMS += ["shifted", "signed_int", "selected", "loaded", "converted", "helped"] * 2
_FORMS += ["truth", "raised", "fixed_float", "mixed"]

# Each takes a number and a length. `{0}` and `{1}` are off by one, or not.
HELPERS = {
    "clamp": ["return min(max(k, 0{0}), size - 1{1})"],
    "wrap": ["if k < 0{0}:", "    k += size", "return k - size if k >= size{1} else k"],
    "mirror": ["if k >= size{0}:", "    return 2 * size - 1 - k{1}", "return abs(k)"],
    "inside": ["if not 0{0} <= k < size{1}:", "    return 0", "return k"],
    "lower": [
        "for _ in range(3):",
        "    if k < size{0}:",
        "        return k",
        "    k -= size",
        "return 0{1}",
    ],
}


def python_int(text: str, modest: bool = False) -> Name:
    return Name(Expr(text, INT, MODEST if modest else REACH["huge"]))


class Indices(Writer):
    """Each `_form` gives the text of one of Python's ints."""

    def off(self) -> str:
        """What to add to a bound that is right."""
        return self.pick(" + 1", " - 1") if self.chance(0.25) else ""

    def length(self, table: Table, axis: int = 0) -> str:
        if table.shape[axis] and self.chance(0.5):
            return str(table.shape[axis])
        if not table.is_array or (axis == 0 and self.chance(0.7)):
            return f"len({table.text})"
        is_size = len(table.shape) == 1 and self.chance(0.5)
        return f"{table.text}.size" if is_size else f"{table.text}.shape[{axis}]"

    def table(self, scope: Scope, rank: int | None = None) -> Table:
        return self.pick(*(t for t in scope.tables if rank in (None, len(t.shape))))

    # Leaves

    def named(self, scope: Scope, modest: bool = False) -> str:
        """The latest are the likeliest."""
        values = [name.value for name in scope.names if name.value.kind == INT]
        names = [value.text for value in values if value.bound <= MODEST or not modest]
        return self.pick(*names, *names[-2:] * 3)

    def atom(self, scope: Scope) -> str:
        if self.chance(0.12):
            return self.length(self.table(scope))
        return str(self.pick(1, 2, 3, 4, 7)) if self.chance(0.1) else self.named(scope)

    def modest(self, scope: Scope) -> str:
        a, b, small = self.named(scope, True), self.named(scope, True), self.pick(1, 2, 3, 5)
        if self.chance(0.1):
            return f"({self.integer(scope, 1)} {self.pick('% 5', '& 3', '% -3')})"
        forms = [f"({a} + {small})", f"({a} - {small})", f"({a} - {b})", f"({a} // 2)", f"{small}"]
        return self.pick(a, a, a, f"min({a}, {b})", f"(2 * {a})", *forms)

    def integer(self, scope: Scope, depth: int) -> str:
        if depth <= 0 or self.chance(0.1):
            return self.atom(scope)
        return self.form(_FORMS)(scope, depth - 1)

    def varying(self, scope: Scope, depth: int) -> str:
        """Not a literal, whose faults the compiler would refuse."""
        return self.named(scope) if (text := self.integer(scope, depth)).isdigit() else text

    # Python's ints

    def _affine(self, scope, depth):
        a, b, c = self.varying(scope, depth), self.atom(scope), self.pick(1, 1, 2, 3, 4)
        forms = [f"{a} + {b}", f"{a} - {b}", f"{a} + {c}", f"{a} - {c}", f"{c} - {a}"]
        return f"({self.pick(*forms, f'{c} * {a} + {b}', f'{b} - {a} * {c}')})"

    def _polynomial(self, scope, depth):
        a, b, c = self.integer(scope, depth), self.named(scope), self.atom(scope)
        forms = [f"{a} * {b}", f"{a} * {b} + {c}", f"{b} * ({b} + 1) // 2", f"({a} - {c}) * {b}"]
        return f"({self.pick(*forms, f'{b} * {b} - {a}', f'{a} * {b} * {c}')})"

    def _large(self, scope, depth):
        a, large = self.varying(scope, depth), self.pick(*LARGE)
        wide = self.pick("big", "big", "huge", "len(vast)") if scope.in_kernel else large
        near = (1 << self.pick(31, 31, 32)) - self.random.randrange(8)
        forms = [f"{a} * {large}", f"{a} + {near}", f"-{near} - {a}", f"{a} * {near // 4}"]
        return f"({self.pick(*forms, f'{a} + {wide}', f'{a} * {wide}', f'{wide} - {a}')})"

    def _floored(self, scope, depth):
        a, b = self.varying(scope, depth), self.pick(2, 3, 4, 8, -2, -3, -1, self.pick(*LARGE))
        if self.chance(0.45):
            b = self.integer(scope, self.pick(0, 0, depth))
            b = self.pick(b, b, f"({b} + 1)", f"max({b}, 1{self.off()})", f"({b} | 1)")
        forms = [f"({a} // {b})", f"({a} % {b})"] * 3 + [f"({a} // {b} * {b})", f"-(-{a} // {b})"]
        return self.pick(*forms, f"divmod({a}, {b})[{self.pick(0, 1)}]", f"pk.cdiv({a}, {b})")

    def _masked(self, scope, depth):
        b = self.pick(1, 3, 7, 6, -2, -4, 0xFFFFFFFF, *[self.atom(scope)] * 3)
        return f"({self.varying(scope, depth)} {self.pick(*'&&^^|')} {b})"

    def _shifted(self, scope, depth):
        a, count = self.varying(scope, depth), self.pick(1, 1, 2, 3, 28, 31, 32, 33)
        if self.chance(0.5):
            a = self.pick(a, a, 1)
            count = self.pick(self.named(scope, True), f"({self.named(scope)} & 31)")
        return f"({a} {self.pick('<<', '>>')} {count})"

    def _clamped(self, scope, depth):
        a, b = self.varying(scope, depth), self.pick(
            0, self.integer(scope, depth), self.atom(scope)
        )
        return f"{self.pick('min', 'max')}({a}, {b})"

    def _signed_int(self, scope, depth):
        return self.pick("abs({})", "abs({})", "(-{})", "(~{})").format(self.varying(scope, depth))

    def _raised(self, scope, depth):
        a, k = self.varying(scope, depth), self.named(scope, True)
        return self.pick(
            f"(({a}) ** 2)", f"(({a}) ** 3)", f"(2 ** abs({k}))", f"({a}).bit_length()"
        )

    def _selected(self, scope, depth):
        a, b = self.integer(scope, depth), self.atom(scope)
        if self.chance(0.2):
            return f"({a} {self.pick('and', 'or')} {b})"
        test = self.pick(self.guard(scope), f"{a} {self.pick(*COMPARISONS)} {self.atom(scope)}")
        return f"({a} if {test} else {b})"

    def _truth(self, scope, depth):
        return f"({self.integer(scope, depth)} + int({self.guard(scope, True)}))"

    def _loaded(self, scope, depth):
        return f"int({self.load(scope, depth).text})"

    def _converted(self, scope, depth):
        return f"int({self.typed_int(scope, depth + 1).text})"

    def _helped(self, scope, depth):
        return self.fitted_by_helper(self.integer(scope, depth), self.atom(scope))

    def _fixed_float(self, scope, depth):
        """Of floats that are fixed for the launch, which are doubles."""
        if not scope.in_kernel:
            return self.atom(scope)
        size = self.pick("n", "big", self.length(scope.tables[0]))
        value = self.pick(f"fraction * {size}", "now - start", f"(now - start) * fraction + {size}")
        value = self.pick(value, value, f"{self.named(scope, True)} / {self.pick(2, 3, -4)}")
        return f"{self.pick('int', 'int', 'math.floor', 'math.ceil')}({value})"

    def _mixed(self, scope, depth):
        """One of Python's ints and a typed one in one place. If the first does not fit the type,
        the kernel may raise where Python does not: the mark tells of that."""
        a, b = self.varying(scope, depth), self.typed_int(scope, depth)
        if b.kind.name not in _MIXABLE:
            return f"int({b.text})"
        forms = [f"min({a}, {b.text})", f"max({b.text}, {a})"]
        forms += [f"{a} if {self.guard(scope, True)} else {b.text}"]
        return f"int(implied_{b.kind.name}({self.pick(*forms)}))"

    # Typed integers

    def load(self, scope: Scope, depth: int, table: Table | None = None) -> Expr:
        table = table or self.table(scope)
        return Expr(self.subscript(scope, table, depth), table.kind)

    def typed_int(self, scope: Scope, depth: int) -> Expr:
        if depth <= 0 or self.chance(0.15):
            names = [name.value for name in scope.names if name.value.kind != INT]
            return self.pick(*names) if names and self.chance(0.6) else self.load(scope, 0)
        if self.chance(0.2):
            kind = self.pick(Kind("int32"), Kind("uint32"), *self.palette)
            return Expr(f"np.{kind.name}({self.varying(scope, depth - 1)})", kind)
        a, symbol = self.typed_int(scope, depth - 1), self.pick(*"++--*%&^", "//", ">>", "<<")
        if self.chance(0.1):
            return Expr(self.pick("abs({})", "(-{})", "(~{})").format(a.text), a.kind)
        # An id does not take the type of an 8- or 16-bit integer, and a shift has its left one's.
        if a.kind.name not in _MIXABLE or symbol in ("<<", ">>") or self.chance(0.3):
            return Expr(f"({a.text} {symbol} {self.pick(1, 2, 3, 7)})", a.kind)
        b = self.typed_int(scope, 0)
        if b.kind.name in _MIXABLE and self.chance(0.3):
            return Expr(f"({a.text} {symbol} {b.text})", self.rules.join(a.kind, b.kind))
        operands = self.random.sample([a.text, self.yielding(scope)], 2)
        return Expr(f"({f' {symbol} '.join(operands)})", a.kind)

    def yielding(self, scope: Scope) -> str:
        """An int that takes the type of what it meets, as one made by `int(v)` does not."""
        names = [n.value.text for n in scope.names if n.value.text in (*REACH, "i", "j", "lid")]
        if not names:
            return "5"
        a, b, large = self.pick(*names), self.pick(*names, 2), self.pick(*LARGE)
        forms = [f"({a} - {b})", f"({a} * {b})", f"({a} * {large})", f"({a} + {large})"]
        return self.pick(a, a, a, *forms)

    def any_int(self, scope: Scope, depth: int) -> str:
        return self.typed_int(scope, depth).text if self.chance(0.2) else self.varying(scope, depth)

    # Indices

    def subscript(self, scope: Scope, table: Table, depth: int, **given: str) -> str:
        """An element, at `first` or `last` if one is given."""
        last = len(table.shape) - 1
        indices = [
            (axis == 0 and given.get("first"))
            or (axis == last and given.get("last"))
            or self.near_index(scope, self.length(table, axis), depth)
            for axis in range(last + 1)
        ]
        return f"{table.text}[{self.pick(', ', ', ', '][').join(indices)}]"

    def near_index(self, scope: Scope, size: str, depth: int) -> str:
        if depth < 0 or self.chance(0.25):
            return self.named(scope, self.chance(0.8))
        if self.chance(0.1):
            return self.any_int(scope, depth - 1) if depth else self.load(scope, -1).text
        k, low, high = self.varying(scope, depth), self.off(), self.off()
        if self.chance(0.1):
            return self.fitted_by_helper(k, size)
        return self.pick(
            *[k] * 4,
            *[f"{k} % {size}{high}"] * 2,
            f"{k} % ({size}{high})",
            f"{k} % -{size}{low}",
            f"{size} - 1 - {k}{high}",
            f"-1 - {k}{low}",
            f"min({k}, {size} - 1{high})",
            f"min(abs({k}), {size} - 1{high})",
            f"max(min({k}, {size} - 1{high}), 0{low})",
            f"min(max({k}, -{size}{low}), {size} - 1{high})",
            f"{k} & ({size} - 1{high})",
            f"{k} if 0{low} <= {k} < {size}{high} else {self.pick(0, -1)}",
        )

    def fitted_by_helper(self, k: str, size: str) -> str:
        name = self.pick(*HELPERS)
        offs = self.off(), self.off()
        body = [f"    {line.format(*offs)}" for line in HELPERS[name]]
        self.define([f"def {name}(k, size):", *body])
        return f"{name}({k}, {size})"

    # Tests

    def within(self, k: str, size: str) -> tuple[str, str]:
        """A test that an index is in bounds, or nearly, and its opposite."""
        low, high = self.pick("0", "0", "0", f"-{size}") + self.off(), size + self.off()
        above, below = self.pick(
            (f"{k} >= {low}", f"{k} < {low}"),
            (f"{low} <= {k}", f"{low} > {k}"),
            (f"{k} > {low} - 1", f"{k} <= {low} - 1"),
        )
        under, over = self.pick(
            *[(f"{k} < {high}", f"{k} >= {high}")] * 2,
            (f"{high} > {k}", f"{high} <= {k}"),
            (f"{k} <= {high} - 1", f"{k} > {high} - 1"),
            (f"int({k}) - ({high}) < 0", f"int({k}) + 1 > {high}"),
            (f"{k} != {high}", f"{k} == {high}"),
        )
        chain, both = f"{low} <= {k} < {high}", (f"{above} and {under}", f"{below} or {over}")
        inside, outside = self.pick(
            *[(under, over)] * 3,
            *[(chain, f"not {chain}"), both] * 2,
            (above, below),
            (f"({above}) & ({under})", f"({below}) | ({over})"),
            (f"abs(int({k})) < {high}", f"abs(int({k})) >= {high}"),
            (*both[:1], f"{below} and {over}"),  # a slip
        )
        return (f"not ({outside})", f"not ({inside})") if self.chance(0.15) else (inside, outside)

    def guard(self, scope: Scope, nested: bool = False) -> str:
        if not nested and self.chance(0.25):
            left, right = self.guard(scope, True), self.guard(scope, True)
            return self.pick(f"({left} and {right})", f"({left} or {right})", f"(not {left})")
        a, b, sign = self.named(scope), self.atom(scope), self.pick(*COMPARISONS)
        if not nested and self.chance(0.4):
            a = self.any_int(scope, 1)
        forms = [f"{a} {sign} {b}"] * 4 + [f"{a} % 2 == 0", f"{a} {sign} 0", f"0 < {a} {sign} {b}"]
        forms += [f"{a} in (0, 2, {b})"]
        forms += [f"{a} {sign} fraction * n"] * (scope.in_kernel and self.chance(0.3))
        return f"({self.pick(*forms)})"

    def test(self, scope: Scope) -> tuple[str, bool]:
        return self.guard(scope), False
