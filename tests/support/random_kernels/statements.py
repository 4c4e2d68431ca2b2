"""Random statements and helpers. Every loop ends, and a work-item writes only what is its own."""

import itertools

from tests.support.random_kernels.expressions import COMPARISONS, Expressions
from tests.support.random_kernels.programs import ROOM, spelled
from tests.support.random_kernels.promotion import Kind
from tests.support.random_kernels.scopes import Expr, Name, Scope, Table, stored

MAX_DEPTH = 3
MAX_HELPERS = 2
PICK = ["def pick(choice, p, q):", "    return p if choice > 1 else q"]


def indent(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class Statements(Expressions):
    """Each `_form` gives lines, and adds to the scope what they define."""

    def __init__(self, *settings) -> None:
        super().__init__(*settings)
        self.serials = itertools.count()
        self.budget = 0  # statements left
        self.definitions: list[str] = []  # of the module
        self.helpers: list[tuple[str, list[Kind], tuple[Kind, ...], Table]] = []
        self.helpers_begun = 0

    def define(self, lines: list[str]) -> None:
        self.definitions += lines * (lines[0] not in self.definitions)

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self.serials)}"

    def forms(self, scope: Scope) -> list[str]:
        forms = ["assign", "update", "store"] * 3 + ["unpack", "name", "join", "view", "tuple"]
        forms += ["jump"] * (5 if scope.loop else 1) + ["accumulate", "results", "vector"]
        forms += ["rebind"] * scope.in_kernel
        if scope.depth < MAX_DEPTH and self.budget > 0:
            forms += ["branch"] * 5 + ["count"] * 4 + ["repeat", "visit", "orbit"]
            forms += ["stream"] * scope.in_kernel + ["signed", "recount"]
        return forms

    def block(self, scope: Scope, most: int = 3) -> list[str]:
        lines = self.statement(scope)
        for _ in range(self.random.randrange(most)):
            lines += self.statement(scope) if self.budget > 0 else []
        return lines

    def statement(self, scope: Scope) -> list[str]:
        self.budget -= 1
        return self.form(self.forms(scope))(scope)

    def declare(self, scope: Scope, kind: Kind, uniform: bool = False) -> list[str]:
        """A variable whose every assignment has this type, or else is converted to it."""
        name, pinned = self.fresh("u" if uniform else "v"), self.chance(0.3)
        source = scope.uniform() if uniform else scope
        table = self.pick(*(t for t in source.tables if t.kind == kind), *source.tables[:1])
        value = self.storable(self.element(source, table), kind, pinned)
        scope.names.append(Name(stored(name, kind), uniform, True, pinned))
        return [f"{name}{f': {spelled(kind.name)}' * pinned} = {value.text}"]

    def variable(self, scope: Scope) -> Name:
        return self.pick(*(name for name in scope.names if name.assignable and not name.uniform))

    def give(self, target: Name, value: Expr) -> str:
        return (
            f"{target.value.text} = {self.storable(value, target.value.kind, target.pinned).text}"
        )

    def keep(self, scope: Scope, value: Expr) -> list[str]:
        """Lets a value reach the results."""
        variables = [name for name in scope.names if name.assignable and not name.uniform]
        alike = [name for name in variables if name.value.kind.family == value.kind.family]
        target = self.pick(*alike or variables)
        if self.chance(0.85):
            value = self.combine("+", target.value, value)
        return [self.give(target, value)]

    # Assignments

    def _assign(self, scope):
        target = self.variable(scope)
        value = self.near(scope, target.value.kind, self.pick(2, 2, 3))
        return [self.give(target, value)] if self.chance(0.3) else self.keep(scope, value)

    def _update(self, scope):
        tables = [table for table in scope.tables if table.writable]
        target = self.variable(scope).value
        if tables and self.chance(0.4):
            target = self.element(scope, self.pick(*tables))
        kind = target.kind
        symbols = {"bool": "&|^", "int": "++--^|&", "float": "+-*/", "complex": "+-*"}[kind.family]
        symbol = self.pick(*symbols, *"*" * (kind.family == "int" and kind.name not in ROOM))
        value = self.storable(self.near(scope, kind), kind, implied=False)
        value = self.tame(value, 1000) if kind.name in ROOM else value
        return [f"{target.text} {symbol}= {value.text}"]

    def _store(self, scope):
        if not (tables := [table for table in scope.tables if table.writable]):
            return self._assign(scope)
        place = self.element(scope, self.pick(*tables))
        return [f"{place.text} = {self.storable(self.near(scope, place.kind), place.kind).text}"]

    def _unpack(self, scope):
        a, b = self.variable(scope), self.variable(scope)
        values = [self.pick(b.value, self.near(scope, a.value.kind, 1)), a.value]
        first, second = (
            self.storable(value, name.value.kind, name.pinned).text
            for value, name in zip(values, (a, b), strict=True)
        )
        return [f"{a.value.text}, {b.value.text} = {first}, {second}"]

    def _name(self, scope):
        uniform = scope.together and self.chance(0.4)
        family = self.pick("int", "bool", self.kind().family)
        value = self.number(scope.uniform() if uniform else scope, family, 2)
        name = value._replace(text=self.fresh("t"))
        lines = [f"{name.text} = {value.text}", *self.keep(scope, name)]
        scope.names.append(Name(name, uniform))
        return lines

    def _join(self, scope):
        """Two assignments of different types reach one read."""
        family, name = self.kind().family.replace("bool", "int"), self.fresh("t")
        a, b = (self.typed(self.number(scope, family, 1)) for _ in range(2))
        a, b, kind = self.common(self.rules.join, a, b)
        condition, convert = self.selection(scope)
        a, b = convert(a, kind), convert(b, kind)
        lines = [f"{name} = {a.text}", f"if {condition}:", f"    {name} = {b.text}"]
        value = Expr(name, kind, max(a.bound, b.bound))
        scope.names.append(Name(value))
        return lines + self.keep(scope, value)

    def _accumulate(self, scope):
        """A sum that starts weak has its terms' type, and at least 32 bits."""
        table, name = self.pick(*scope.tables), self.fresh("total")
        if table.kind.family == "bool":
            return self._assign(scope)
        kind = table.kind
        if kind.bits < 32:
            kind = Kind("float32" if kind.family == "float" else self.rules.index_type)
        inner = scope.inner()
        head = self.counting(inner, f"range({self.pick(2, 5, 12)})", 12)
        term = self.meet(self.element(inner, table), kind)
        lines = [f"{name} = implied_{kind.name}(0)", head, f"    {name} += {term.text}"]
        return lines + self.keep(scope, Expr(name, kind, 12 * term.bound))

    # Views and tuples

    def _view(self, scope):
        tables = [table for table in scope.tables if table.is_array]
        table, name = self.pick(*tables), self.fresh("view")
        *rows, size = table.shape
        start = self.random.randrange(size)
        cut = self.pick(slice(start, None), slice(None, start + 1), slice(start - size, size + 5))
        if self.chance(0.3):
            cut = slice(self.pick(None, start), None, self.pick(2, -1, -2))
        parts = ":".join("" if n is None else str(n) for n in (cut.start, cut.stop, cut.step))
        length = len(range(size)[cut])
        lines = []
        if size > 5 and self.chance(0.4):
            first = self.fresh("first")
            lines, parts, length = [f"{first} = {self.small(scope)}"], f"{first}:{first} + 3", 3
        indices = [*(self.index(scope, n) for n in rows), parts]
        lines.append(f"{name} = {table.text}[{', '.join(indices)}]")
        view = table._replace(text=name, shape=(length,), uniform=False)
        scope.tables.append(view)
        if view.writable:
            value = self.storable(self.near(scope, view.kind, 1), view.kind)
            return [*lines, f"{self.element(scope, view).text} = {value.text}"]
        return lines + self.keep(scope, self.element(scope, view))

    def _rebind(self, scope):
        """`front` and `back` are views of the same length, so each may become the other."""
        first, second = self.random.sample(("front", "back"), 2)
        lines = [f"{first}, {second} = {second}, {first}", f"{first} = {second}"]
        lines += [f"{first} = own[1:3]", f"{first} = pick({self.small(scope)}, {first}, {second})"]
        self.define(PICK)
        return [self.pick(*lines), *self._store(scope)]

    def _tuple(self, scope):
        kind, name = self.kind(), self.fresh("items")
        items = [self.storable(self.near(scope, kind, 1), kind, False).text for _ in range(3)]
        table = Table(name, kind, (3,), is_array=False)
        scope.tables.append(table)
        return [f"{name} = ({', '.join(items)})", *self.keep(scope, self.element(scope, table))]

    def _vector(self, scope):
        """A wide access, aligned or not."""
        rows = [t for t in scope.tables if t.is_array and len(t.shape) == 1 and t.shape[0] > 2]
        if not rows:
            return self._tuple(scope)
        table, name = self.pick(*rows), self.fresh("items")
        count = self.pick(*range(2, min(table.shape[0], 4) + 1))
        start = f"{self.small(scope)} % {table.shape[0] - count + 1}"
        items = Table(name, table.kind, (count,), is_array=False)
        lines = [f"{name} = pk.load_vec({table.text}, {start}, {count})"]
        if table.writable:
            lines.append(f"pk.store_vec({table.text}, 0, ({name}[-1], {name}[0]))")
        scope.tables.append(items)
        return lines + self.keep(scope, self.element(scope, items))

    # Helpers

    def helper(self, scope: Scope):
        """A new or an old one. A helper may write to a view, so the order of calls shows."""
        if self.helpers_begun == MAX_HELPERS or (self.helpers and self.chance(0.5)):
            return self.pick(*self.helpers) if self.helpers else None
        self.helpers_begun += 1
        name, kinds = self.fresh("helper"), [self.kind("int"), self.kind()]
        results = tuple(self.kind() for _ in range(self.pick(1, 1, 2)))
        names = [Name(stored(self.fresh("a"), kind), assignable=True) for kind in kinds]
        table = self.pick(*(table for table in scope.tables if table.is_array))
        inner = Scope(names, [table._replace(text="table", uniform=False)], results, depth=1)
        parameters = [*(each.value.text for each in names), "table"]
        body = [*self.block(inner, 2), self.leave(inner)]
        self.definitions += [f"def {name}({', '.join(parameters)}):", *indent(body)]
        self.helpers.append((name, kinds, results, table))
        return self.helpers[-1]

    def call(self, scope: Scope) -> tuple[str, tuple[Kind, ...]] | None:
        if scope.is_uniform or not (helper := self.helper(scope)):
            return None
        name, kinds, results, table = helper
        if table not in scope.tables:
            return None
        values = [self.storable(self.near(scope, kind, 0), kind, False).text for kind in kinds]
        return f"{name}({', '.join(values)}, {table.text})", results

    def _call(self, scope, family, depth):
        if not (call := self.call(scope)):
            return self.leaf(scope, family)
        text, results = call
        which = self.random.randrange(len(results))
        value = stored(text + f"[{which}]" * (len(results) > 1), results[which])
        return value if value.kind.family == family else self.cast(value, self.kind(family))

    def _results(self, scope):
        if not (call := self.call(scope)):
            return self._assign(scope)
        text, results = call
        values = [stored(self.fresh("t"), kind) for kind in results]
        lines = [f"{', '.join(value.text for value in values)} = {text}"]
        scope.names += map(Name, values)
        return lines + self.keep(scope, values[-1])

    def leave(self, scope: Scope) -> str:
        values = (self.storable(self.near(scope, k, 1), k, False).text for k in scope.results)
        return f"return {', '.join(values)}"

    # Control

    def level(self, scope: Scope) -> str:
        """A small uniform integer that keeps a counter in the index type."""
        if not scope.in_kernel:
            return "5"
        number, loaded = self.random.randrange(24), f"{self.small(scope.uniform())} * 7"
        return self.pick(f"{number}", "n", f"n + {number}", "n - 9", loaded)

    def slope(self, scope: Scope) -> str:
        """An id, or something that steps with one."""
        name, level = self.pick("i", "j", "j"), self.level(scope)
        return self.pick(name, name, f"{name} + {level}", f"{level} - {name}", f"3 * {name} - 4")

    def guard(self, scope: Scope, nested: bool = False) -> str:
        if not scope.in_kernel or self.chance(self.style.data_tests):
            return self.condition(scope, self.pick(1, 1, 2))
        if not nested and self.chance(0.3):
            left, right = self.guard(scope, True), self.guard(scope, True)
            right = self.pick(right, right, self.condition(scope.uniform()))
            return self.pick(f"({left}) and ({right})", f"({left}) or ({right})", f"not ({left})")
        slope, level, sign = self.slope(scope), self.level(scope), self.pick(*COMPARISONS)
        chained = f"{self.level(scope)} < {slope} <= {level} + 9"
        return self.pick(f"{slope} {sign} {level}", f"{level} {sign} {slope}", chained)

    def agreement(self, scope: Scope, usual: float) -> float:
        """The chance that control is uniform. Subgroups can exchange values only where it is."""
        return 0.9 if scope.together and self.style.team == "subgroup" else usual

    def test(self, scope: Scope) -> tuple[str, bool]:
        """A condition, and whether a team that is together stays so."""
        if scope.can_agree and self.chance(self.agreement(scope, 0.45 if scope.together else 0.15)):
            return self.condition(scope.uniform()), scope.together
        return self.guard(scope), False

    def _branch(self, scope):
        lines, together = [], True
        for word in ["if", *self.pick([], [], ["else"], ["else"], ["elif"], ["elif", "else"])]:
            test, agreed = ("", True) if word == "else" else self.test(scope)
            together = together and agreed and scope.together
            lines += [f"{word} {test}:", *indent(self.block(scope.inner(together=together), 2))]
        return lines

    def _signed(self, scope):
        """A division where a test has told the dividend's sign, unless it has changed since."""
        value, lines = self.variable(scope).value, []
        test = f"{value.text} {self.pick(*COMPARISONS)} {self.pick(-1, 0, 0, 1)}"
        for head in (f"if {self.pick(test, test, f'not {test}')}:", "else:"):
            inner = scope.inner(together=False)
            body = self.statement(inner) if self.chance(0.4) else []
            text = f"({value.text} {self.pick('//', '%')} {self.pick(2, 3, 4, 5, -2, -3)})"
            lines += [head, *indent(body + self.keep(inner, value._replace(text=text)))]
        return lines

    def _jump(self, scope):
        test, agreed = self.test(scope)
        jumps = ["return"] * (agreed or not scope.in_calm_loop) + ["continue"] * 2 * bool(
            scope.loop
        )
        jumps += ["break"] * 2 * (scope.loop == "wild" or (agreed and scope.loop == "calm"))
        if not jumps:
            return self._assign(scope)
        jump = self.pick(*jumps)
        if jump == "return" and scope.in_kernel:  # seldom, or little else would run
            rare = f"{self.leaf(scope.uniform() if agreed else scope, 'int').text} % 4 == 1"
            test = f"({test}) and {rare}" if self.chance(0.7) else test
        if not agreed:
            scope.part(jump)
        last = self._store(scope) if self.chance(0.4) else []
        return [f"if {test}:", *indent([*last, self.leave(scope) if jump == "return" else jump])]

    def body_of_loop(self, scope: Scope, agreed: bool) -> Scope:
        calm = agreed and scope.together and self.chance(0.8)
        return scope.inner(
            together=calm,
            loop="calm" if calm else "wild",
            in_calm_loop=calm or scope.in_calm_loop,
            is_loop_body=True,
        )

    def counting(self, inner: Scope, rounds: str, bound: int, uniform: bool = False) -> str:
        name = self.fresh("k")
        counter = Expr(f"implied_{self.rules.index_type}({name})", self.rules.index, bound)
        inner.names.append(Name(counter, uniform))
        return f"for {name} in {rounds}:"

    def small(self, scope: Scope) -> str:
        """From 0 to 3, by the data."""
        value = self.cast(self.leaf(scope, "int"), Kind(self.rules.index_type))
        return f"({value.text} & 3)"

    def _count(self, scope):
        agreed = scope.can_agree and self.chance(self.agreement(scope, 0.55))
        small = self.small(scope.uniform() if agreed else scope)
        bounds = [small, f"{small}, -2, -1", f"-2, {small}", "3", "7, -5, -4"]
        bounds += [f"0, 3 - {small} * 2, {small} % 2 * 2 - 1"]
        bounds += ["12", "n, 19"] * (agreed and scope.depth < 2)
        if scope.in_kernel and not agreed:
            start, level = self.slope(scope), self.level(scope)
            bounds += [f"{start}, 60 + {level}, 27", f"{start}, -30, -n - 20", "j - 1, j + 2"]
            bounds += [f"{start}, {level}, (n % 2 * 2 - 1) * 27", "j, 150, pk.global_size(0) + 50"]
        rounds = self.pick(*["range({})"] * 5, "reversed(range({}))").format(self.pick(*bounds))
        inner = self.body_of_loop(scope, agreed)
        return [self.counting(inner, rounds, 1000, inner.together), *indent(self.block(inner))]

    def _recount(self, scope):
        """A loop whose counter and bounds are variables that its body may assign."""
        counter, stop = (self.variable(scope).value.text for _ in range(2))
        start, end = (f"{self.variable(scope).value.text} % 7 - {self.pick(0, 3)}" for _ in "ab")
        step = self.pick(1, -1, 2, f"{stop} % 3 + 1", f"{stop} % 4 * 2 - 3")
        head = [f"{stop} = {end}", f"for {counter} in range({start}, {stop}, {step}):"]
        body = self.block(self.body_of_loop(scope, False))
        return [*head, *indent([f"{counter} = np.int32({counter})", *body])]

    def _repeat(self, scope):
        agreed = scope.can_agree and self.chance(self.agreement(scope, 0.4))
        source, fuel = scope.uniform() if agreed else scope, self.fresh("fuel")
        lines = [f"{fuel} = {self.small(source)} + 1"]
        inner = self.body_of_loop(scope, agreed)
        if self.chance(0.3):
            lines += ["while True:", f"    if {fuel} == 0:", "        break"]
        else:
            lines += [f"while {fuel} > 0{f' and {self.condition(source)}' * self.chance(0.5)}:"]
        left = Expr(fuel, Kind(self.rules.index_type), 4)
        inner.names.append(Name(left, inner.together))
        return [*lines, f"    {fuel} -= 1", *indent(self.block(inner)), *self.keep(scope, left)]

    def _orbit(self, scope):
        """A loop that only computes, and that each work-item leaves in its own time."""
        fuel, seed = self.fresh("fuel"), self.cast(self.leaf(scope, "int"), Kind("int32"))
        value = Expr(self.fresh("t"), Kind("int32"), 255)
        inner = self.body_of_loop(scope, False)
        inner.names.append(Name(value))
        lines = [f"{value.text} = {seed.text} & 255", f"{fuel} = {self.small(scope)} * 4"]
        lines += self.pick(
            [f"for _ in range({self.pick(fuel, 12)}):"],
            [f"while {fuel} > 0:", f"    {fuel} -= 1"],
        )
        last = self._store(inner) if self.chance(0.5) else []
        body = [f"{value.text} = ({value.text} * 5 + 3) & 255", f"if {value.text} % 7 == 2:"]
        body += [*indent([*last, "break"]), *(self._assign(inner) if self.chance(0.4) else [])]
        return [*lines, *indent(body), *self.keep(scope, value)]

    def _stream(self, scope):
        """A strided loop that only reads, as a `for` or as a `while` that counts."""
        inner, counter = self.body_of_loop(scope, False), self.fresh("k")
        body = Statements.keep(self, inner, self.element(inner, self.pick(*inner.tables)))
        step = self.pick(19, "n + 19", "pk.global_size(0) + 7", "pk.global_size(0) + 7")
        if self.chance(0.5):
            return [f"for {counter} in range(j, 90, {step}):", *indent(body)]
        body.append(f"{counter} += {step}")
        return [f"{counter} = j", f"while {counter} < 90:", *indent(body)]

    def _visit(self, scope):
        """A loop over the items of arrays and tuples."""
        if not (tables := [t for t in scope.tables if len(t.shape) == 1 and t.shape[0] <= 16]):
            return self._count(scope)
        a, b = self.pick(*tables), self.pick(*tables)
        first, second = stored(self.fresh("e"), a.kind), stored(self.fresh("e"), b.kind)
        inner = self.body_of_loop(scope, False)
        inner.names.append(Name(first))
        match self.pick("plain", "reversed", "enumerate", "zip"):
            case "plain":
                head = f"for {first.text} in {a.text}:"
            case "reversed":
                head = f"for {first.text} in reversed({a.text}):"
            case "enumerate":
                head = self.counting(inner, f"enumerate({a.text})", 16)
                head = head.replace(" in ", f", {first.text} in ", 1)
            case "zip":
                head = f"for {first.text}, {second.text} in zip({a.text}, {b.text}):"
                inner.names.append(Name(second))
        return [head, *indent(self.block(inner, 2))]
