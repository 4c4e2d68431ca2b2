"""The table of instructions: for a name and a type, the function that writes its C statement.

Every register is an unsigned integer of its width, which holds any float as bits. So a source is
cast to the instruction's type, and assignment extends or cuts a result as the ISA does.
"""

import inspect
from collections.abc import Callable
from functools import cache

from tests.emulators.ptx.parsing import Unknown

BITS = ("b8", "b16", "b32", "b64")
SIGNED = ("s8", "s16", "s32", "s64")
INTEGERS = (*BITS, *SIGNED, "u8", "u16", "u32", "u64")
HALVES = ("f16", "bf16")
PAIRS = ("f16x2", "bf16x2")
FLOATS = ("f32", "f64", *HALVES, *PAIRS)
NUMBERS = (*INTEGERS, *FLOATS)
TYPES = (*NUMBERS, "pred")
UNTYPED = (None,)

_MEANINGS: dict[tuple[str, str | None], Callable[..., str]] = {}


@cache
def width(type: str) -> int:
    return 32 if type in PAIRS else 8 if type == "pred" else int(type.lstrip("bfsu"))


def stored(type: str) -> str:
    """The C type that holds a value in a register or in memory."""
    if type not in TYPES:
        raise Unknown(f".{type}")
    return f"u{width(type)}" if type in FLOATS else type


def bounds(type: str) -> tuple[int, int]:
    lowest = -(1 << width(type) - 1) if type in SIGNED else 0
    return lowest, lowest + (1 << width(type)) - 1


class Opcode:
    """A meaning takes each modifier that it honours. One that is left refuses the instruction."""

    def __init__(self, text: str) -> None:
        self.name, *words = text.split(".")
        self.types = [word for word in words if word in TYPES]
        self.type = self.types[-1] if self.types else None  # that of the sources
        self.modifiers = [word for word in words if word not in TYPES]

    def take(self, *choices: str) -> str | None:
        for word in self.modifiers:
            if word in choices:
                self.modifiers.remove(word)
                return word
        return None

    def require(self, *choices: str) -> str:
        if not (word := self.take(*choices)):
            raise Unknown
        return word

    def ignore(self, *words: str) -> None:
        self.modifiers = [word for word in self.modifiers if word not in words]


def meaning(names: str, types: tuple = UNTYPED):
    """Decorates a function of the opcode and the operands, which are C expressions."""

    def enter(function):
        _MEANINGS.update({(name, type): function for name in names.split() for type in types})
        return function

    return enter


def statement(opcode: Opcode, operands: list) -> str:
    function = _MEANINGS.get((opcode.name, opcode.type))
    if not (function and _takes(function, len(operands))):
        raise Unknown
    text = function(opcode, *operands)
    if opcode.modifiers:
        raise Unknown
    return text


@cache
def _takes(function: Callable, count: int) -> bool:
    try:
        inspect.signature(function).bind("opcode", *range(count))
    except TypeError:
        return False
    return True
