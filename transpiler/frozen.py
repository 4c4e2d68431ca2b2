"""Frozen dataclasses that are quick to define, for the modules that every program imports.

`dataclass(frozen=True)` compiles six methods for each class, which made a quarter of the time to
import polykern. Here it compiles only `__init__`. The IR's nodes keep the usual kind, since they
are made and compared far more often than they are defined.
"""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Frozen:
    """Each subclass is a dataclass. With `eq=False`, it and its own are known by identity."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls, eq: bool = True, kw_only: bool = False) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would write one, slowly
        dataclasses.dataclass(cls, repr=False, eq=False, kw_only=kw_only)
        if not eq:
            cls.__eq__, cls.__hash__ = object.__eq__, object.__hash__  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__ or name not in self.__dataclass_fields__:
            raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
        self.__dict__[name] = value

    def __delattr__(self, name: str) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot delete field {name!r}")

    def __eq__(self, other: object) -> bool:
        return _values(self) == _values(other) if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(_values(self))

    def __repr__(self) -> str:
        names = [name for name, field in self.__dataclass_fields__.items() if field.repr]
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__qualname__}({fields})"


def _values(record: Frozen) -> tuple[Any, ...]:
    """A field that an earlier version's pickle lacks has its default, from the class."""
    return tuple(map(record.__getattribute__, record.__dataclass_fields__))
