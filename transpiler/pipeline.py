"""Parse, resolve and type (`frontend`), then normalise and check (`passes`)."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from types import FunctionType
from typing import NamedTuple

from polykern.transpiler import passes
from polykern.transpiler.elementary import supply_mathematics
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.helpers import prelude_function
from polykern.transpiler.frontend.core.values import Strength
from polykern.transpiler.frontend.kernel import Lowered, lower_kernel
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.library import prelude
from polykern.transpiler.passes.barriers import check_barriers
from polykern.transpiler.passes.flattening import flatten_offsets
from polykern.transpiler.passes.narrowing import Policy, PresumptionError
from polykern.transpiler.passes.narrowing.plain_forms import Prelude
from polykern.transpiler.passes.shared_buffers import allocate_shared
from polykern.transpiler.passes.updates import delay_reads, lower_stores
from polykern.transpiler.passes.writability import infer_writability
from polykern.transpiler.profile import Profile
from polykern.transpiler.source import texts
from polykern.transpiler.specialisation import Capture, Specialisation

_RECURSION_LIMIT = 20_000  # room for the nesting that `limits` allows


class Transpiled(NamedTuple):
    kernel: ir.Kernel
    captures: tuple[Capture, ...]


@contextmanager
def room_to_recurse(pause_collector: bool = True) -> Iterator[None]:
    """For work that follows a kernel's nesting, emitting included."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        with texts.collector_paused() if pause_collector else nullcontext():
            yield
    except RecursionError:
        raise CompileError(
            "the kernel is nested too deeply to compile",
            hint="split its longest expressions with variables",
        ) from None
    finally:
        sys.setrecursionlimit(limit)


def prelude_of(lowered: Lowered) -> Prelude:
    def compiled(name: str, types: Sequence[Scalar]) -> ir.Function:
        operands = [numbers.placeholder(scalar, Strength.TYPED) for scalar in types]
        return prelude_function(lowered.program, getattr(prelude, name), operands)

    return compiled


def transpile(
    function: FunctionType, specialisation: Specialisation, profile: Profile
) -> Transpiled:
    if profile.interpreted:
        specialisation = replace(
            specialisation, checked=True, tests_all=True, wide_collectives=True
        )
    with room_to_recurse():
        lowered = lower_kernel(function, specialisation, profile)
        if profile.interpreted:
            kernel = lower_stores(delay_reads(check_barriers(lowered.kernel)))
            kernel = allocate_shared(infer_writability(flatten_offsets(kernel)))
        else:
            policy = Policy(specialisation.tests_all, specialisation.doubted, profile.any_width)
            try:
                kernel = passes.normalise(lowered.kernel, prelude_of(lowered), policy, profile)
            except PresumptionError:
                return transpile(function, replace(specialisation, wide_collectives=True), profile)
            if profile.scalar_mathematics:
                kernel = supply_mathematics(kernel)
    conditions = tuple(dict.fromkeys(lowered.kernel.conditions + kernel.conditions))
    kernel = replace(kernel, joined=specialisation.joined, conditions=conditions)
    return Transpiled(kernel, tuple(lowered.program.captures.recorded.values()))
