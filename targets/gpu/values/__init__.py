"""Writes as one value what the user wrote as one, and the analyses have seen as scalars.

These rewrites only change how the text reads. `rows` moves a row of memory whole. `bundles` finds
the variables of each tuple, `results` and `tuples` give them one variable, and `indexing` indexes
that. `constants` names a constant one, and `loops` says once what is done to every item.
`collectives` lets those carry a small array as it is.
"""

from __future__ import annotations

from polykern.targets.gpu.values.collectives import carry_vectors
from polykern.targets.gpu.values.constants import name_constants
from polykern.targets.gpu.values.loops import roll_items
from polykern.targets.gpu.values.results import join_results
from polykern.targets.gpu.values.rows import gather_rows
from polykern.targets.gpu.values.tuples import join_tuples
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.passes.duplicates import merge_twins


def as_whole_values(kernel: ir.Kernel) -> ir.Kernel:
    """Takes and gives a normalised kernel, whose rebindings have not been merged."""
    # Helpers may have differed only in taking a vector or its items, and the kernel may already
    # have had a copy of an operator that a row's update needs.
    joined = join_tuples(join_results(gather_rows(carried := carry_vectors(kernel))))
    # A collective's vectors are whole only now.
    return merge_twins(joined if carried is kernel else gather_rows(joined))


def say_once(kernel: ir.Kernel) -> ir.Kernel:
    """Comes last, so that its loops and declarations sway no other rewrite."""
    return roll_items(name_constants(kernel))
