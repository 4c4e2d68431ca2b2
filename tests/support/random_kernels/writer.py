"""Whole well-typed kernels, with their structs, atomics, barriers and collectives."""

import functools
import math
import random
import re

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.support.random_kernels.expressions import CONSTANTS
from tests.support.random_kernels.programs import Program, spelled
from tests.support.random_kernels.promotion import UNSIGNED, Kind, Rules
from tests.support.random_kernels.scopes import Expr, Name, Scope, Table, stored
from tests.support.random_kernels.statements import Statements, indent
from tests.support.random_kernels.styles import MIXED, Style

ATOMICS = ("add", "sub", "min", "max", "and", "or", "xor")  # each has an element to itself
STRIDE_ITEMS = 100
THINNING = 4  # hypothesis gives runs of similar examples, so only one in this many is written
Recipe = functools.partial[Program]  # writes it when called
COLUMNS = 8  # of a work-item's row; in `out`, 4 are for any use and 4 for its variables

# Associative, and not commutative.
COMPOSE = [
    "def compose(f, g):",
    "    return f[0] * g[0], f[1] * g[0] + g[1]",
]
MERGE = ["def merge(p, q):", "    return Pair(max(p.a, q.a), q.b)"]
SHUFFLES = ("shuffle", "shuffle_up", "shuffle_down", "shuffle_xor")


