"""Prints vectors. Each is a struct around an array, which in C++ has `[]` and operators."""

from __future__ import annotations

from typing import TYPE_CHECKING

from polykern.targets.c.dialect import Code, Precedence
from polykern.targets.c.structs import lies_in_packed
from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal, vectors
from polykern.transpiler.ir.types import Scalar, Space, Vector

if TYPE_CHECKING:
    from polykern.targets.c.expressions import Printer

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "neg": "-"}


class VectorPrinter:
    def __init__(self, printer: Printer) -> None:
        self.printer = printer
        self.dialect = printer.dialect
        self.names = printer.names
        self._template: str | None = None
        self._compounds: set[ir.Function] = set()  # the operators whose `+=` or its like is used

    def survey(self, root: ir.Function) -> None:
        """Learns what the definitions must offer, before any is printed."""
        for function in traversal.functions(root):
            for statement in traversal.statements(function.body):
                match statement:
                    case ir.Assign(var, ir.Call(callee, (first, _))) if first is var:
                        if self.is_operator(callee):
                            self._compounds.add(callee)

    # Types

    def name(self, type: Vector) -> str:
        """Defines it too, after what it holds."""
        printer = self.printer
        if type not in printer.definitions:
            item = printer.stored_type(type.item)
            printer.definitions[type] = printer.macros(
                "vector_type",
                name=self.names[type],
                template=self.dialect.references and self._template_name(),
                item=item,
                length=len(type.members),
            )
        return self.names[type]

    def _template_name(self) -> str:
        if not self._template:
            name = self._template = self.names.fresh("Vec", file_scope=True)
            qualifier = self.dialect.helper.removeprefix("static").strip()
            self.printer.definitions[name] = self.printer.macros(
                "vector_template", name=name, qualifier=_word(qualifier), own=self._own
            )
        return self._template

    @property
    def _own(self) -> str:
        return _word(self.dialect.spaces.get(Space.PRIVATE, ""))

    # Items

    def item(self, item: ir.Field | ir.Item) -> Code:
        type = vectors.type_of(item.owner)
        self.name(type)
        if isinstance(item, ir.Field):
            index = str(type.positions[item.name])
        else:
            index = self.printer.index(item.index)
        owner = self.printer.code(item.owner).within(Precedence.POSTFIX)
        return Code(f"{owner}{'' if self._has_subscript(item.owner) else '.at'}[{index}]")

    def _has_subscript(self, owner: ir.Expr) -> bool:
        """`[]` gives a reference, which must be aligned and, in Metal, to private memory."""
        if not self.dialect.references or lies_in_packed(owner):
            return False
        while isinstance(owner, ir.Field | ir.Item):
            owner = owner.owner
        return not (self._own and accesses.is_load(owner))

    def construct(self, construct: ir.Construct) -> Code:
        name, items = self.printer.type(construct.type), self._initialisers(construct)
        return Code(f"{name}{{{items}}}" if self.dialect.references else f"({name}){{{{{items}}}}}")

    def _initialisers(self, construct: ir.Construct) -> str:
        return ", ".join(map(self.printer.structs.initialiser, construct.items))

    def replaced(self, replaced: ir.Replaced) -> Code:
        """Inside an expression, where no statement can assign the item."""
        printer, names = self.printer, [f"k{axis}" for axis in range(len(replaced.indices))]
        indices = [printer.verbatim(name, Scalar.INT32) for name in names]
        function = printer.require(
            "with_item",
            f"{self.name(replaced.type)}_with_{replaced.value.type}",
            helper=self.dialect.helper,
            type=self.name(replaced.type),
            indices=", ".join(f"int {name}" for name in names),
            place=printer.place(vectors.at(printer.verbatim("v", replaced.type), indices)).text,
            value=printer.type(replaced.value.type),
        )
        return Code(f"{function}({', '.join(map(printer.text, traversal.operands(replaced)))})")

    # Operators

    def is_operator(self, function: ir.Function) -> bool:
        """A bool or a half that is kept as an integer would share that integer's operators."""
        match function.meaning:
            case ir.Operator(name, itemwise=True) if name in _SYMBOLS and self.dialect.references:
                return not self.printer.halves.is_stored(vectors.scalar_of(function.results[0]))
        return False

    def function_name(self, function: ir.Function) -> str:
        if self.is_operator(function):
            return f"operator{_SYMBOLS[_operation(function)]}"
        return self.names[function]

    def operation(self, call: ir.Call) -> Code:
        operands = list(map(self.printer.exact, call.arguments))
        if len(operands) == 1:
            return self.printer.prefix("-", *operands)
        return self.printer.join(_operation(call.function), *operands)

    def compound(self, target: ir.Expr, value: ir.Call) -> str | None:
        """`+=` or its like, if that assigns this value."""
        is_update = value.function in self._compounds and value.arguments[0] is target
        if is_update and isinstance(target, ir.Var):
            return f"{_SYMBOLS[_operation(value.function)]}="
        return None

    def compound_definition(self, function: ir.Function) -> str:
        """What follows an operator's own definition."""
        if function not in self._compounds:
            return ""
        first, second = (self.printer.type(var.type) for var in function.parameters)
        return "\n\n" + self.printer.macros(
            "compound_operator",
            helper=self.dialect.helper,
            symbol=_SYMBOLS[_operation(function)],
            reference=f"{self._own}{first}&",
            operand=second,
        )


def _operation(function: ir.Function) -> str:
    assert isinstance(function.meaning, ir.Operator)
    return function.meaning.name


def _word(text: str) -> str:
    return text and f"{text} "
