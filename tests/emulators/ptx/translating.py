"""A parsed module to C: a statement for an instruction, and a local for a register.

C's scopes stand for PTX's. A variable in memory is an array, or in shared memory a constant, so
that any name as an integer is what PTX means by it.
"""

import re
import struct
from collections.abc import Iterator

from tests.emulators.ptx import instructions  # noqa: F401
from tests.emulators.ptx.parsing import (
    NAME,
    Block,
    Function,
    Instruction,
    Label,
    Targets,
    Unknown,
    Variable,
)
from tests.emulators.ptx.table import Opcode, statement, stored, width

DYNAMIC_SHARED_START = 1 << 20  # in the window, far past the static variables
_SHARED_GAP = 256  # before each static variable, so that an access past its end is a fault

_SYSTEM_CALLS = {"vprintf": "system_printf", "__assertfail": "system_assert"}
_DIMENSIONS = {"tid": "local_id", "ntid": "group_size", "ctaid": "group_id", "nctaid": "groups"}
_BUILT_IN = {
    **{f"%{name}.{x}": f"emulator_{ours}.{x}" for name, ours in _DIMENSIONS.items() for x in "xyz"},
    "%laneid": "emulator_lane",
    "%warpid": "emulator_subgroup",
    "%lanemask_eq": "(1u << emulator_lane)",
    "%lanemask_lt": "~(~0u << emulator_lane)",
    "%lanemask_le": "~(~1u << emulator_lane)",
    "%lanemask_ge": "(~0u << emulator_lane)",
    "%lanemask_gt": "(~1u << emulator_lane)",
    **dict.fromkeys(("%clock", "%clock64"), "__builtin_readcyclecounter()"),
    "WARP_SZ": "WARP_SIZE",
    "_": "sink",
}
_INTEGER = re.compile(r"(-?(?:0[xX][0-9a-fA-F]+|0[bB][01]+|\d+))U?")
_FLOAT = re.compile(r"0[fF](\w{8})|0[dD](\w{16})|(-?\d*\.?\d*(?:[eE][-+]?\d+)?)")
_ADDRESS = re.compile(rf"(?:generic\(({NAME})\)|({NAME}|\d+))\s*(?:\+\s*(-?\w+))?")


def size(variable: Variable) -> int:
    return variable.length * width(stored(variable.type)) // 8


class Translation:
    """Every name in `text` starts with `tag`, so that many modules can share a file."""

    def __init__(self, module: list[Variable | Function], tag: str) -> None:
        self._tag = tag
        self._scope = dict(_BUILT_IN)  # the C for each name that is now declared
        self.shared: list[tuple[int, int]] = []  # each static variable's offset and size
        self.has_dynamic_shared = False
        self.entries = [f for f in module if isinstance(f, Function) and f.is_entry]
        self.text = "\n".join(line for part in module for line in self._lines(part))

    def name(self, name: str) -> str:
        return self._tag + (f"register_{name[1:]}" if name[0] == "%" else f"_{name}")

    def _declare(self, name: str) -> str:
        self._scope[name] = self.name(name)
        return self._scope[name]

    def _lines(self, part) -> Iterator[str]:
        match part:
            case Instruction():
                yield self._instruction(part)
            case Variable():
                yield self._variable(part)
            case Label(name):
                yield f"{self.name(name)}:;"
            case Targets(name, labels):
                places = ", ".join(f"&&{self.name(label)}" for label in labels)
                yield f"static void* const {self._declare(name)}[] = {{{places}}};"
            case Block():
                yield from self._block(part)
            case Function():
                yield from self._function(part)

    def _block(self, block: Block) -> Iterator[str]:
        outer = self._scope
        self._scope = dict(outer)
        yield "{"
        for label in block.statements:
            if isinstance(label, Label):
                yield f"__label__ {self._declare(label.name)};"
        for part in block.statements:
            yield from self._lines(part)
        yield "}"
        self._scope = outer

    def _function(self, function: Function) -> Iterator[str]:
        if function.name in _SYSTEM_CALLS:
            self._scope[function.name] = _SYSTEM_CALLS[function.name]
            return
        if function.is_external or any(p.space != "param" for p in function.parameters):
            raise Unknown(f"the function {function.name}")
        addresses = ", ".join(f"u64 {self._declare(p.name)}" for p in function.parameters)
        yield f"static void {self._declare(function.name)}({addresses or 'void'})"
        if function.body is None:
            yield ";"
        else:
            yield from ("{ pred carry = 0;", *self._block(function.body), "}")

    def _variable(self, variable: Variable) -> str:
        type, name = stored(variable.type), self._declare(variable.name)
        if variable.space == "reg":
            return f"{type.replace('s', 'u')} {name} = POISON;"
        alignment = variable.alignment or width(type) // 8
        if variable.space == "shared":
            return f"enum {{ {name} = {self._shared_offset(variable, alignment)} }};"
        array = f"_Alignas({alignment}) {type} {name}[{variable.length}]"
        if variable.space in ("local", "param"):
            return f"{array}; emulator_poison({name}, sizeof {name});"
        values = ", ".join(self._operand(value, variable.type) for value in variable.values)
        return f"static {'const ' * (variable.space == 'const')}{array} = {{{values}}};"

    def _shared_offset(self, variable: Variable, alignment: int) -> int:
        """Aligned as it asks, and no better."""
        if not variable.length:
            self.has_dynamic_shared = True
            return DYNAMIC_SHARED_START
        end = _SHARED_GAP + sum(self.shared[-1] if self.shared else ())
        offset = end + -end % (2 * alignment) + alignment
        self.shared.append((offset, size(variable)))
        return offset

    def _instruction(self, instruction: Instruction) -> str:
        opcode = Opcode(instruction.opcode)
        try:
            operands = [self._operand(operand, opcode.type) for operand in instruction.operands]
            text = statement(opcode, operands)
        except Unknown:
            raise Unknown(" ".join(instruction.text.split())) from None
        return (
            f"if ({self._operand(instruction.guard)}) {{ {text} }}" if instruction.guard else text
        )

    def _operand(self, operand, type: str | None = None):
        """An expression that needs no brackets after a cast, or a tuple of them."""
        if isinstance(operand, tuple):
            return tuple(self._operand(part, type) for part in operand)
        if operand in self._scope:
            return self._scope[operand]
        if operand[0] == "!":
            return f"!{self._operand(operand[1:].strip())}"
        if found := _INTEGER.fullmatch(operand):
            return f"({found[1]}ull)"
        if found := _FLOAT.fullmatch(operand):
            return f"{_float_bits(*found.groups(), type):#x}ull"
        found = _ADDRESS.fullmatch(operand.strip("[] \t"))
        if not found or found[2] == operand:
            raise Unknown(operand)
        base, offset = (self._operand(part) for part in (found[1] or found[2], found[3] or "0"))
        return f"((u64){base} + {offset})"


def _float_bits(single: str | None, double: str | None, decimal: str | None, type) -> int:
    """A literal is converted to the float type that uses it."""
    data = bytes.fromhex(single or double) if decimal is None else struct.pack(">d", float(decimal))
    given = ">f" if single else ">d"
    wanted = {"f32": ">f", "f64": ">d"}.get(type, given)
    if wanted != given:
        data = struct.pack(wanted, *struct.unpack(given, data))
    return int.from_bytes(data)