class Writer(Statements):
    def __init__(self, chooser, style: Style, names: list[str], launch: dict, index_type: str):
        wide = {"float64", "complex128"} & set(names)
        rules = Rules(index_type, "float64" if wide else "float32")
        super().__init__(chooser, style, rules, [Kind(name) for name in names])
        self.launch = launch
        self.group = math.prod(launch.get("group_size", ()))
        self.items = math.prod(map(math.prod, launch.values()))
        self.is_cooperative = "groups" in launch
        self.parameters: dict[str, object] = {}
        self.fields: dict[str, Kind] = {}  # of the struct, if there is one
        self.tile: Table | None = None
        self.columns = list(range(COLUMNS))
        self.counter = Kind(self.pick("int32", "uint32", "int32", "uint32", "int64", "uint64"))

    def program(self, statements: int, explicit: bool) -> Program:
        scope = Scope([], [], together=self.is_cooperative, in_kernel=True)
        lines = self.positions(scope) + self.memory(scope)
        for kind in [*self.palette, self.pick(*self.palette), *self.palette][
            : self.style.variables
        ]:
            lines += self.declare(scope, kind)
        if self.is_cooperative:
            lines += self.declare(scope, self.kind("int"), uniform=True)
            lines += self.share(scope) if self.style.team == "group" else self.split(scope)
        if self.chance(self.style.structs):
            lines += self.structs(scope)
        variables = [name.value for name in scope.names if name.assignable]
        self.budget = statements
        while self.budget > 0:
            lines += self.statement(scope)
        for column, value in enumerate(variables):
            kind = value.kind if value.kind in self.palette else self.palette[0]
            value = self.storable(value, kind) if value.kind != kind else value
            lines.append(f"{self.result(kind, column)} = {value.text}")
        lines += ["cells[row] = pair"] * bool(self.fields)
        return Program(*self.module(lines), self.launch, explicit, self.random.getrandbits(32))

    def result(self, kind: Kind, number: int) -> str:
        """Where a variable is stored at the end."""
        return f"out_{kind.name}[row, {4 + number}]"

    def module(self, lines: list[str]) -> tuple[str, list]:
        """Its text and arguments, less those that it does not name."""
        words = set(re.findall(r"\w+", "\n".join(self.definitions + lines)))
        used = {k: v for k, v in self.parameters.items() if k in words or k.startswith("out_")}
        constants = [f"{name} = {value}" for name, value in CONSTANTS.items() if name in words]
        options = ", index_type=np.int64" * (self.rules.index_type == "int64")
        head = [f"@pk.kernel(fma=False{options})", f"def kernel({', '.join(used)}):"]
        text = "\n".join([*constants, *self.definitions, *head, *indent(lines)])
        return text + "\n", list(used.values())

    def array(self, name: str, type, *shape: int) -> None:
        self.parameters[name] = {
            "type": type,
            "shape": shape,
            "layout": self.pick(*self.style.layouts),
        }

    def index_value(self, text: str, bound: int) -> Expr:
        return Expr(f"implied_{self.rules.index_type}({text})", self.rules.index, bound)

    def positions(self, scope: Scope) -> list[str]:
        rank = len(next(iter(self.launch.values())))
        lines = {
            1: ["i = j = row = pk.global_id()"],
            2: ["i, j = pk.global_id()", "row = i * pk.global_size(1) + j"],
            3: [
                "h, i, j = pk.global_id()",
                "row = (h * pk.global_size(1) + i) * pk.global_size(2) + j",
            ],
        }[rank]
        scope.names += [Name(self.index_value(name, self.items)) for name in ("i", "j")]
        if self.is_cooperative:
            lines.append("lid = pk.local_linear_id()")
            scope.names.append(Name(self.index_value("lid", self.group)))
            scope.names.append(Name(self.index_value("pk.group_id(0)", 5), uniform=True))
        return lines

    def memory(self, scope: Scope) -> list[str]:
        lines = []
        for kind in self.palette:  # first, where `same_as` can count on finding one
            self.array(f"out_{kind.name}", kind.name, self.items, COLUMNS)
        for kind in self.palette:
            shape = self.pick((16,), (16,), (7,), (4, 6))
            self.array(f"x_{kind.name}", kind.name, *shape)
            scope.tables.append(Table(f"x_{kind.name}", kind, shape, uniform=True))
        kind, first = self.kind(), self.palette[0]
        scope.tables.append(Table("own", kind, (4,), writable=True))
        lines.append(f"own = out_{kind.name}[row, :4]")
        if self.style.weights.get("rebind"):
            lines.append("front, back = own[:2], own[2:]")
            scope.tables += [Table(name, kind, (2,), writable=True) for name in ("front", "back")]
        if self.chance(self.style.aliases):
            self.parameters["alias"] = {"same_as": 0}
            lines.append("again = alias[row, :4]")
            scope.tables.append(Table("again", first, (4,), writable=True))
        if self.chance(self.style.private_arrays):
            kind = self.kind()
            lines.append(f"mine = pk.private(4, {spelled(kind.name)}, fill=1)")
            scope.tables.append(Table("mine", kind, (4,), writable=True))
        self.array("line", first.name, max(self.items, STRIDE_ITEMS))
        self.array("wide", "uint64", self.items, COLUMNS)
        self.array("fine", self.rules.default_float, self.items, COLUMNS)
        self.array("totals", self.counter.name, len(ATOMICS))
        self.array("tickets", self.counter.name, self.items)

        kind = self.kind()
        self.parameters |= {"n": self.random.randrange(14), "w": self.pick(0.25, -1.5, 3.0)}
        self.parameters["scalar"] = {"type": kind.name}
        weak_int, weak_float = self.rules.weak("int"), self.rules.weak("float")
        values = [Expr(f"implied_{weak_int.name}(n)", weak_int, 14), stored("scalar", kind)]
        values += [Expr(f"implied_{weak_float.name}(w)", weak_float)]
        values += [self.index_value(f"len(x_{first.name})", 16)]
        scope.names[:0] = [Name(value, uniform=True) for value in values]
        return lines

    def forms(self, scope: Scope) -> list[str]:
        forms = super().forms(scope)
        if scope.in_kernel:
            forms += ["atomic", "ticket"] + ["ordered"] + ["observe"] * 6
            forms += (["struct"] * 8 + ["stash"]) * bool(self.fields)
            forms += ["grid_stride"] * 2 * (scope.depth < 2)
        if scope.together and self.tile:
            forms += ["exchange", "collective"] * 5 + ["tree", "agree", "subgroup"] * 3
            forms += ["shared_atomic"] * 3 * (self.tile.kind == self.counter)
            forms += ["promise"] + ["pass_struct"] * bool(self.fields and scope.in_kernel)
        elif scope.together:
            forms += ["agree", "subgroup", "vote"] * 3
        forms += ["relay"] * (scope.together and self.budget > 0)
        return forms

    def keep(self, scope: Scope, value: Expr) -> list[str]:
        """In a wide element of its own, where its type shows and nothing later can hide it."""
        if not (scope.in_kernel and self.columns and self.chance(self.style.stored_results)):
            return super().keep(scope, value)
        name, kind = ("wide", Kind("uint64"))
        if value.kind.family in ("float", "complex"):
            name, kind = "fine", Kind(self.rules.default_float)
        place = stored(f"{name}[row, {self.columns.pop()}]", kind)
        if scope.loop:
            value = self.combine("-", self.cast(value, kind), place)
        return [f"{place.text} = {self.storable(value, kind).text}"]

    def _observe(self, scope):
        return self.keep(scope, self.number(scope, self.pick(*self.palette).family, 3))

    def _grid_stride(self, scope):
        rank, kind = len(next(iter(self.launch.values()))), self.palette[0]
        step = " * ".join(f"pk.global_size({axis})" for axis in range(rank))
        inner = self.body_of_loop(scope, False)
        stop = self.pick("len(line)", f"{STRIDE_ITEMS} - n")
        head = self.counting(inner, f"range(row, {stop}, {step})", 1000)
        place = stored(f"line[{head.split()[1]}]", kind)
        inner.names.append(Name(place))
        lines = self.statement(inner) if self.chance(0.5) else []
        value = self.storable(self.near(inner, kind), kind)
        return [head, *indent([*lines, f"{place.text} = {value.text}"])]

    # Atomics

    def operand(self, scope: Scope) -> str:
        value = self.storable(self.number(scope, "int", 1), self.counter, implied=False)
        return (value if self.counter.name in UNSIGNED else self.tame(value, 1000)).text

    def _atomic(self, scope):
        """In any order, these leave the same total."""
        slot = self.random.randrange(len(ATOMICS))
        return [f"pk.atomic_{ATOMICS[slot]}(totals, {slot}, {self.operand(scope)})"]

    def _ticket(self, scope):
        """Nobody else touches the element, so the old value is known."""
        name = self.pick(*ATOMICS, "exchange")
        old = stored(f"pk.atomic_{name}(tickets, row, {self.operand(scope)})", self.counter)
        return self.keep(scope, old)

    def _ordered(self, scope):
        loaded = stored("pk.atomic_load(tickets, row)", self.counter)
        store = f"pk.atomic_store(tickets, row, {self.operand(scope)})"
        return [
            *self.pick([store], ["pk.fence()"], [store, "pk.fence()"]),
            *self.keep(scope, loaded),
        ]

    # Structs

    def structs(self, scope: Scope) -> list[str]:
        self.fields = {name: self.kind() for name in "ab"}
        fields = [f"{name}: {spelled(kind.name)}" for name, kind in self.fields.items()]
        inner = Scope([], [], is_uniform=True)  # so that it calls no helper
        inner.names = [
            Name(stored(f"{owner}.{name}", kind))
            for owner in ("self", "other")
            for name, kind in self.fields.items()
        ]
        inner.names.append(Name(Expr("np.int32(3)", Kind("int32"), 3)))
        method = ["def mix(self, other):", f"    return {self.construct(inner)}"]
        self.definitions += ["class Pair(typing.NamedTuple):", *indent(fields + method)]
        members = {name: kind.name for name, kind in self.fields.items()}
        self.array("cells", {"fields": members, "aligned": self.chance(0.5)}, self.items)
        lines = [f"pair = {self.construct(scope)}"]
        owners = ["cells[row]", "pair"]
        if self.style.weights.get("stash"):
            lines += ["stash = pk.private(2, Pair)", "stash[0] = pair", "stash[1] = pair.mix(pair)"]
            owners += ["stash[0]", "stash[1]"]
        for owner in owners:
            scope.names += [Name(stored(f"{owner}.{k}", v)) for k, v in self.fields.items()]
        return lines

    def construct(self, scope: Scope) -> str:
        values = (self.storable(self.near(scope, k, 1), k).text for k in self.fields.values())
        return f"Pair({', '.join(values)})"

    def pair(self, scope: Scope, nested: bool = False) -> str:
        if not nested and self.chance(0.5):
            left, right = self.pair(scope, True), self.pair(scope, True)
            return self.pick(
                f"{left}.mix({right})", f"({left} if {self.guard(scope)} else {right})"
            )
        name, kind = self.pick(*self.fields.items())
        replaced = f"pair._replace({name}={self.storable(self.near(scope, kind, 1), kind).text})"
        return self.pick("pair", "implied_Pair(cells[row])", replaced, self.construct(scope))

    def _struct(self, scope):
        name, kind = self.pick(*self.fields.items())
        if self.chance(0.25):
            return [f"cells[row].{name} = {self.storable(self.near(scope, kind), kind).text}"]
        return [f"{self.pick('pair', 'pair', 'cells[row]')} = {self.pair(scope)}"]

    def _stash(self, scope):
        slot = self.pick("stash[0]", "stash[1]")
        return [self.pick(f"{slot} = {self.pair(scope)}", f"pair, {slot} = {slot}, pair")]

    def _pass_struct(self, scope):
        self.define(MERGE)
        pair, number = self.pair(scope), self.random.randrange(6)
        calls = [f"{name}({pair}, {number})" for name in ("group_broadcast", *SHUFFLES)]
        for name in ("group_reduce", "group_scan", "subgroup_reduce", "subgroup_scan"):
            calls.append(f"{name}(merge, {pair})")
        return [f"pair = pk.{self.pick(*calls)}"]

    # Groups. The tile is written only between two barriers, so it may be read anywhere else.

    def share(self, scope: Scope) -> list[str]:
        kind = self.pick(self.kind(), self.kind(), self.counter)
        value = self.storable(self.near(scope, kind, 0), kind)
        self.tile = Table("tile", kind, (self.group,), uniform=True, is_array=False)
        scope.tables.append(self.tile)
        shared = f"tile = pk.shared({self.group}, {spelled(kind.name)})"
        lines = [shared, f"tile[lid] = {value.text}", "pk.barrier()"]
        return lines + (self.neighbour(scope) if self.chance(0.5) else [])

    def neighbour(self, scope: Scope) -> list[str]:
        index = self.pick(f"{self.group - 1} - lid", f"(lid + 1) % {self.group}", "0")
        return self.keep(scope, stored(f"tile[{index}]", self.tile.kind))

    def _exchange(self, scope):
        name, kind = self.fresh("t"), self.tile.kind
        lines = [f"{name} = {self.storable(self.near(scope, kind), kind, False).text}"]
        store = [f"tile[lid] = {name}"]
        if self.chance(0.3):
            store = [f"if lid {self.pick('<', '>=', '==')} {self.level(scope)}:", *indent(store)]
        return [*lines, "pk.barrier()", *store, "pk.barrier()", *self.neighbour(scope)]

    def _tree(self, scope):
        step, kind, half = self.fresh("step"), self.tile.kind, 1 << self.group.bit_length() - 2
        a, b = stored("tile[lid]", kind), stored(f"tile[lid + {step}]", kind)
        value = self.storable(self.combine(self.pick(*"++-"), a, b), kind)
        body = [f"if lid < {step}:", f"    tile[lid] = {value.text}", "pk.barrier()"]
        steps = tuple(half >> k for k in range(half.bit_length()))
        loop = self.pick(
            [f"{step} = {half}", f"while {step} > 0:", *indent([*body, f"{step} //= 2"])],
            [f"for {step} in {steps}:", *indent(body)],
        )
        return ["pk.barrier()", *loop, *self.neighbour(scope)]

    def _shared_atomic(self, scope):
        name = self.fresh("t")
        update = f"pk.atomic_{self.pick(*ATOMICS)}(tile, {self.pick('0', 'lid % 3')}, {name})"
        lines = [f"{name} = {self.operand(scope)}", "pk.barrier()", update, "pk.barrier()"]
        return lines + self.neighbour(scope)

    def agreed_variable(self, scope: Scope) -> Name:
        return self.pick(*(name for name in scope.names if name.assignable and name.uniform))

    def _agree(self, scope):
        target = self.agreed_variable(scope)
        return [self.give(target, self.near(scope.uniform(), target.value.kind))]

    def _promise(self, scope):
        """A variable that the compiler may take to differ, and that here does not."""
        source, target = self.variable(scope), self.agreed_variable(scope)
        promised = source.value._replace(text=f"pk.uniform({source.value.text})")
        value = self.near(scope.uniform(), source.value.kind, 1)
        return [self.give(source, value), self.give(target, promised)]

    def _relay(self, scope):
        """A helper that the whole team calls, so that it may wait and exchange values."""
        name, kind = self.fresh("helper"), self.kind("int")
        names = [Name(stored(self.fresh("a"), kind), uniform, True) for uniform in (True, False)]
        table = next(table for table in scope.tables if table.is_array and table.uniform)
        tables = [table, *filter(None, [self.tile])]
        common = ["n", "lid", *(each.text for each in tables)]
        parameters = ", ".join([*(each.value.text for each in names), *common])
        inner = Scope(names, tables, (kind,), together=True, depth=max(scope.depth, 1))
        body = self.statement(inner) + self.block(inner)
        self.definitions += [f"def {name}({parameters}):", *indent([*body, self.leave(inner)])]
        given = (self.near(each, kind, 0) for each in (scope.uniform(), scope))
        arguments = ", ".join([*(self.storable(v, kind, False).text for v in given), *common])
        result = stored(self.fresh("t"), kind)
        return [f"{result.text} = {name}({arguments})", *self.keep(scope, result)]

    def _collective(self, scope, over: str = "group"):
        """Sums are of integers, since the order in which floats are added is open."""
        if self.chance(0.2):
            pair = ", ".join(self.cast(self.leaf(scope, "int"), Kind("uint32")).text for _ in "ab")
            self.define(COMPOSE)
            call = f"pk.{over}_{self.pick('reduce', 'scan')}(compose, ({pair}))[1]"
            return self.keep(scope, stored(call, Kind("uint32")))
        if over == "group" and self.chance(0.2):
            value = self.typed(self.near(scope, self.kind(), 1))
            call = f"pk.group_broadcast({value.text}, {self.pick(0, self.group - 1, 'n % 6')})"
            return self.keep(scope, value._replace(text=call))
        kind = self.kind("int")
        value = self.tame(self.storable(self.number(scope, "int", 1), kind, False), 1 << 20)
        operation = self.pick("operator.add", "operator.add", "min", "max", "operator.xor")
        name, more = self.pick(("reduce", ""), ("scan", ""), ("scan", ", exclusive=True, init=3"))
        call = f"pk.{over}_{name}({operation}, {value.text}{more})"
        return self.keep(scope, Expr(call, kind, 1 << 28 if kind.bits == 32 else 1 << kind.bits))

    # Subgroups

    def split(self, scope: Scope) -> list[str]:
        """From here on, what is called uniform is so only in a subgroup."""
        number, target = self.index_value("pk.subgroup_id()", 32), self.agreed_variable(scope)
        scope.names += [Name(self.index_value("pk.lane_id()", 64))] + [Name(number, True)] * 6
        return [f"{target.value.text} ^= {self.cast(number, target.value.kind).text}"]

    def _vote(self, scope):
        value = self.storable(self.leaf(scope, "int"), Kind("int32"), False).text
        votes = f"np.int32(pk.popcount(pk.ballot({self.guard(scope)})))"
        text = self.pick(votes, f"pk.subgroup_reduce(max, {value})", f"pk.shuffle({value}, 0)")
        lines = ["pk.subgroup_barrier()"] * self.chance(0.3)
        return [*lines, self.give(self.agreed_variable(scope), stored(text, Kind("int32")))]

    def _subgroup(self, scope):
        if self.chance(0.35):
            return self._collective(scope, "subgroup")
        if self.chance(0.2):
            return self.keep(scope, stored(f"pk.ballot({self.guard(scope)})", Kind("uint64")))
        value = self.typed(self.near(scope, self.kind(), 1))
        name = self.pick(*SHUFFLES)
        lane = self.small(scope) if name == "shuffle" else self.pick(1, 2, 5, "n % 8")
        return self.keep(scope, value._replace(text=f"pk.{name}({value.text}, {lane})"))


