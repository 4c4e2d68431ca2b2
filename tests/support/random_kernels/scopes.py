"""What the generator knows of an expression, and of the place where it is writing."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tests.support.random_kernels.programs import ROOM
from tests.support.random_kernels.promotion import Kind


class Expr(NamedTuple):
    text: str
    kind: Kind
    bound: int = 0  # of an integer's magnitude
    pythonic: bool = False  # in Python it is no NumPy scalar


class Name(NamedTuple):
    value: Expr
    uniform: bool = False
    assignable: bool = False
    pinned: bool = False


class Table(NamedTuple):
    """An array, a view or a tuple that may be read anywhere."""

    text: str
    kind: Kind
    shape: tuple[int, ...]
    uniform: bool = False  # at a uniform index
    writable: bool = False  # by this work-item alone
    is_array: bool = True


def ceiling(kind: Kind) -> int:
    """The greatest value of an integer type."""
    return 1 if kind.family != "int" else (1 << kind.bits - kind.name.startswith("int")) - 1


def stored(text: str, kind: Kind) -> Expr:
    """A value read from a variable or from memory."""
    return Expr(text, kind, 2 * ROOM[kind.name] if kind.name in ROOM else ceiling(kind) + 1)


@dataclass
class Scope:
    names: list[Name]
    tables: list[Table]
    results: tuple[Kind, ...] = ()  # what a `return` gives
    together: bool = False  # the whole team (the group, or the subgroup) gets here
    loop: str | None = None  # "calm" if the team must agree on its rounds, else "wild"
    in_calm_loop: bool = False
    in_kernel: bool = False
    is_uniform: bool = False
    depth: int = 0
    outer: "Scope | None" = field(default=None, repr=False)
    is_loop_body: bool = False
    arrays: list = field(default_factory=list)  # the variables that hold small arrays

    @property
    def can_agree(self) -> bool:
        """Whether it has uniform names. Most helpers have none."""
        return self.in_kernel or self.together

    def inner(self, **changes) -> "Scope":
        fresh = {"names": [*self.names], "tables": [*self.tables], "is_loop_body": False}
        fresh["arrays"] = [*self.arrays]
        return replace(self, depth=self.depth + 1, outer=self, **fresh | changes)

    def uniform(self) -> "Scope":
        """Only what the team agrees on."""
        names = [name for name in self.names if name.uniform]
        tables = [table for table in self.tables if table.uniform]
        return replace(self, names=names, tables=tables, is_uniform=True)

    def part(self, jump: str) -> None:
        """Some of the team has jumped, so no barrier may come before they meet again."""
        self.together = False
        if self.outer and (jump == "return" or not self.is_loop_body):
            self.outer.part(jump)
