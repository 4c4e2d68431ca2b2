"""What a target has. Each target fills in a `Profile`, and the transpiler knows it by that alone.

A profile holds what changes the IR that the front end builds, and is true of every device that
takes the target's text, except that a launch clears `has_float64` for a device that has none.
What only changes the spelling is in the target's dialect.
"""

from __future__ import annotations

from typing import NamedTuple

ANY_SUBGROUP_WIDTH = (8, 64)  # the narrowest and the widest that the language allows


class Profile(NamedTuple):
    # What `pk.target()` gives, and the key of `pk.native`'s code. No decision may rest on it.
    name: str
    # The narrowest and the widest subgroups of its hardware, through whose shuffles a group then
    # reduces and scans. None if there may be no such thing, and shared memory is the quicker way.
    subgroup_widths: tuple[int, int] | None = None
    # The width of its subgroups, if one thread runs a whole group as loops over its work-items.
    serial_subgroup_width: int | None = None
    # The operations that its library lacks for `float32`, for which the prelude's stand in.
    emulated: frozenset[str] = frozenset()
    # Its library's functions take one number at a time, so `library/mathematics` stands in.
    scalar_mathematics: bool = False
    atomic_bits: int = 64  # of the widest numbers on which it has every atomic; 0 for none
    has_float64: bool = True
    braced_returns: bool = True  # `return {a, b};` makes a struct, so native code can give a tuple
    # How many copies of `pk.unroll`'s loops a function may have before they stay loops. With 0 it
    # is the target's compiler that unrolls them.
    copies: int = 0
    # The most elements in the last axes of a contiguous array, for their lengths to be constants.
    short_rows: int = 0
    unwinds: bool = False  # it makes a work-item stop at its fault by itself, after the passes
    interpreted: bool = False  # it runs the front end's IR, so no pass may hide the user's faults

    @property
    def any_width(self) -> tuple[int, int]:
        """The least and the most that `pk.subgroup_size()` may be."""
        serial = self.serial_subgroup_width
        return (serial, serial) if serial else self.subgroup_widths or ANY_SUBGROUP_WIDTH