def written(
    style: Style, number: int, names: list[str], launch: dict, index_type: str, explicit: bool
) -> Program:
    # hypothesis often varies one argument of an earlier example, which should not repeat its body.
    chooser = random.Random(repr((number, names, launch, index_type, explicit)))
    writer = (style.writer or Writer)(
        chooser, style, list(dict.fromkeys(names)), launch, index_type
    )
    return writer.program(chooser.choice(style.statements), explicit and "ndrange" in launch)


def numbered(style: Style, number: int) -> Program:
    """Always the same program."""
    pick = random.Random(number).choice
    names = [pick(style.types) for _ in range(3)]
    return written(style, number, names, pick(style.launches), pick(style.index_types), False)


def programs(style: Style = MIXED) -> st.SearchStrategy[Recipe]:
    """hypothesis chooses the types and the launch, and seeds the choices within the body."""
    return st.builds(
        functools.partial,
        st.just(written),
        st.just(style),
        st.integers(0, 1 << 64),
        st.lists(st.sampled_from(style.types), min_size=2, max_size=3),
        st.sampled_from(style.launches),
        st.sampled_from(style.index_types),
        st.sampled_from((False, True, False)),
    )


def examples(strategy: st.SearchStrategy[Recipe], number: int, count: int) -> list[Program]:
    """Up to `count` different programs, always the same for one `number`."""
    recipes = []

    @seed(number)
    @settings(
        max_examples=THINNING * count,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def collect(recipe):
        recipes.append(recipe)

    collect()
    made = (recipe() for recipe in recipes[::THINNING])
    return list({program.text: program for program in made}.values())
