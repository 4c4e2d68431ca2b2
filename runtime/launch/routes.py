"""Writes down a launch that Python has accepted, as steps that repeat it quickly.

A route accepts only launches that would get the same compilation and pass the same checks.
Steps work on registers: 0 holds the call's arguments, 1 its keywords, and each fetch adds one.
`host_routes.py` packs them for the compiled launcher, and `device_routes.py` runs them in Python.
"""

from __future__ import annotations

import abc
import bisect
import builtins
import enum
import operator
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, assert_never

import numpy as np

from polykern.runtime import settings
from polykern.runtime.compile import aspects, capabilities
from polykern.runtime.devices.streams import Stream
from polykern.runtime.launch.geometry import MAX_ITEMS
from polykern.runtime.launch.scalars import WEAK, bounds, is_number, number_in
from polykern.runtime.memory import overlaps
from polykern.runtime.memory.interop import borrowing
from polykern.transpiler import conditions, formulas
from polykern.transpiler.adapters import adapted
from polykern.transpiler.conditions import Applied, Condition, Given, Term
from polykern.transpiler.ir.types import Data, Scalar
from polykern.transpiler.specialisation import (
    LAUNCH_KEYWORDS,
    Argument,
    ConstantArgument,
    Reference,
    ScalarArgument,
    Step,
    StructArgument,
    TupleArgument,
)

if TYPE_CHECKING:
    from polykern.runtime.launch.preparing import Launch
    from polykern.runtime.memory.interop.owners import Getter, Shortcuts

MAX_STEPS = 2048  # the launcher keeps its registers on the stack

_ARGS, _KWARGS = 0, 1
_PLAIN = (str, int, float, np.bool_, np.integer, np.floating)
_ANNOTATIONS = Step("attribute", "__annotations__")
_INT64 = 1 << 63


class Op(enum.IntEnum):
    """Each has a source register and up to three operands, `a`, `b` and `c`."""

    FIXED = 0  # fetches `a` itself
    ITEM = enum.auto()  # fetches source[a]
    ATTRIBUTE = enum.auto()  # fetches getattr(source, a)
    GLOBAL = enum.auto()  # fetches source[a], or else b[a]
    IS = enum.auto()  # source is a
    ALIAS = enum.auto()  # source is what register a holds
    SAME = enum.auto()  # source has the types and values of a
    TYPE = enum.auto()  # type(source) is a
    LENGTH = enum.auto()  # len(source) == a
    LACKS = enum.auto()  # a not in source
    SETTING = enum.auto()  # the environment variable a is b
    INTEGER = enum.auto()  # reads an integer from a to b
    LARGE = enum.auto()  # reads an integer that only uint64 holds
    REAL = enum.auto()  # reads a float between a and b, or if c, one that is not finite
    TRUTH = enum.auto()  # reads bool(source)
    BUFFER = enum.auto()  # reads an array by the buffer protocol
    LENT = enum.auto()  # reads one by DLPack's C function a: on the host, of dtype b, item size c
    ARRAY = enum.auto()  # the array has a axes and layout b, is wide if c, and is not empty
    ALIGNED = enum.auto()  # the array starts at a multiple of a
    USE = enum.auto()  # the array's elements are used, and if a, written
    EXTENT = enum.auto()  # the next axis is source / a; source becomes source * b work-items
    PASS = enum.auto()  # the next slot is part a of source: its axis b, or as kind b
    # The compiled launcher works out a term step by step, and Python has it whole in TEST's `b`.
    NUMBER = enum.auto()  # fetches the integer a, which if b is undefined
    PART = enum.auto()  # fetches part a of the array, on axis b
    APPLY = enum.auto()  # fetches operation a of source and register b
    TEST = enum.auto()  # whether source is defined and at least 0, is a
    CALL = enum.auto()  # fetches a(source), with registers b and c too where they are not 0


class Instruction(NamedTuple):
    op: Op
    source: int
    a: Any = 0
    b: Any = 0
    c: Any = 0


class Held(NamedTuple):
    """In a term, the number that a register has."""

    register: int


class NoFastPath(Exception):
    """Launches like this one are checked in full each time."""


def _with_item(items: tuple[object, ...], item: object) -> tuple[object, ...]:
    return *items, item


