"""IR to text. Private.

Each built-in target is a folder. Its `profile` tells the transpiler what it has, its `writer` has
the `emit` function, and its `flags` are the compiler's options that its text is written for. The
profile and the flags are light to import.
"""

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from polykern.targets import registry
from polykern.targets.emitted import USUAL, Adaptations, Emitted
from polykern.transpiler.errors import Error
from polykern.transpiler.profile import ANY_SUBGROUP_WIDTH, Profile

if TYPE_CHECKING:
    from polykern.targets.contract import Target
    from polykern.transpiler.ir import nodes as ir

# Of the built-in targets, which no package can replace.
EXTENSIONS = {
    "cuda": ".cu",
    "hip": ".hip",
    "sycl": ".cpp",
    "metal": ".metal",
    "opencl": ".cl",
    "cpu": ".c",
    "python": ".py",  # the normalised form, for reading only
}

_SIM = Profile("sim", ANY_SUBGROUP_WIDTH, interpreted=True)  # it has no text to ask for


def available() -> list[str]:
    """Every target's name. This reads the entry points."""
    return list(dict.fromkeys([*EXTENSIONS, *registry.entry_points(registry.TARGETS)]))


def added(target: object) -> Target | None:
    """What another package says of a target; None for a built-in one. Any other is an `Error`."""
    if isinstance(target, str) and target in EXTENSIONS:
        return None
    if not isinstance(target, str) or target not in registry.entry_points(registry.TARGETS):
        raise Error(f"unknown target {target!r}: the targets are {', '.join(available())}")
    return registry.load_target(target)


def extension(target: str) -> str:
    found = added(target)
    return found.extension if found else EXTENSIONS[target]


def profile(target: str, doubles: bool = True) -> Profile:
    """Without `doubles`, for one of the target's devices that has no `float64`."""
    if not doubles:
        return profile(target)._replace(has_float64=False)
    if target == _SIM.name:
        return _SIM
    if found := added(target):
        from polykern.targets import plugin

        return plugin.profile(target, found)
    own: Profile = importlib.import_module(f"{__name__}.{target}.profile").PROFILE
    return own


def has_own_subgroups(target: str) -> bool:
    """If not, they are emulated, whatever a device has. A built-in target asks its device."""
    found = None if target == _SIM.name else added(target)
    return not found or bool(found.dialect.subgroup_widths)


def identity(target: str) -> str:
    """All that decides a target's profile and its text, besides polykern's own files."""
    found = added(target)
    if found is None:
        return target
    dialect = {
        # The order of a set depends on the process.
        name: value if isinstance(value, str | bool | Mapping | None) else sorted(value)
        for name, value in vars(found.dialect).items()
    }
    return repr((target, found.template, dialect))


def emit(kernel: ir.Kernel, target: str, adaptations: Adaptations = USUAL) -> Emitted:
    if target == _SIM.name:
        from polykern.targets import interpreted

        return interpreted.emit(kernel)
    from polykern.targets.c.native import places

    return dataclasses.replace(_emit(kernel, target, adaptations), _natives=places(kernel))


def _emit(kernel: ir.Kernel, target: str, adaptations: Adaptations) -> Emitted:
    if found := added(target):
        from polykern.targets.plugin import PluginWriter

        return PluginWriter(kernel, adaptations, target, found).emit()
    module = importlib.import_module(f"{__name__}.{target}.writer")
    has_grid = target not in ("cpu", "python")
    emitted: Emitted = module.emit(kernel, adaptations) if has_grid else module.emit(kernel)
    return emitted
