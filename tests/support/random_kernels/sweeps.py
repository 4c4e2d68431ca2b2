"""The style `SWEEPS`: short kernels of every dtype that are dense in what a vectoriser gets wrong.

A few fail a check. The results of the others do not depend on the order of their work-items.
"""

from dataclasses import replace

from tests.support.random_kernels.patterns import Patterns
from tests.support.random_kernels.programs import LAYOUTS, ROOM, Program, spelled
from tests.support.random_kernels.promotion import NAMES, Kind
from tests.support.random_kernels.scopes import Expr, Name, Scope, Table, stored
from tests.support.random_kernels.statements import MAX_DEPTH, Statements, indent
from tests.support.random_kernels.styles import Style, cooperative, plain

FAR = 2**31 - 1
MOST_CELLS = 1500  # of a matrix whose rows are walked, since Python must walk them too


class Sweeps(Patterns):
    def program(self, statements: int, explicit: bool) -> Program:
        self.may_fail = not self.is_cooperative and self.chance(0.15)
        program = super().program(statements, explicit)
        if self.may_fail or self.chance(0.7):
            return program
        return replace(program, text=program.text.replace("fma=False", "fma=False, check=False"))

    # What every kernel starts and ends with is contiguous, which is the quickest to compile.

    def declare(self, scope: Scope, kind: Kind, uniform: bool = False) -> list[str]:
        if uniform:
            return super().declare(scope, kind, uniform)
        scope.names.append(Name(stored(name := self.fresh("v"), kind), assignable=True))
        return [f"{name} = {self.given(kind.name, (self.items,))}[row]"]

    def result(self, kind: Kind, number: int) -> str:
        return f"{self.target(kind.name, (self.items,))}[row]"

    def forms(self, scope: Scope) -> list[str]:
        forms = super().forms(scope) + ["divide"] * 2
        if not scope.in_kernel:
            return forms
        forms += ["put"] * 8 + ["put_inside", "interleave", "signal", "tally"] * 3
        forms += ["packet", "scratch", "neighbours", "neighbours", "insertion"] * 2 + [
            "records"
        ] * 6 * bool(self.fields)
        forms += ["fail"] * 25 * self.may_fail
        forms += ["walk", "rewrite"] * 4 * (not scope.loop)
        forms += ["shared_loop"] * 8 * (self.is_cooperative and scope.together and not scope.depth)
        if scope.depth < MAX_DEPTH - 1:
            forms += ["window", "nest", "nest", "search"] * 2
        return forms

    def level(self, scope: Scope) -> str:
        if scope.in_kernel and self.chance(0.5):
            return self.either_way(self.random.randrange(self.items + 2))
        return super().level(scope)

    def guard(self, scope: Scope, nested: bool = False) -> str:
        if scope.in_kernel and self.chance(0.1):
            return f"j % {self.pick(2, 3, 16, 50)} {self.pick('==', '!=', '<', '>')} 1"
        return super().guard(scope, nested)

    def value(self, scope: Scope, kind: Kind, depth: int = 1, implied: bool = True) -> str:
        return self.storable(self.near(scope, kind, depth), kind, implied).text

    def perhaps_guarded(self, scope: Scope, lines: list[str]) -> list[str]:
        return [f"if {self.guard(scope)}:", *indent(lines)] if self.chance(0.4) else lines

    # Stores

    def _put(self, scope):
        kind = self.kind()
        place = stored(self.written(kind.name), kind)
        value = self.near(scope, kind, self.pick(1, 2))
        value = self.combine(self.pick(*"+-"), place, value) if self.chance(0.3) else value
        lines = self.perhaps_guarded(scope, [f"{place.text} = {self.storable(value, kind).text}"])
        return lines + (self.keep(scope, place) if self.chance(0.2) else [])

    def _put_inside(self, scope):
        """Its offset is no counter, or two work-items would write one element."""
        kind = self.kind()
        element, test = self.perilous(replace(scope, names=[]), kind.name, self.target)
        return [f"if {test}:", f"    {element} = {self.value(scope, kind)}"]

    def _interleave(self, scope):
        """Some or all of the fields of each work-item, in any order."""
        kind, step = self.kind(), self.pick(2, 2, 3, 3, 4)
        form, shape = self.pick(
            ("row, {}", (self.items, step)), (f"{step} * row + {{}}", (self.items * step,))
        )
        source, target = self.given(kind.name, shape), self.target(kind.name, shape)
        lines = []
        for field in self.random.sample(range(step), self.pick(step, step, step - 1)):
            array = self.pick(source, source, target)
            value = stored(f"{array}[{form.format(self.random.randrange(step))}]", kind)
            value = self.combine("+", value, self.near(scope, kind, 0))
            lines.append(f"{target}[{form.format(field)}] = {self.storable(value, kind).text}")
        return self.perhaps_guarded(scope, lines)

    def _packet(self, scope):
        kind, count = self.kind(), self.pick(2, 3, 4, 4, 8)
        name, shape = self.fresh("items"), (count * self.items,)
        start = self.pick(f"{count} * row", f"{count} * row", f"{shape[0] - count} - row")
        items = [f"{name}[{k}]" for k in self.random.sample(range(count), count)]
        items[0] = self.value(scope, kind, 0, implied=False)
        return [
            f"{name} = pk.load_vec({self.given(kind.name, shape)}, {start}, {count})",
            f"pk.store_vec({self.target(kind.name, shape)}, {count} * row, ({', '.join(items)}))",
        ]

    def _signal(self, scope):
        """One element, which one work-item writes, or to which all write the same."""
        kind = self.kind()
        place = f"{self.target(kind.name, (1,))}[{self.either_way(0)}]"
        if self.chance(0.5):
            test = f"row == {self.either_way(self.random.randrange(self.items + 1))}"
            return [f"if {test}:", f"    {place} = {self.value(scope, kind)}"]
        value = f"{self.given(kind.name, (1,))}[0]"
        return [f"if {self.guard(scope)}:", f"    {place} = {value}"]

    def _tally(self, scope):
        """Atomics. The floats are small whole numbers, which add up exactly in any order."""
        kind = Kind(self.pick("int32", "int32", "uint32", "int64", self.rules.default_float))
        index, shape = self.anywhere(scope) if self.chance(0.6) else (self.either_way(0), (1,))
        array = self.target(kind.name, shape)
        self.parameters[array]["values"] = "tame"
        value = f"{spelled(kind.name)}({self.pick(1, self.small(scope), 'row & 15')})"
        names = ["add", "min", "max"] + ["or", "xor"] * (kind.family == "int")
        atomic = f"pk.atomic_{self.pick(*names)}(@, ({index}), {value})"
        line = self.pick(f"@[{index}] {self.pick('+=', '+=', '-=')} {value}", atomic)
        return self.perhaps_guarded(scope, [line.replace("@", array)])

    def _records(self, scope):
        type = self.parameters["cells"]["type"]
        name, kind = self.pick(*self.fields.items())
        match self.pick("load", "store", "load field", "store field"):
            case "load":
                lines = [f"pair = pair.mix(implied_Pair({self.read(scope, type)}))"]
            case "store":
                lines = [f"{self.written(type)} = {self.pair(scope)}"]
            case "load field":
                lines = self.keep(scope, stored(f"{self.read(scope, type)}.{name}", kind))
            case "store field":
                lines = [f"{self.written(type)}.{name} = {self.value(scope, kind)}"]
        return self.perhaps_guarded(scope, lines)

    def _scratch(self, scope):
        """A private array that the data index."""
        kind, size, name = self.kind(), self.pick(3, 8, 13, 40), self.fresh("mine")
        table = Table(name, kind, (size,), writable=True)
        lines = [f"{name} = pk.private({size}, {spelled(kind.name)}, fill=1)"]
        for _ in range(2):
            store = f"{self.element(scope, table).text} = {self.value(scope, kind, 0)}"
            lines += self.perhaps_guarded(scope, [store])
        scope.tables += [table] * 2
        return lines + self.keep(scope, self.element(scope, table))

    def _neighbours(self, scope):
        """Members of a record that the data choose, some twice, with changes in between."""
        kind, width, at = self.kind(), self.pick(2, 3, 3, 4, 7), self.fresh("at")
        if is_own := self.chance(0.4):
            shape = self.items, width
            key = f"{self.given(self.pick('int32', 'int64'), shape[:1], 'shuffled')}[row]"
        else:
            shape, key = (40, width), self.key("near")
        array = (self.target if is_own else self.given)(kind.name, shape)
        fields, lines = [self.random.randrange(width) for _ in range(2 * width)], []
        for field in self.random.sample(fields, self.pick(2, 3, width + 1)):
            member = stored(f"{array}[{at}, {field}]", kind)
            lines += self.keep(scope, member)
            if self.chance(0.3):
                store = f"{array}[{at}, {self.pick(*fields)}] = {self.value(scope, kind, 0)}"
                lines += self.perhaps_guarded(scope, [store if is_own else f"{at} = {at} // 2"])
        if self.chance(0.3):
            bounds = [self.small(scope), f"np.int32({array}[{at}, {fields[0]}] != 0), 3"]
            lines += [f"for _ in range({self.pick(*bounds)}):", *indent(lines)]
        return [f"{at} = {key}", *self.perhaps_guarded(scope, lines)]

    def _insertion(self, scope):
        """An index on which the lanes agree until they leave its loop."""
        kind, size, name, k = self.kind("int"), self.pick(3, 6, 20), *map(self.fresh, ("run", "at"))
        array, new = self.given(kind.name, (self.items + size,)), self.fresh("new")
        start = self.pick(size - 1, size - 1, self.either_way(size - 2), f"row % {size}")
        test = f"{name}[{k} - 1] {self.pick('>', '<=')} {new}"
        body = [f"{name}[{k}] = {name}[{k} - 1]", f"{k} -= 1"]
        if self.chance(0.2):
            body += [f"if {k} > 0 and ({self.guard(scope)}):", f"    {k} -= 1"]
        in_memory = f"while {k} > row and {array}[{k}] > {new}:"
        loop = self.pick(
            [f"while {k} > 0 and {test}:", *indent(body)],
            [f"while {k} > 0:", *indent([f"if {test}:", "    break", *body])],
            [f"{k} += row", in_memory, f"    {k} -= 1", f"{k} -= row"],
        )
        lines = [f"{name} = pk.private({size}, {spelled(kind.name)}, fill=1)"]
        lines += [f"for {k} in range({size}):", f"    {name}[{k}] = {array}[row + {k}]"]
        lines += [f"{new} = {self.value(scope, kind, 0, False)}", f"{k} = {start}"]
        lines += [*self.perhaps_guarded(scope, loop), f"{name}[{k}] = {new}"]
        table = Table(name, kind, (size,), writable=True)
        lines += self.keep(scope, self.element(scope, table))
        return lines + self.keep(scope, self.index_value(k, size))

    # Operations that only some lanes may do

    def _divide(self, scope):
        kind, name = self.kind("int"), self.fresh("t")
        value = self.storable(self.leaf(scope, "int"), kind, implied=False)
        by = self.cast(Expr(f"({self.small(scope)} - 1)", Kind("int32"), 2), kind)
        symbol, test = self.pick(("//", "!= 0"), ("%", "!= 0"), ("//", "> 0"), (">>", ">= 0"))
        result = stored(f"({value.text} {symbol} {name})", kind)
        return [f"{name} = {by.text}", f"if {name} {test}:", *indent(self.keep(scope, result))]

    def _fail(self, scope):
        """A check that some work-item may well fail."""
        kind, culprit = self.kind(), self.either_way(self.random.randrange(self.items + 1))
        array = self.given(kind.name, (self.items,))
        index = self.pick(f"row {self.offset(scope)}", "2 * row", self.key("wild"))
        match self.pick("load", "load", "store", "assert", "divide"):
            case "load":
                lines = self.keep(scope, stored(f"{array}[{index}]", kind))
            case "store":
                target = self.target(kind.name, (self.random.randint(1, self.items),))
                lines = [f"{target}[row] = {self.value(scope, kind)}"]
            case "assert":
                lines = [
                    f"assert row {self.pick('!=', '<', '>=')} {culprit} or {self.guard(scope)}"
                ]
            case "divide":
                lines = self.keep(scope, self.index_value(f"7 // (row - {culprit})", 7))
        return self.perhaps_guarded(scope, lines)

    # Loops

    def own_row(self, scope: Scope) -> tuple[Scope, str, str, tuple[int, int]]:
        """The body and the head of a loop along a work-item's row or column of the matrix `@`,
        the subscript there with `{}` for the counter, and the matrix's shape."""
        longest = max(MOST_CELLS // self.items, 4)
        width = self.pick(3, 4, min(16, longest), *[self.random.randint(1, min(longest, 200))] * 3)
        along = ("row, {}", (self.items, width), "@.shape[1]")
        form, shape, size = self.pick(*[along] * 4, ("{}, row", (width, self.items), "len(@)"))
        size = self.pick(size, size, width)
        bounds = [size] * 4 + [f"1, {size}", f"{size} - 1, -1, -1", f"0, {size}, 2"]
        bounds += [f"row % {size}", f"{self.small(scope)}, {size}"]
        inner = self.body_of_loop(scope, False)
        return inner, self.counting(inner, f"range({self.pick(*bounds)})", 200), form, shape

    def _walk(self, scope):
        """Reduces a row."""
        inner, head, form, shape = self.own_row(scope)
        kind, total, counter = self.kind(), self.fresh("total"), head.split()[1]
        array = self.given(kind.name, shape)
        term = stored(f"{array}[{form.format(counter)}]", kind)
        if self.chance(0.4):
            weight = stored(f"{self.given(kind.name, (max(shape),))}[{counter}]", kind)
            term = self.storable(self.combine(self.pick(*"*-"), term, weight), kind, False)
        symbol = self.pick(*{"bool": "|&^", "int": "++^|"}.get(kind.family, "++-"))
        body = [f"{total} {symbol}= {term.text}"]
        if kind.family != "complex" and self.chance(0.3):
            found = Statements.keep(self, inner, self.index_value(counter, 200))
            body = [f"if {term.text} {self.pick('<', '>=')} {total}:", f"    {total} = {term.text}"]
            body += indent(found * self.chance(0.5) + ["break"] * self.chance(0.3))
        elif self.chance(0.2):
            body = self._jump(inner) + body
        lines = [f"{total} = {self.value(scope, kind, 0, False)}", head.replace("@", array)]
        result = stored(total, kind)
        result = result._replace(bound=result.bound * 256) if kind.name in ROOM else result
        return [*lines, *indent(body), *self.keep(scope, result)]

    def _rewrite(self, scope):
        """Maps a row, updates it in place, or makes each element from a neighbour."""
        inner, head, form, shape = self.own_row(scope)
        kind, counter = self.kind(), head.split()[1]
        array, size = self.target(kind.name, shape), shape[form.startswith("row")]
        nearby = self.pick(counter, counter, f"{counter} - 1", f"max({counter} - 3, 0)", 0, -1)
        nearby = self.pick(nearby, nearby, f"-1 - {counter}", f"({counter} + row) % {size}")
        source = self.pick(array, array, self.given(kind.name, shape))
        old = stored(f"{source}[{form.format(nearby)}]", kind)
        value = self.storable(self.combine(self.pick(*"+-*"), old, self.near(inner, kind, 0)), kind)
        store = f"{array}[{form.format(counter)}] = {value.text}"
        return [head.replace("@", array), *indent(self.perhaps_guarded(inner, [store]))]

    def _shared_loop(self, scope):
        """A loop that the group shares, whose rounds may use those of the same work-item."""
        ring, k, group = self.fresh("ring"), self.fresh("k"), self.group
        size = self.random.randint(group, 4 * group + 20)
        own, earlier, later = (f"{ring}[{k}{step}]" for step in ("", f" - {group}", f" + {group}"))
        updates = [
            [f"{own} = {own} * 3 + 1"],
            [f"if {k} >= {group}:", f"    {own} = {own} + {earlier}"],
            [f"if {k} + {group} < {size}:", f"    {later} = {own} * 2"],
            [f"if {k} + {group} < {size}:", f"    {own} = {own} - {later}"],
        ]
        lines = [f"{ring} = pk.shared({size}, np.int32)", "pk.barrier()"]
        for body in [f"{own} = {k} + 1"], self.pick(*updates) + self.pick([], *updates):
            lines += [f"for {k} in range(lid, {size}, {group}):", *indent(body), "pk.barrier()"]
        return lines + self.keep(scope, stored(f"{ring}[{size - 1} - lid]", Kind("int32")))

    def _window(self, scope):
        """Reads around a work-item's own element."""
        kind, radius = self.kind(), self.either_way(self.pick(1, 2))
        inner = self.body_of_loop(scope, False)
        if self.chance(0.3):
            array, reach = self.given(kind.name, (self.items,)), self.pick(
                radius, radius, self.either_way(FAR)
            )
            stop = self.pick("row", f"min(len({array}), row + {radius} + 1)")
            head = self.counting(
                inner, f"range(max({self.pick(0, 1)}, row - {reach}), {stop})", 200
            )
            item = stored(f"{array}[{head.split()[1]}]", kind)
            return [head, *indent(Statements.keep(self, inner, item))]
        head = self.counting(inner, f"range(-{radius}, {radius} + 1)", 2)
        text = self.guarded(inner, kind) if self.chance(0.4) else self.read(inner, kind.name)
        return [head, *indent(Statements.keep(self, inner, stored(text, kind)))]

    def _nest(self, scope, depth: int = 2):
        """Loops that each lane leaves in its own time, and whose counters are read afterwards."""
        inner = self.body_of_loop(scope, False)
        stop = self.pick(self.small(scope), f"{self.small(scope)} + 1", "row % 4", "3")
        head = self.counting(inner, f"range({stop})", 4)
        counter = head.split()[1]
        lines = [f"{counter} = -1", head]
        if self.chance(0.4):
            # It starts from a size, or it would take the type of a narrow integer that it meets.
            lines = [f"{counter} = -min(pk.global_size(0), 1)", f"while {counter} < {stop}:"]
            lines.append(f"    {counter} += 1")
        parts = [self._jump, self._nest if depth > 1 else self._assign]
        parts += [self.pick(self._jump, self._put, self.statement)] * self.chance(0.4)
        for part in self.random.sample(parts, len(parts)):
            lines += indent(part(inner, depth - 1) if part == self._nest else part(inner))
        return lines + self.keep(scope, self.index_value(counter, 5))

    def _search(self, scope):
        """By halves, with a load that the lanes that are done must not make."""
        kind, low, high, middle = self.kind("int"), *map(self.fresh, ("low", "high", "middle"))
        array = self.given(kind.name, (self.pick(1, 7, 16, 100),))
        test = f"{array}[{middle}] {self.pick('<', '>=')} {self.value(scope, kind, 0, False)}"
        body = [f"{middle} = ({low} + {high}) // 2", f"if {test}:", f"    {low} = {middle} + 1"]
        body += ["else:", f"    {high} = {middle}"]
        lines = [f"{low}, {high} = 0, len({array})", f"while {low} < {high}:", *indent(body)]
        return lines + self.keep(scope, self.index_value(low, 100))


# Every length, and more often those around the widths of vectors.
_LENGTHS = [*range(1, 201), *range(1, 70), *(n + d for n in (16, 32, 64, 128) for d in (-1, 0, 1))]

SWEEPS = Style(
    types=(*NAMES, *["int32", "float32"] * 3, "uint8", "float64"),
    launches=plain(*((n,) for n in _LENGTHS), *((2 + n % 2, n) for n in range(1, 67)))
    + cooperative((7,), (20,), (32,), (32,), (64,), (64,), (2, 32), (3, 17)) * 4,
    statements=(1, 1, 2, 2, 3),
    variables=2,
    weights={"subgroup": 5, "branch": 2, "jump": 2, "results": 3, "relay": 1},
    layouts=("contiguous",) * 14 + LAYOUTS,
    data_tests=0.45,
    stored_results=0.1,
    structs=0.2,
    private_arrays=0.05,
    writer=Sweeps,
)
