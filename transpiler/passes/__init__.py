"""From the front end's IR to what targets take. Each pass is a pure function of a kernel.

The passes listed here run for every target. `inlining`, `jumps` and others change only a block, and
are for the targets that ask.
"""

from __future__ import annotations

from collections.abc import Callable

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.passes.barriers import check_barriers
from polykern.transpiler.passes.checks import insert_checks
from polykern.transpiler.passes.checks.unwinding import unwind
from polykern.transpiler.passes.copy_propagation import propagate_copies
from polykern.transpiler.passes.dead_code import remove_dead_code
from polykern.transpiler.passes.declare import declare_variables
from polykern.transpiler.passes.duplicates import drop_repeated_comments, merge_twins
from polykern.transpiler.passes.flattening import flatten_offsets
from polykern.transpiler.passes.folding import fix_short_lengths, fold_constants
from polykern.transpiler.passes.narrowing import Policy, decide_integers
from polykern.transpiler.passes.narrowing.plain_forms import Prelude
from polykern.transpiler.passes.positions import resolve_positions
from polykern.transpiler.passes.shared_buffers import allocate_shared
from polykern.transpiler.passes.simplify import simplify
from polykern.transpiler.passes.struct_splitting import unpack_structs
from polykern.transpiler.passes.updates import delay_reads, lower_stores, narrow_operands
from polykern.transpiler.passes.writability import infer_writability
from polykern.transpiler.profile import Profile

_ANY_TARGET = Profile("any")


def passes(
    prelude: Prelude, policy: Policy, profile: Profile = _ANY_TARGET
) -> list[Callable[[ir.Kernel], ir.Kernel]]:
    return [
        check_barriers,
        delay_reads,
        lambda kernel: decide_integers(kernel, policy, prelude),
        lower_stores,
        narrow_operands,
        resolve_positions,
        # Before any pass that could drop or move an access.
        lambda kernel: insert_checks(kernel, has_atomics=profile.atomic_bits > 0),
        *[unwind] * (not profile.unwinds),
        fix_short_lengths,
        unpack_structs,
        propagate_copies,
        flatten_offsets,
        fold_constants,
        remove_dead_code,
        simplify,
        drop_repeated_comments,
        infer_writability,
        merge_twins,
        declare_variables,
        allocate_shared,
    ]


def normalise(
    kernel: ir.Kernel, prelude: Prelude, policy: Policy, profile: Profile = _ANY_TARGET
) -> ir.Kernel:
    for each in passes(prelude, policy, profile):
        kernel = each(kernel)
    return kernel