class Recorder(abc.ABC):
    def __init__(self, launch: Launch) -> None:
        self.steps: list[Instruction] = []
        self.registers = 2
        self._launch = launch
        self._plan = launch.plan
        shared = capabilities.shared_requirements(launch.plan, launch.device)
        self._required = launch.plan.conditions + shared
        self._group_size = launch.plan.group_size or (1,) * len(launch.extent)
        self._fetched: dict[tuple[Op, int, object], int] = {}
        self._located: dict[Reference, int] = {}
        self._unadapted: dict[int, int] = {}  # the register that each was adapted from
        self._read: set[Reference] = set()  # numbers and arrays
        self._constants: set[Reference] = set()
        self._types: dict[int, type] = {}  # of the registers where a step has tested it
        # The types that each number is converted to.
        self._conversions: dict[Reference | None, list[Scalar]] = {}
        passed = [(p.reference, p.type) for p in self._plan.parameters if p.part == "value"]
        for reference, scalar in (*passed, *self._plan.fits):
            assert isinstance(scalar, Scalar)
            self._conversions.setdefault(reference, []).append(scalar)
        self._values = {reference for reference, _ in passed}
        self._integers = {r for r, type in passed if isinstance(type, Scalar) and type.is_integer}

    def record(self) -> list[int]:
        """Gives the registers that have the range of the launch."""
        launch = self._launch
        overlap = any(overlaps.overlaps_itself(launch.arrays[r]) for r in launch.written)
        if 0 in launch.extent or overlap:
            raise NoFastPath
        self._keywords()
        self._parameters()
        self._capture(Reference(None), launch.call.function, hidden=False)
        for reference, hidden, _, same_as in launch.compilation.manifest:
            if self._is_settled(reference):
                continue
            if reference.is_length:
                self._length(reference)
            elif same_as:
                one, other = (
                    self._unadapted.get(k, k) for k in map(self._locate, (reference, same_as))
                )
                self._step(Op.ALIAS, one, other)
            else:
                self._capture(reference, launch.lookups[reference], hidden)
        sizes = self._range()
        for reference, _ in self._plan.fits:
            self._passed(reference)
        self._compute(sizes)
        fixed = conditions.fixed_lengths(self._required)
        for length, value in fixed.items():
            self._test_equal(self._resolved(length, sizes), value)
        for condition in conditions.other_than(fixed, self._required):
            self._test(self._resolved(condition, sizes), holds=True)
        for condition in launch.failed:  # or else a less careful variant would serve
            self._test(self._resolved(condition, sizes), holds=False)
        by_groups = launch.call.geometry.keyword == "groups"
        for register, size in zip(sizes, self._group_size, strict=True):
            self._step(Op.EXTENT, register, *((1, size) if by_groups else (size, 1)))
        return sizes

    def _length(self, reference: Reference) -> None:
        """The plan's conditions have the lengths that are compiled in, but not the ranges that only
        choose the better of two variants."""
        axis, least, most = reference.steps[-1].key
        length = Given("shape", Reference(reference.root, reference.steps[:-1]), axis)
        if least < most:  # one end of a range is 0, or past any length
            bound = conditions.between(length, least, most)[0]
            self._test(self._resolved(bound, []), holds=True)

    def _is_settled(self, reference: Reference) -> bool:
        """Whether it is a global or an annotation of one of polykern's own functions. Those never
        change, and are most of what the array library's kernels look up."""
        root, steps = reference
        if steps[-2:-1] == (_ANNOTATIONS,):
            steps = steps[:-1]
        if not steps or not (steps[-1].kind == "global" or steps[-1] == _ANNOTATIONS):
            return False
        names = getattr(self._launch.lookups[Reference(root, steps[:-1])], "__globals__", {})
        module = str(names.get("__name__"))
        return module.startswith("polykern.") and names is vars(sys.modules[module])

    @abc.abstractmethod
    def _array(self, register: int, reference: Reference, value: Any) -> None: ...

    @abc.abstractmethod
    def _lent(self, register: int, reference: Reference, value: Any, reading: Shortcuts) -> None:
        """As `_array`, for another library's. `value` is polykern's over the same memory."""

    def _foreign_array(self, register: int, reference: Reference, value: Any) -> None:
        array = self._launch.call.arguments.foreign[reference]
        shortcuts = borrowing.shortcuts(array)
        if shortcuts is None or any(objects(None) for objects in shortcuts.objections):
            raise NoFastPath
        self._step(Op.TYPE, register, type(array))
        for objection in shortcuts.objections:
            self._step(Op.IS, self._fetch(Op.CALL, _ARGS, objection), False)
        for getter, expected in shortcuts.state:
            self._step(Op.SAME, self._got(register, getter), expected)
        self._lent(register, reference, value, shortcuts)
        if shortcuts.note_write and reference in self._launch.written:
            self._got(register, shortcuts.note_write)

    def _got(self, register: int, getter: Getter) -> int:
        return self._fetch(Op.ATTRIBUTE if isinstance(getter, str) else Op.CALL, register, getter)

    @abc.abstractmethod
    def _part(self, reference: Reference, part: str, axis: int) -> Any:
        """A term for the shape or the stride of an array that has been read."""

    @abc.abstractmethod
    def _test(self, condition: Condition, holds: bool) -> None: ...

    def _test_equal(self, length: Any, value: int) -> None:
        for condition in conditions.between(length, value, value):
            self._test(condition, holds=True)

    def _resolved(self, term: Term, sizes: list[int]) -> Term:
        """With registers in place of what is given. `sizes` are as the caller wrote them."""

        def held(given: Given) -> Any:
            part, reference, axis = given
            if reference is not None:
                register = self._passed(reference)
                if part != "value":
                    return self._part(reference, part, axis)
                if not isinstance(self._launch.lookups[reference], int | np.integer | np.bool_):
                    raise NoFastPath  # a float, given for an integer of a struct
                return Held(register)
            written: Any = Held(sizes[axis])
            if (part == "num_groups") == (self._launch.call.geometry.keyword == "groups"):
                return written
            name: Any = "floor_div" if part == "num_groups" else "mul"
            return Applied(name, (written, self._group_size[axis]))

        return conditions.substituted(term, held)

    def _compute(self, sizes: list[int]) -> None:
        """Gives each formula a register. Even the compiled launcher calls Python's own functions,
        so a warm launch gets the very numbers that a first one does."""
        passed = (parameter.reference for parameter in self._plan.parameters)
        tested = self._required + self._launch.failed
        for reference, term in formulas.needed(self._plan.formulas, passed, tested):
            self._located[reference] = self._formula(term, sizes)

    def _formula(self, term: formulas.Term, sizes: list[int]) -> int:
        match term:
            case formulas.Computed("list", items):  # a step takes at most three operands
                listed = self._push(Op.FIXED, 0, ())
                for item in items:
                    listed = self._push(Op.CALL, listed, _with_item, self._formula(item, sizes))
                return listed
            case formulas.Computed(name, operands):
                source, *others = [self._formula(operand, sizes) for operand in operands]
                if self._types.get(source) is formulas.ARGUMENTS.get(name, object):
                    return source
                return self._push(Op.CALL, source, formulas.FUNCTIONS[name], *others or [0])
            case Given("value", reference) if reference:
                is_computed = formulas.is_computed(reference)
                return self._located[reference] if is_computed else self._passed(reference)
            case Given(part, None, axis):
                size = self._push(Op.CALL, sizes[axis], int, 0)
                if part == "num_groups" and self._launch.call.geometry.keyword != "groups":
                    each = self._formula(self._group_size[axis], sizes)
                    return self._push(Op.CALL, size, operator.floordiv, each)
                return size
            case Given(_, reference, axis) if reference:
                return self._item_of(self._passed(reference), "shape", axis)
        return self._push(Op.FIXED, 0, term)

    def _parameters(self) -> None:
        launch = self._launch
        self._step(Op.LENGTH, _ARGS, len(launch.call.args))
        self._located[Reference(None)] = self._push(Op.FIXED, 0, launch.call.function)
        pairs = zip(launch.call.parameters, launch.call.arguments.types, strict=True)
        positional = min(len(launch.call.args), launch.call.function.__code__.co_argcount)
        for position, (parameter, argument) in enumerate(pairs):
            name, reference = parameter.name, Reference(parameter.name)
            value = launch.call.given[name]
            if position < positional:
                self._located[reference] = self._fetch(Op.ITEM, _ARGS, position)
            elif parameter.variadic:
                self._located[reference] = self._push(Op.ITEM, _ARGS, slice(position, None))
            elif name in launch.call.kwargs:
                self._located[reference] = self._fetch(Op.ITEM, _KWARGS, name)
            else:
                self._located[reference] = self._push(Op.FIXED, 0, value)
            if reference in launch.lookups.originals:
                self._located[reference] = self._adapted(self._located[reference], reference)
                value = launch.lookups.originals[reference][1](value)
            if isinstance(parameter.wanted, ScalarArgument) and value is not None:
                self._number(reference, value, parameter.wanted)
            elif isinstance(parameter.wanted, StructArgument) and value is not None:
                self._member(reference, value, parameter.wanted.type)
            else:
                self._argument(reference, value, argument)

    def _keywords(self) -> None:
        launch = self._launch
        self._step(Op.LENGTH, _KWARGS, len(launch.call.kwargs))
        for name in LAUNCH_KEYWORDS:
            if name in launch.call.kwargs and name != launch.call.geometry.keyword:
                value, register = launch.call.kwargs[name], self._fetch(Op.ITEM, _KWARGS, name)
                if isinstance(value, Stream):
                    self._step(Op.TYPE, register, type(value))
                    self._step(Op.IS, self._fetch(Op.ATTRIBUTE, register, "_device"), value.device)
                elif name == "stream" and value is not None:
                    self._step(Op.TYPE, register, type(value))
                elif _is_plain(value) or name == "device":
                    self._step(Op.SAME, register, value)
                else:
                    raise NoFastPath
        self._step(Op.SETTING, 0, settings.CHECK, launch.call.check_setting)
        if launch.call.kwargs.get("device") is None:
            self._step(Op.SETTING, 0, settings.DEVICE, launch.call.device_setting)

    def _argument(self, reference: Reference, value: Any, argument: Argument) -> None:
        if isinstance(argument, TupleArgument):
            self._sequence(self._locate(reference), value)
            for i, item in enumerate(argument.items):
                self._argument(reference.then(Step("item", i)), value[i], item)
        else:
            self._capture(reference, value, hidden=not isinstance(argument, ConstantArgument))

    def _member(self, reference: Reference, value: Any, wanted: Data) -> None:
        """What is given for an annotated struct is checked whole, whatever the kernel reads."""
        if isinstance(wanted, Scalar):
            if wanted.is_integer:
                self._integers.add(reference)
                self._conversions.setdefault(reference, []).append(wanted)
            return self._number(reference, value)
        if not isinstance(value, tuple):
            raise NoFastPath
        self._sequence(self._locate(reference), value)
        for i, member in enumerate(wanted.members):
            self._member(reference.then(Step("item", i)), value[i], member.type)
        return None

    def _capture(self, reference: Reference, value: Any, hidden: bool) -> None:
        """Steps that compare the value's aspect, at least as strictly as its fingerprint does."""
        is_foreign = reference in self._launch.call.arguments.foreign
        value = self._launch.lookups[reference] if is_foreign else adapted(value)
        aspect = aspects.aspect_of(value, hidden)
        if aspect == "layout":
            if reference not in self._read:
                self._read.add(reference)
                read = self._foreign_array if is_foreign else self._array
                read(self._locate(reference), reference, value)
            return None
        if aspect == "range":
            return self._number(reference, value)
        if not hidden:
            if reference in self._constants:
                return None
            self._constants.add(reference)
        register = self._locate(reference)
        match aspect:
            case "value" | "items" if _is_plain(value) and (aspect == "value" or not hidden):
                self._step(Op.SAME, register, value)
            case "items" if not hidden and _is_plain(items := tuple(value)):  # a list, in one step
                self._step(Op.TYPE, register, list)
                self._step(Op.SAME, self._push(Op.CALL, register, tuple, 0), items)
            case "value" if isinstance(value, np.dtype):
                self._dtype(register, value)
            case "value" if isinstance(value, np.void):  # it can change in place
                raise NoFastPath
            case "value" | "name":
                self._step(Op.IS, register, value)
            case "items" | "method":
                self._step(Op.TYPE, register, type(value))
                if aspect == "items":
                    self._step(Op.LENGTH, register, len(value))
                for step, part, hides in aspects.parts_of(value, hidden):
                    self._capture(reference.then(step), part, hides)
            case "code":
                self._step(Op.TYPE, register, type(value))
                self._step(Op.IS, self._fetch(Op.ATTRIBUTE, register, "__code__"), value.__code__)
            case "dtype":
                self._step(Op.TYPE, register, type(value))
                self._dtype(self._fetch(Op.ATTRIBUTE, register, "dtype"), value.dtype)
            case "class":
                self._step(Op.TYPE, register, type(value))
            case _:
                assert_never(aspect)
        return None

    def _sequence(self, register: int, value: Sequence[object]) -> None:
        self._step(Op.TYPE, register, type(value))
        self._step(Op.LENGTH, register, len(value))

    def _dtype(self, register: int, dtype: np.dtype[Any], outermost: bool = True) -> None:
        """Equal dtypes may stand for different classes, and fields may be renamed in place."""
        if outermost:
            self._step(Op.SAME, register, dtype)
        if dtype.names is None:
            return
        for name in ("names", "metadata"):
            part = self._fetch(Op.ATTRIBUTE, register, name)
            self._step(Op.SAME, part, getattr(dtype, name))
        for name in dtype.names:
            if dtype[name].base.names:
                field = self._fetch(Op.ATTRIBUTE, self._fetch(Op.ITEM, register, name), "base")
                self._dtype(field, dtype[name].base, outermost=False)

    def _number(
        self, reference: Reference, value: Any, wanted: ScalarArgument | None = None
    ) -> None:
        if reference in self._read:
            return
        if not is_number(value):
            raise NoFastPath
        register = self._locate(reference)
        self._step(Op.TYPE, register, type(value))
        self._read.add(reference)
        conversions = self._conversions.get(reference, []) + ([wanted.type] if wanted else [])
        if wanted and wanted.type is Scalar.BOOL:
            self._step(Op.TRUTH, register)
        elif np.iscomplexobj(value) or (wanted and wanted.type.is_complex):
            self._parts(reference, value, conversions)
        elif isinstance(value, bool | np.bool_):
            self._step(Op.TRUTH, register)
        elif not isinstance(value, int | np.integer):
            if reference in self._integers or (wanted and wanted.type.is_integer):
                raise NoFastPath
            low, high = _common_bounds(conversions)
            only_floats = not any(scalar.is_integer for scalar in conversions)
            self._step(Op.REAL, register, float(low), float(high), only_floats)
        elif not -_INT64 <= int(value) < 2 * _INT64:
            raise NoFastPath
        elif int(value) >= _INT64:
            self._step(Op.LARGE, register)
        else:
            # The size of a Python int decides the index type, and what is assumed of it.
            is_weak = wanted == WEAK[int] if wanted else isinstance(value, int)
            starts = aspects.SIZE_CLASSES if is_weak else (-_INT64, _INT64)
            after = bisect.bisect(starts, int(value))
            low, high = _common_bounds(conversions)
            first, last = max(low + 1, starts[after - 1]), min(high, starts[after]) - 1
            self._step(Op.INTEGER, register, int(first), int(last))

    def _parts(self, reference: Reference, value: Any, conversions: list[Scalar]) -> None:
        if reference in self._values or reference in self._integers:
            raise NoFastPath
        for name in ("real", "imag"):
            part = reference.then(Step("attribute", name))
            self._conversions.setdefault(part, []).extend(conversions)
            self._number(part, getattr(value, name))

    def _range(self) -> list[int]:
        """The registers with the work-items, or the groups, on each axis."""
        keyword = self._launch.call.geometry.keyword
        value, register = self._launch.call.kwargs[keyword], self._fetch(Op.ITEM, _KWARGS, keyword)
        axes = [(register, value)]
        if isinstance(value, tuple | list):
            self._sequence(register, value)
            axes = [(self._fetch(Op.ITEM, register, i), n) for i, n in enumerate(value)]
        sizes = []
        for register, n in axes:
            if not is_number(n):  # a 0-D array
                register, n = self._push(Op.CALL, register, number_in, 0), number_in(n)
            self._step(Op.TYPE, register, type(n))
            self._step(Op.INTEGER, register, 1, MAX_ITEMS)
            sizes.append(register)
        return sizes

    def _passed(self, reference: Reference) -> int:
        if reference not in self._read:
            self._capture(reference, self._launch.lookups[reference], hidden=True)
        return self._located[reference]

    # Fetching

    def _locate(self, reference: Reference) -> int:
        if reference not in self._located:
            owner = Reference(reference.root, reference.steps[:-1])
            register = self._follow(owner, reference.steps[-1])
            self._located[reference] = self._adapted(register, reference)
        return self._located[reference]

    def _adapted(self, register: int, reference: Reference) -> int:
        """The register with what stands in for the value in this one, if anything does."""
        lookups = self._launch.lookups
        value = lookups[reference]
        if reference not in lookups.originals:
            return register
        original, adapter = lookups.originals[reference]
        if isinstance(value, np.dtype):
            self._step(Op.IS, register, original)
            result = self._push(Op.FIXED, 0, value)
        else:
            self._step(Op.TYPE, register, type(original))
            result = self._push(Op.CALL, register, adapter, 0)
        self._unadapted[result] = register
        return result

    def _follow(self, owner: Reference, step: Step) -> int:
        register = self._locate(owner)
        if step.kind in ("attribute", "item"):
            return self._fetch(Op[step.kind.upper()], register, step.key)
        if step.kind == "struct":  # the owner's type or dtype, which is checked, decides it
            return self._push(Op.FIXED, 0, self._launch.lookups[owner.then(step)])
        if step.kind == "dict":
            return self._push(Op.CALL, register, step.take, 0)
        if step.kind == "member":
            return self._class_member(owner, step.key)
        function = self._launch.lookups[owner]
        self._capture(owner, function, hidden=False)  # the positions below depend on its code
        code = function.__code__
        if step.kind == "global":
            return self._fetch(
                Op.GLOBAL, self._fetch(Op.ATTRIBUTE, register, "__globals__"), step.key
            )
        if step.kind == "cell":
            cell = self._item_of(register, "__closure__", code.co_freevars.index(step.key))
            return self._fetch(Op.ATTRIBUTE, cell, "cell_contents")
        from_end = code.co_varnames.index(step.key) - code.co_argcount
        if from_end < 0:
            return self._item_of(register, "__defaults__", from_end)
        return self._item_of(register, "__kwdefaults__", step.key)

    def _class_member(self, owner: Reference, name: str) -> int:
        cls = self._launch.lookups[owner]
        self._capture(owner, cls, hidden=False)
        for base in cls.__mro__:
            names = self._fetch(Op.ATTRIBUTE, self._fetch(Op.FIXED, 0, base), "__dict__")
            if name in vars(base):
                return self._fetch(Op.ITEM, names, name)
            self._step(Op.LACKS, names, name)
        return self._fetch(Op.FIXED, 0, None)

    def _item_of(self, register: int, attribute: str, key: object) -> int:
        return self._fetch(Op.ITEM, self._fetch(Op.ATTRIBUTE, register, attribute), key)

    def _fetch(self, op: Op, source: int, key: object) -> int:
        if (op, source, key) not in self._fetched:
            # Python's caches of attributes serve interned names best.
            a = sys.intern(key) if type(key) is str else key
            others = vars(builtins) if op is Op.GLOBAL else 0
            self._fetched[op, source, key] = self._push(op, source, a, others)
        return self._fetched[op, source, key]

    def _push(self, op: Op, source: int, a: object, b: object = 0, c: int = 0) -> int:
        self._step(op, source, a, b, c)
        self.registers += 1
        return self.registers - 1

    def _step(self, op: Op, source: int, a: Any = 0, b: Any = 0, c: Any = 0) -> None:
        if len(self.steps) == MAX_STEPS:
            raise NoFastPath
        if op is Op.TYPE:
            self._types[source] = a
        self.steps.append(Instruction(op, source, a, b, c))


def _common_bounds(conversions: list[Scalar]) -> tuple[float, float]:
    types = [scalar.real for scalar in conversions if scalar is not Scalar.BOOL]
    lows, highs = zip(bounds(Scalar.FLOAT64), *map(bounds, types), strict=True)
    return max(lows), min(highs)


def _is_plain(value: object) -> bool:
    """Whether type, `==` and the sign of zero tell this value from any other."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    if isinstance(value, np.dtype):
        return value.names is None
    return value is None or isinstance(value, _PLAIN)
