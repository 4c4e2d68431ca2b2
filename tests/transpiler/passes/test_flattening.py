"""An element keeps its index on each axis through the early passes, and ends as one offset."""

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal

KERNEL = """
    def kernel(grid, n):
        i = pk.global_id()
        grid[i, n] = grid.T[i, 3] + grid[0, n] + grid[0, 0]
"""


def offsets(kernel):
    statements = traversal.statements(kernel.function.body)
    return [e for s in statements for e in traversal.expressions(s) if isinstance(e, ir.Offset)]


def test_the_axes_stay_apart_until_the_checks_are_in(normalised, stages):
    assert offsets(normalised(KERNEL)) == []
    stored, transposed, _ = [*filter(None, map(offsets, stages))][-1]
    assert [var.name for var in (*stored.indices, *stored.lengths)] == ["i", "n", "grid_shape1"]
    assert (transposed.indices[1].value, transposed.strides[0].value) == (3, 1)


def test_the_offset_shows_no_needless_arithmetic(shown):
    line = "grid[i * grid_shape1 + n] = grid[i + 3 * grid_shape1] + grid[n] + grid[0]"
    assert line in shown(KERNEL)
