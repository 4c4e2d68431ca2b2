"""Prints vectors: in the language's own types where those will do, and else as a struct around an
array, which in C++ has `[]` and the operators that are used."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from polykern.targets.c.dialect import Code, NativeVectors, Precedence
from polykern.targets.c.native_vectors import unfit_types
from polykern.targets.c.structs import is_plain, lies_in_packed
from polykern.targets.names import can_overload
from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal, vectors
from polykern.transpiler.ir.types import Scalar, Space, Struct, Type, Vector

if TYPE_CHECKING:
    from polykern.targets.c.expressions import Printer

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "neg": "-"}
_FUSING = ("dot", "cross")


class VectorPrinter:
    def __init__(self, printer: Printer) -> None:
        self.printer = printer
        self.dialect = printer.dialect
        self.names = printer.names
        self.may_fuse = True  # a multiply and an add
        self._natives = self.dialect.native_vectors or NativeVectors({})
        self._unfit: set[Type] = set()
        self._named: set[ir.Function] = set()  # operators whose operands another has taken
        self._template: str | None = None
        self._compounds: set[ir.Function] = set()  # the operators whose `+=` or its like is used

    def survey(self, root: ir.Function) -> None:
        """Learns what the definitions must offer, before any is printed."""
        if self._natives.types:
            self._unfit = unfit_types(root, self._natives)
        overloads: dict[Hashable, ir.Function] = {}
        for function in filter(self.is_operator, traversal.functions(root)):
            signature = function.meaning, tuple(var.type for var in function.parameters)
            if overloads.setdefault(signature, function) is not function:
                self._named.add(function)  # one of them may have to wrap, say
        for function in traversal.functions(root):
            for statement in traversal.statements(function.body):
                match statement:
                    case ir.Assign(var, ir.Replaced(owner, indices, value)) if owner is var:
                        self._note_update(vectors.at(var, indices), value)
                    case ir.Assign(var, value):
                        self._note_update(var, value)

    def _note_update(self, target: ir.Expr, value: ir.Expr) -> None:
        match value:
            case ir.Call(callee, (first, _)) if first == target and self.is_operator(callee):
                self._compounds.add(callee)

    # Types

    def is_native(self, type: Type) -> bool:
        if not (isinstance(type, Vector) and isinstance(type.item, Scalar)):
            return False
        return (type.item, len(type.members)) in self._natives.types and type not in self._unfit

    def name(self, type: Vector) -> str:
        """Defines it too, after what it holds."""
        printer = self.printer
        if self.is_native(type):
            assert isinstance(type.item, Scalar)
            printer.types.add(type.item)
            return self._natives.types[type.item, len(type.members)]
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

    def holds_native(self, type: Type) -> bool:
        members = {member.type for member in type.members} if isinstance(type, Struct) else ()
        return self.is_native(type) or any(map(self.holds_native, members))

    # Items

    def item(self, item: ir.Field | ir.Item) -> Code:
        type = vectors.type_of(item.owner)
        self.name(type)
        owner = self.printer.code(item.owner).within(Precedence.POSTFIX)
        if isinstance(item, ir.Item):
            index = self.printer.index(item.index)
        elif self.is_native(type):
            position = type.positions[item.name]
            return Code(owner + self._natives.lane.format(k=position, x="xyzw"[position]))
        else:
            index = str(type.positions[item.name])
        return Code(f"{owner}{'' if self._has_subscript(item.owner) else '.at'}[{index}]")

    def _has_subscript(self, owner: ir.Expr) -> bool:
        """`[]` gives a reference, which must be aligned and, in Metal, to private memory."""
        if not self.dialect.references or lies_in_packed(owner):
            return False
        while isinstance(owner, ir.Field | ir.Item):
            owner = owner.owner
        return not (self._own and accesses.is_load(owner))

    def construct(self, construct: ir.Construct) -> Code:
        type = vectors.type_of(construct)
        name = self.name(type)
        if self.is_native(type):
            text = self.listed(type, self._items(construct))
            # OpenCL's looks like a cast, and a `.x` after it would be taken for its operand's.
            return Code(text, Precedence.UNARY if text.startswith("(") else Precedence.POSTFIX)
        return Code((name if self.dialect.references else f"({name})") + self.braced(construct))

    def listed(self, type: Vector, items: Sequence[str]) -> str:
        """A vector of these items, to be returned."""
        if self.is_native(type):
            assert self.dialect.vectors
            return self.dialect.vectors.make.format(type=self.name(type), items=", ".join(items))
        braced = f"{{{', '.join(items)}}}"
        return braced if self.dialect.references else f"({self.name(type)}){{{braced}}}"

    def braced(self, construct: ir.Construct) -> str:
        """Without its type, for one of our structs."""
        cpp = self.dialect.references
        if vectors.is_zero(construct) and (cpp or not self.holds_native(construct.type)):
            return "{}" if cpp else "{0}"
        rows = [item for item in construct.items if isinstance(item, ir.Construct)]
        if cpp and len(vectors.shape_of(construct)) == 2 and len(rows) == len(construct.items):
            self.name(vectors.type_of(construct))
            return "{{" + ", ".join(f"{{{', '.join(self._items(row))}}}" for row in rows) + "}}"
        text = f"{{{', '.join(self._items(construct))}}}"
        return text if cpp else f"{{{text}}}"

    def initialiser(self, value: ir.Expr) -> str:
        """After a declaration's `=`, which has already said the type."""
        if isinstance(value, ir.Construct) and not self.is_native(type := value.type):
            is_tuple = isinstance(type, Struct) and type.origin is tuple and self.dialect.references
            if isinstance(type, Vector) or (is_tuple and is_plain(type)):
                return self.braced(value)
        return self.printer.text(value)

    def _items(self, construct: ir.Construct) -> list[str]:
        return list(map(self.printer.structs.initialiser, construct.items))

    def replaced(self, replaced: ir.Replaced) -> Code:
        """Inside an expression, where no statement can assign the item."""
        printer, type = self.printer, self.printer.type(replaced.type)
        given = [index for index in replaced.indices if not isinstance(index, ir.Literal)]
        names = [f"k{axis}" for axis in range(len(given))]
        parameters = (printer.verbatim(name, Scalar.INT32) for name in names)
        indices = [k if isinstance(k, ir.Literal) else next(parameters) for k in replaced.indices]
        axes = (str(k.value) if isinstance(k, ir.Literal) else "k" for k in indices)
        function = printer.require(
            "with_item",
            "_".join([str(replaced.type), "with", *axes]),
            helper=self.dialect.helper,
            type=type,
            indices="".join(f"int {name}, " for name in names),
            place=printer.place(vectors.at(printer.verbatim("v", replaced.type), indices)).text,
            value=printer.type(replaced.value.type),
        )
        arguments = map(printer.text, (replaced.owner, *given, replaced.value))
        return Code(f"{function}({', '.join(arguments)})")

    # Operators

    def is_built_in(self, function: ir.Function) -> bool:
        """Whether the language has this function of vectors, so that it needs no definition."""
        if not (isinstance(function.meaning, ir.Operator) and self._is_of_natives(function)):
            return False
        name = function.meaning.name
        if name in self._natives.moves or not function.results:
            return name in self._natives.moves
        is_float = vectors.scalar_of(function.results[0]).is_float
        if any(traversal.callees(function)):  # such as a sum that must wrap
            return False
        if function.meaning.itemwise and name in _SYMBOLS:
            return self._natives.operators and (is_float or name != "div")
        is_of_vectors = all(isinstance(var.type, Vector) for var in function.parameters)
        is_allowed = is_float and is_of_vectors and (self.may_fuse or name not in _FUSING)
        return is_allowed and name in self._natives.functions

    def _is_of_natives(self, function: ir.Function) -> bool:
        types = [var.type for var in (*function.parameters, *function.results)]
        return all(self.is_native(type) or not isinstance(type, Struct) for type in types)

    def is_operator(self, function: ir.Function) -> bool:
        match function.meaning:
            case ir.Operator(name, itemwise=True) if name in _SYMBOLS:
                if self._natives.operators and self._is_of_natives(function):
                    return self.is_built_in(function)
                is_free = function not in self._named
                return self.dialect.references and is_free and can_overload(function)
        return False

    def function_name(self, function: ir.Function) -> str:
        if self.is_operator(function):
            return f"operator{_SYMBOLS[_operation(function)]}"
        return self.names[function]

    def call(self, call: ir.Call | ir.Invoke) -> Code | None:
        """None unless it is of an `Operator`. That may be overloaded, so its operands are exact."""
        printer, function = self.printer, call.function
        if not isinstance(function.meaning, ir.Operator):
            return None
        name, operands = _operation(function), list(map(printer.exact, call.arguments))
        if not (self.is_operator(function) or self.is_built_in(function)):
            return Code(f"{self.names[function]}({', '.join(each.text for each in operands)})")
        if form := self._natives.moves.get(name):
            (length,) = vectors.shape_of((*function.parameters, *function.results)[-1])
            return Code(form.format(*(operand.text for operand in operands), n=length))
        if name not in _SYMBOLS:
            type = vectors.scalar_of(function.results[0])
            return printer.fill(printer.form(name, type, type, len(operands)), operands, type)
        return printer.join(name, *operands) if operands[1:] else printer.prefix("-", *operands)

    def compound(self, target: ir.Expr, value: ir.Call) -> str | None:
        """`+=` or its like, if that assigns this value."""
        is_update = value.function in self._compounds and value.arguments[0] == target
        if is_update and not accesses.loads(target) and not lies_in_packed(target):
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
