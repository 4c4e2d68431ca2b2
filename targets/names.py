"""Chooses the name of everything in a file. The user's own stay unless reserved or taken."""

from __future__ import annotations

import itertools
import keyword
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Sequence

from polykern.targets.c.dialect import VECTOR_FUNCTIONS
from polykern.targets.reserved import is_reserved
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Struct, Type, Vector, as_struct

Named = ir.Var | ir.Constant | ir.Table | ir.Function | Struct

_NOT_ASCII = re.compile(r"[^0-9A-Za-z_]")  # NVRTC takes no other letters
_WORD = re.compile(r'"(?:\\.|[^"\\])*"|//.*|(?:\.|::|->)\w+|(\w+)')  # a name that C looks up
_SPELLED_OUT = {"ä": "ae", "ö": "oe", "ü": "ue", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue", "ß": "ss"}


class Names:
    """The names in a function and in all that it reaches: `names[variable]`."""

    def __init__(
        self,
        root: ir.Function,
        reserved: frozenset[str] = frozenset(),
        is_external: Callable[[Named], bool] = lambda thing: False,
        overloads: bool = False,
        unnamed: tuple[type[ir.Function], ...] = (),
    ) -> None:
        """`is_external` tells which helpers and constants a linker sees. With `overloads`, the
        versions of a function of vectors share a name. The target itself spells `unnamed` ones."""
        self._overloads = overloads
        self._names: dict[Named, str] = {}
        self._members: dict[Struct, dict[tuple[str, bool], str]] = {}
        self._reserved, self._is_external = reserved, is_external
        functions = [each for each in traversal.functions(root) if not isinstance(each, unnamed)]
        uses = self._uses = {function: _Uses(function) for function in functions}
        for use in uses.values():
            use.outer = {thing: None for thing in use.outer if not isinstance(thing, unnamed)}
        self._used = {name for use in uses.values() for name in use.written} | reserved
        self._foreign = {word for use in uses.values() for word in use.foreign}
        self._used |= self._foreign
        self._name_file_scope(root, uses)
        self._in_root = {*self._names.values(), *reserved}
        for function in functions:
            self._name_variables(function, uses[function])
        self._in_root.update(self._names[v] for v in (*root.parameters, *uses[root].declarations))
        self._used.update(self._names.values())

    def __getitem__(self, thing: Named) -> str:
        """Something that the functions do not declare gets a fresh name."""
        if thing not in self._names:
            self._names[thing] = self.fresh(
                _own_name(thing), file_scope=not isinstance(thing, ir.Var)
            )
        return self._names[thing]

    def fresh(self, hint: str, file_scope: bool = False) -> str:
        """A name for a target's own use, which nothing else in the file has."""
        name = _first_free(hint, file_scope, self._used)
        self._used.add(name)
        self._in_root.add(name)
        return name

    def fresh_in_root(self, hint: str) -> str:
        """Likewise, for a variable of the root function, which may share a name with a helper's."""
        name = _first_free(hint, file_scope=False, taken=self._in_root)
        self._used.add(name)
        self._in_root.add(name)
        return name

    def fresh_in(self, function: ir.Function, hint: str) -> str:
        """A name for one more variable of a helper, to which nothing else adds any."""
        use = self._uses[function]
        things = (*function.parameters, *function.results, *use.declarations, *use.outer)
        taken = {self._names[thing] for thing in things if thing in self._names}
        return _first_free(hint, file_scope=False, taken=taken | self._reserved)

    def member(self, struct: Struct, name: str, ours: bool = False) -> str:
        """The name of a struct's member, or of one that a target adds to it."""
        members = self._members.setdefault(struct, {})
        if (name, ours) not in members:
            # In C++, a member that is named like a type would hide it.
            taken = {text for thing, text in self._names.items() if isinstance(thing, Struct)}
            wanted = {member.name for member in struct.members}
            pool = _Pool(taken | self._reserved | set(members.values()), wanted)
            for key in [*((member.name, False) for member in struct.members), (name, ours)]:
                if key not in members:
                    members[key] = pool.take(key[0], file_scope=False, yields=key[1])
        return members[name, ours]

    def transliterated(self) -> list[tuple[str, str]]:
        """Each of the user's names that is not ASCII, and what stands for it."""
        pairs = ((thing.name, name) for thing, name in self._names.items())
        return list(dict.fromkeys(pair for pair in pairs if not pair[0].isascii()))

    def _name_file_scope(self, root: ir.Function, uses: dict[ir.Function, _Uses]) -> None:
        wanted: dict[Named, str] = {root: root.symbol or root.name}
        namesakes = defaultdict(list)
        for function in uses:
            if function is not root:
                namesakes[function.name].append(function)
        firsts: dict[Named, Named] = {}  # the overload that gives each of the others its name
        for group in namesakes.values():
            if self._overloads and _are_overloads(group):
                firsts |= dict.fromkeys(group[1:], group[0])
                group = group[:1]
            wanted.update(zip(group, _distinguish(group), strict=True))
        for use in uses.values():
            wanted.update({thing: _own_name(thing) for thing in use.outer if thing not in wanted})
        for use in uses.values():  # the kernel's come last, and so have the last word
            wanted.update(use.records.items())
        if root.symbol:  # other specialisations in its program may define these differently
            for thing, name in wanted.items():
                is_seen = _is_record(thing) or (thing is not root and self._is_external(thing))
                if is_seen and name not in self._foreign:
                    wanted[thing] = f"{root.symbol.rstrip('_')}_{name}"
        types = {wanted[thing] for thing in wanted if isinstance(thing, Struct)}
        # The user's own code may name a struct, but no function of ours.
        pool = _Pool(
            (self._foreign - types) | self._reserved, avoided=set(wanted.values()) | self._used
        )
        for thing in sorted((each for each in wanted if each not in firsts), key=_is_ours):
            self._names[thing] = pool.take(
                wanted[thing],
                file_scope=True,
                yields=_is_ours(thing) and wanted[thing] in self._used,
            )
        self._names |= {other: self._names[first] for other, first in firsts.items()}

    def _name_variables(self, function: ir.Function, use: _Uses) -> None:
        outer = {self._names[thing] for thing in use.outer}
        pool = _Pool(outer | use.called | use.hiding | self._reserved, use.written | use.foreign)

        def declare(var: ir.Var, ours: bool = False, rivals: Container[str] = use.written) -> str:
            yields = (ours or var.generated) and var.name in rivals
            wanted = var.name
            is_temporary = var.generated and var.slot is None and var in use.declarations
            if is_temporary and wanted in use.written and (yields or pool.has_given(wanted)):
                # As `base_2` beside the user's `base`, it would pass for one of the user's.
                letters = "kjimn" if var in use.counters and len(wanted) == 1 else ""
                free = (each for each in letters if each not in use.written)
                wanted = next(free, "tmp" if var in use.constants else f"tmp_{wanted}")
            name = pool.take(wanted, file_scope=False, yields=yields and wanted in use.written)
            self._names[var] = name
            return name

        def visit(block: ir.Block, counter: Sequence[ir.Var] = ()) -> None:
            scope = [declare(v, rivals=_written(block)) for v in counter if v not in everywhere]
            for statement in block:
                own = traversal.declared(statement)
                if not isinstance(statement, ir.For):
                    scope += [declare(var) for var in own if var not in everywhere]
                    own = ()
                for inner in traversal.blocks(statement):
                    visit(inner, own)
            pool.release(scope)

        # A variable that several scopes declare has one name, which is free in all of them.
        repeated = [var for var, count in use.declarations.items() if count > 1]
        everywhere = dict.fromkeys([*function.parameters, *repeated])
        for var in everywhere:
            declare(var)
        if len(function.results) > 1:
            for var in function.results:
                declare(var, ours=True)
        visit(function.body)


def _written(block: ir.Block) -> set[str]:
    """The user's names that a block declares."""
    return {
        v.name
        for s in traversal.statements(block)
        for v in traversal.declared(s)
        if not v.generated
    }


class _Uses:
    """What one function declares, and what it mentions of the file's scope."""

    def __init__(self, function: ir.Function) -> None:
        self.declarations: Counter[ir.Var] = Counter()
        self.counters: set[ir.Var] = set()
        self.constants: set[ir.Var] = set()  # variables that are assigned once
        self.outer: dict[Named, None] = {}
        self.called: set[str] = set()  # library functions
        types: dict[Type, None] = {}
        for statement in traversal.statements(function.body):
            self.declarations.update(traversal.declared(statement))
            if isinstance(statement, ir.For):
                self.counters.add(statement.counter)
            elif isinstance(statement, ir.Assign) and statement.declares == "const":
                self.constants.add(statement.var)
            elif isinstance(statement, ir.Invoke):
                self.outer[statement.function] = None
            for expression in traversal.expressions(statement):
                if isinstance(expression, ir.Construct | ir.Element | ir.Call):
                    types[expression.type] = None
                match expression:
                    case ir.Constant():
                        self.outer[expression] = None
                    case ir.Call(ir.Function(meaning=ir.Operator(name)) as callee):
                        self.outer[callee] = None
                        if name in VECTOR_FUNCTIONS:  # which a language may have built in
                            self.called.add(name)
                    case ir.Lookup(thing) | ir.Call(thing):
                        self.outer[thing] = None
                    case ir.Op(name) if is_reserved(name, file_scope=True) and name != "div":
                        self.called.update((name, f"{name}f"))
        variables = (*function.parameters, *self.declarations)
        self.written = {var.name for var in variables if not var.generated}

        self.records: dict[Struct, str] = {}  # a name for each struct that has none of its own
        holders = [(var.name, var.type) for var in (*variables, *function.results)]
        for holder, type in [*holders, *(("", type) for type in types)]:
            for name, struct in _structs(holder, type):
                self.outer[struct] = None
                if name and struct.name == "Record" and not struct.origin:
                    self.records.setdefault(struct, f"{name}_record")

        code = function.meaning.code if isinstance(function.meaning, ir.Native) else ()
        text = " ".join(part for part in code if isinstance(part, str))
        self.foreign = set(_WORD.findall(text)) - {""}  # the names in the user's own code
        self.hiding = self.foreign & {part.name for part in code if isinstance(part, ir.Var)}


def _structs(holder: str, type: Type) -> Iterator[tuple[str, Struct]]:
    """The structs in a type, each with the name of the variable or member that holds it."""
    if struct := as_struct(_element(type)):
        yield holder, struct
        for member in struct.members[: 1 if isinstance(struct, Vector) else None]:
            yield from _structs(member.name, member.type)


def _element(type: Type) -> Scalar | Struct:
    return type.element if isinstance(type, Pointer | Buffer) else type


class _Pool:
    """Hands out the names of one scope. A changed name is none that something else wants."""

    def __init__(self, taken: set[str], avoided: set[str]) -> None:
        self._taken = taken
        self._avoided = avoided
        # A search goes on from where the last one ended, so that n namesakes cost O(n).
        self._numbers: dict[tuple[str, bool], int] = {}
        self._passed: defaultdict[str, dict[tuple[str, bool], int]] = defaultdict(dict)

    def take(self, wanted: str, file_scope: bool, yields: bool) -> str:
        search = wanted, yields
        for number in itertools.count(self._numbers.get(search, 1)):
            name = _candidate(wanted, number, file_scope)
            self._passed[name][search] = self._numbers[search] = number
            avoided = name in self._avoided and (name != wanted or yields)
            if name not in self._taken and not avoided:
                break
        self._taken.add(name)
        return name

    def has_given(self, name: str) -> bool:
        return name in self._taken

    def release(self, names: Sequence[str]) -> None:
        self._taken.difference_update(names)
        for name in names:
            for search, number in self._passed.pop(name).items():
                self._numbers[search] = min(self._numbers[search], number)


def legal(name: str) -> str:
    """What something of this name is called at a file's scope, unless that is taken."""
    return _candidate(name, 1, file_scope=True)


def _own_name(thing: Named) -> str:
    """OpenCL reserves `float16x4` and its like for matrices."""
    is_halves = isinstance(thing, Vector) and thing.element is Scalar.FLOAT16
    return thing.name.replace("float16", "f16") if is_halves else thing.name


def _is_record(thing: Named) -> bool:
    """To C++, structs of one name are one struct. Only a complex number's always is, and a vector's
    name is a mere alias."""
    if isinstance(thing, Vector):
        return False
    return isinstance(thing, Struct) and thing.name not in ("complex64", "complex128")


def _is_ours(thing: Named) -> bool:
    return isinstance(thing, Vector) or (isinstance(thing, ir.Function) and thing.prelude)


def can_overload(function: ir.Function) -> bool:
    """Whether C++ tells its parameters' types from all others. A bool or a narrow float may be kept
    as an integer, and a pointer need not say where it points."""
    types = (var.type for var in function.parameters)
    return isinstance(function.meaning, ir.Operator) and all(
        isinstance(type, Scalar) and (type.is_integer or type.bits >= 32)
        for type in (type.element if isinstance(type, Vector) else type for type in types)
    )


def _are_overloads(functions: Sequence[ir.Function]) -> bool:
    signatures = {tuple(var.type for var in function.parameters) for function in functions}
    return len(signatures) == len(functions) and all(map(can_overload, functions))


def _distinguish(functions: Sequence[ir.Function]) -> list[str]:
    """Names the specialisations of one function by the first types in which they differ."""
    aspects: list[Callable[[Type], str]] = [
        lambda type: str(_element(type)),
        lambda type: type.space.value if isinstance(type, Pointer | Buffer) else "scalar",
    ]
    names = [function.name for function in functions]
    for column in zip(*((*f.parameters, *f.results) for f in functions), strict=False):
        # Arrays, captures and constants take varying numbers of parameters, so columns may mix.
        if len({v.name for v in column}) > 1:
            continue
        for aspect in aspects:
            longer = [f"{name}_{aspect(v.type)}" for name, v in zip(names, column, strict=True)]
            if len(set(longer)) > len(set(names)):
                names = longer
    return names


def _first_free(wanted: str, file_scope: bool, taken: set[str]) -> str:
    names = (_candidate(wanted, number, file_scope) for number in itertools.count(1))
    return next(name for name in names if name not in taken)


def _candidate(wanted: str, number: int, file_scope: bool) -> str:
    """The first, second, ... choice of a legal name."""
    base = _NOT_ASCII.sub(lambda match: _transliterate(match[0]), wanted.strip("<>"))
    if base.startswith("_") and (file_scope or base[1:2] == "_" or base[1:2].isupper()):
        base = base.strip("_")
    if not base or base[0].isdigit():
        base = f"v{base}"
    name = base if number == 1 else f"{base.removesuffix('_')}_{number}"
    return f"{name}_" if keyword.iskeyword(name) or is_reserved(name, file_scope) else name


def _transliterate(letter: str) -> str:
    if letter.isascii():
        return "_"
    bare = unicodedata.normalize("NFKD", _SPELLED_OUT.get(letter, letter)).encode("ascii", "ignore")
    if bare.isalnum():
        return bare.decode()
    if greek := re.fullmatch(r"GREEK (\w+) LETTER (\w+)", unicodedata.name(letter, "")):
        return greek[2].lower() if greek[1] == "SMALL" else greek[2].title()
    return f"u{ord(letter):04x}"
