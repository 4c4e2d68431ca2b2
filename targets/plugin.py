"""Writes a target that another package describes. Its macros see only text and numbers."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from polykern.targets import comments, contract, lacking
from polykern.targets.c.dialect import C_TYPES, Dialect, Form, Precedence
from polykern.targets.c.expressions import Code
from polykern.targets.emitted import Adaptations
from polykern.targets.emulated_subgroups import emulate
from polykern.targets.gpu.launches import dimensions
from polykern.targets.gpu.writer import GpuPrinter, GpuWriter
from polykern.targets.rendering import ENVIRONMENT, MacroSet, mark
from polykern.transpiler.errors import Error
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space
from polykern.transpiler.library.prelude import STAND_INS
from polykern.transpiler.profile import ANY_SUBGROUP_WIDTH, Profile

REQUIRED_MACROS = ("kernel", "id")
SUBGROUP_MACROS = ("subgroup_id", "subgroup_barrier", "exchange")  # for `subgroup_widths`
OPTIONAL_MACROS = (
    "prologue",
    "barrier",
    "atomic",
    "constant",
    "table",
    "fence",
    "print",
    "atomic64",
    "atomic_load",
    "atomic_store",
)
# What a kernel may need, and the macros that write it.
_NEEDED_MACROS = {
    "barriers": {"barrier"},
    "atomic loads and stores": {"atomic_load", "atomic_store"},
    "fences": {"fence"},
    "printing": {"print"},
}

_ATOMIC_BITS = {"atomics": 32, "64-bit atomics": 64}

_GNU_FUNCTIONS = {
    "infinity": "__builtin_inf{f}()",
    "nan": '__builtin_nan{f}("")',
    "abs.int64": "__builtin_llabs({0})",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "popcount.uint64": "__builtin_popcountll({0})",
    "clz.uint32": "{0} ? __builtin_clz({0}) : 32",
    "clz.uint64": "{0} ? __builtin_clzll({0}) : 64",
    "rsqrt": "1 / __builtin_sqrt{f}({0})",
    "bitcast": "((union {{ __typeof__({0}) from; {type} to; }}){{{0}}}).to",
    **{n: f"__builtin_{n}({{0}}) != 0" for n in ("isnan", "isinf", "isfinite", "signbit")},
}
_PLAIN_CALL = re.compile(r'[\w:{}]+(<[\w{}]+>)?(\((""|\{\d\}(, \{\d\})*)?\))?')


def profile(name: str, target: contract.Target) -> Profile:
    """It has the atomics that it has macros for."""
    title, dialect = _title(name), target.dialect
    macros = _compile(title, target.template)
    if unknown := sorted({*dialect.emulated} - STAND_INS.keys()):
        raise Error(
            f"the dialect of {title} is faulty: polykern has no `{unknown[0]}` of its own, "
            f"and can emulate only {', '.join(sorted(STAND_INS))}"
        )
    if dialect.subgroup_widths is not None:
        _check_subgroups(title, dialect.subgroup_widths, macros)
    return Profile(
        name,
        subgroup_widths=dialect.subgroup_widths,
        emulated=frozenset(dialect.emulated),
        atomic_bits=0 if "atomic" not in macros else 64 if "atomic64" in macros else 32,
        has_float64="float64" not in dialect.lacks,
        braced_returns=dialect.braced_returns,
    )


def _check_subgroups(title: str, widths: object, macros: MacroSet) -> None:
    narrowest, widest = ANY_SUBGROUP_WIDTH
    allowed = [n for n in range(narrowest, widest + 1) if n.bit_count() == 1]
    if widths not in list(itertools.combinations_with_replacement(allowed, 2)):
        raise Error(
            f"the dialect of {title} is faulty: `subgroup_widths` is {widths!r}, and must be "
            f"(narrowest, widest), each one of {', '.join(map(str, allowed))}"
        )
    if missing := [name for name in SUBGROUP_MACROS if name not in macros]:
        raise Error(f"{title} has `subgroup_widths`, but its template has no macro `{missing[0]}`")


def _title(name: str) -> str:
    return f"the target {name!r}"


class TemplateParameter(NamedTuple):
    name: str
    type: str
    declaration: str


class PluginPrinter(GpuPrinter):
    def id(self, id: ir.Id) -> Code:
        macro = "subgroup_id" if id.is_of_subgroup else "id"
        text = self.macros(macro, kind=id.kind, dimension=self.dimension(id))
        is_simple = re.fullmatch(r"[\w.:]+(\(\w*\)|\[\w+\])?", text)
        return Code(text, Precedence.POSTFIX if is_simple else Precedence.CONDITIONAL)

    def is_infix(self, op: ir.Op) -> bool:
        keys = (op.name, f"{op.name}.{op.operands[0].type}")
        return super().is_infix(op) and self.dialect.forms.keys().isdisjoint(keys)


class PluginWriter(GpuWriter):
    printer_class = PluginPrinter
    group_word, item_word = "groups", "work-items"

    def __init__(
        self, kernel: ir.Kernel, adaptations: Adaptations, name: str, target: contract.Target
    ) -> None:
        self.title = _title(name)
        self.target = target
        self.profile = profile(name, target)
        self.atomic_bits = self.profile.atomic_bits
        self.own_macros = _compile(self.title, target.template)
        with _blaming(f"the dialect of {self.title}"):
            self.language = _dialect(target.dialect, self.own_macros)
        self.address_type = self.language.types[Scalar.UINT64]
        super().__init__(kernel, adaptations)

    def check(self, kernel: ir.Kernel) -> None:
        absent = [need for need, macros in _NEEDED_MACROS.items() if macros - set(self.own_macros)]
        absent += [need for need, bits in _ATOMIC_BITS.items() if bits > self.profile.atomic_bits]
        absent.append(lacking.LAUNCH_SIZED)
        # Emulated subgroups bring barriers, so it is the rewritten kernel that counts.
        lacking.refuse(kernel, self.title, {*self.target.dialect.lacks, *absent}, self.function)

    def prepare(self, kernel: ir.Kernel) -> ir.Kernel:
        return kernel if self.profile.subgroup_widths else emulate(kernel)

    def exchange(self, exchange: ir.Exchange) -> str:
        value, *others = exchange.operands
        operands = [self.printer.exact(value).text, *map(self.printer.text, others)]
        dtype, type = str(value.type), self.printer.type(value.type)
        return self.macros(
            "exchange", kind=exchange.kind, dtype=dtype, type=type, operands=operands
        )

    def printf(self, format: str, arguments: list[str]) -> str:
        return self.macros("print", format=format, arguments=arguments)

    def entry(self) -> str:
        parameters = [
            TemplateParameter(self.names[var], self.printer.type(var.type), self.parameter(var))
            for var in self.function.parameters
        ]
        group = self.kernel.group_size
        text = self.macros(
            "kernel",
            name=self.plan.entry,
            parameters=parameters,
            group_size=dimensions(self.plan.grid(group)) if group else None,
            body=self.body(self.function),
        )
        return "\n".join([*comments.docstring(self.function), mark(self.function.span) + text])

    def atomic(self, atomic: ir.Atomic) -> str:
        if atomic.kind == "load" and "atomic_load" not in self.own_macros:  # ahead of a swap
            atomic = replace(atomic, kind="add", operands=(ir.Literal(0, atomic.type),))
        array = atomic.element.array.type
        assert isinstance(array, Pointer | Buffer)
        macro = "atomic64" if atomic.type.itemsize == 8 else "atomic"
        return self.macros(
            f"atomic_{atomic.kind}" if atomic.kind in ("load", "store") else macro,
            kind=atomic.kind,
            dtype=str(atomic.type),
            space=array.space.value,
            address=f"&{self.printer.text(atomic.place)}",
            operands=[self.printer.code(operand).text for operand in atomic.operands],
        )

    def build_notes(self) -> Sequence[str]:
        return []

    def prologue(self) -> Sequence[str]:
        if "prologue" not in self.own_macros:
            return []
        dtypes = sorted(map(str, self.printer.types))
        return self.macros("prologue", dtypes=dtypes, fast_math=self.kernel.fast_math).splitlines()


def _dialect(given: contract.Dialect, macros: MacroSet) -> Dialect:
    # A language that names its functions otherwise has none of GNU's.
    defaults = _GNU_FUNCTIONS if given.function == contract.Dialect.function else {}
    replaced = {key for key in given.functions if "." not in key}
    functions = {k: text for k, text in defaults.items() if k.partition(".")[0] not in replaced}
    functions |= given.functions
    named = {scalar.value: scalar for scalar in Scalar}
    types = C_TYPES | {named[name]: text for name, text in given.types.items()}
    if "uint8" in given.lacks:  # which is what arrays keep bools as
        types[Scalar.UINT8] = types[Scalar.BOOL]
    given.function.format(name="", f="")
    return Dialect(
        templates=("c.jinja", macros),
        types=types,
        long_suffix=given.long_suffix,
        spaces={Space(name): text for name, text in given.spaces.items()},
        shared=given.shared,
        restrict=given.restrict,
        helper=given.helper,
        forms={key: _form(key, text) for key, text in functions.items()},
        function=given.function,
        reserved=frozenset(given.reserved),
    )


def _form(key: str, text: str) -> Form:
    """In parentheses, and its operands too, unless it is a plain call."""
    name = key.partition(".")[0]
    arity = 0 if name in ("infinity", "nan") else OPERATIONS[name].arity
    text.format(*range(arity), type="", f="")  # so that a slip fails here, where it is blamed
    if _PLAIN_CALL.fullmatch(text):
        return Form(text)
    return Form(text, Precedence.CONDITIONAL, Precedence.POSTFIX)


@functools.cache
def _compile(title: str, template: str) -> Mapping[str, Callable[..., str]]:
    """The macros that the contract names. Any others are the template's own business."""
    culprit = f"the template of {title}"
    with _blaming(culprit):
        found = vars(ENVIRONMENT.from_string(template).module)
    if missing := [name for name in REQUIRED_MACROS if name not in found]:
        raise Error(f"{culprit} has no macro `{missing[0]}`")

    def render(name: str, /, **arguments: object) -> str:
        # A macro takes only what it names, so that later versions can offer more.
        with _blaming(f"the macro `{name}` of {title}"):
            macro = found[name]
            return str(macro(**{k: v for k, v in arguments.items() if k in macro.arguments}))

    known = (*REQUIRED_MACROS, *SUBGROUP_MACROS, *OPTIONAL_MACROS)
    return {name: functools.partial(render, name) for name in known if name in found}


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Error(f"{culprit} is faulty: {type(error).__name__}: {error}") from error
