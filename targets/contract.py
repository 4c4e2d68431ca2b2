"""What a package gives polykern to add a target. Public, as `polykern.backend`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How a language differs from GNU C.

    Types have NumPy's names, and functions C's. `functions` spells one with `{0}`, `{1}`, ... for
    its operands; a key such as "clz.uint64" serves only that type of first operand.
    """

    types: Mapping[str, str] = field(default_factory=dict)
    long_suffix: str = "LL"  # of a 64-bit literal
    spaces: Mapping[str, str] = field(default_factory=dict)  # "global", "shared" or "private"
    shared: str = ""  # what qualifies a shared array
    restrict: str = "restrict"
    helper: str = "static inline"  # what qualifies a helper function
    function: str = "__builtin_{name}{f}"  # any not in `functions`; `{f}` is "f" for float32
    functions: Mapping[str, str] = field(default_factory=dict)
    lacks: Collection[str] = ()  # types and functions
    emulated: Collection[str] = ()  # functions that polykern is to write out itself, for float32
    braced_returns: bool = True  # `return {a, b};` makes a struct, as in C++
    reserved: Collection[str] = ()  # names that the user's must leave alone
    # The narrowest and the widest subgroups of its hardware. With none, they are emulated.
    subgroup_widths: tuple[int, int] | None = None


@dataclass(frozen=True, kw_only=True)
class Target:
    """A language of the C family. An entry point in `polykern.targets` names one."""

    contract_version: int
    extension: str  # of its files, with the dot
    template: str  # Jinja macros
    dialect: Dialect = Dialect()
