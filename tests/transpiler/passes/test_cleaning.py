"""Copies, dead code and scaffolding."""

import inspect

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Pointer, Scalar, Space
from polykern.transpiler.passes.dead_code import prune
from tests.transpiler.passes.building import INT, ONE, TILE, A, K, at, store


def body(text):
    """The kernel's body, without its indentation."""
    return inspect.cleandoc(text[text.rindex("-> None:\n") + len("-> None:") :])


def test_only_what_reaches_a_store_is_kept(shown, normalised):
    text = """
        def kernel(x, y, grid, out, n):
            i = pk.global_id()
            rows, cols = grid.shape
            count = 0
            for k in range(n):
                count += y[k]
                if count > 9:
                    break
            if rows > 2:
                i = i
            out[i] = x[i] + cols
            return
        """
    assert body(shown(text)).split("\n") == [
        "i: int32 = pk.global_id(0)",
        "cols: int32 = grid_shape1",
        "out[i] = x[i] + cols",
    ]
    bindings = [(str(b.reference), b.part, b.axis) for b in normalised(text).bindings]
    assert bindings == [("x", "pointer", 0), ("grid", "shape", 1), ("out", "pointer", 0)]


def test_comments_outlive_their_statements_and_blank_lines_stay_single(shown):
    text = shown("""
        def kernel(out, n):
            unused = n + 1

            # before
            if n > 0:  # on the test
                # inside
                also = n  # on the line

            more = n

            out[0] = 1

            last = n
        """)
    assert body(text) == "# before\n# on the test\n# inside\n# on the line\n\nout[0] = 1"


def test_a_buffer_goes_if_nothing_reads_it(shown):
    text = shown("""
        def fill(a, v):
            a[0] = v

        def peek(a):
            return a[0]

        def kernel(out, n):
            unread = pk.shared(4, np.int32)
            viewed = pk.shared(4, np.int32)
            passed = pk.private(4, np.int32)
            unread[1:][0] = n
            pk.atomic_add(unread, 0, 1)
            fill(unread, n)
            view = viewed[n:]
            viewed[3] = 7
            passed[0] = 8
            out[0] = view[0] + peek(passed)
        """)
    assert "unread" not in text
    assert "fill" not in text
    assert "viewed[3] = 7" in text
    assert "passed[0] = 8" in text


def test_an_atomic_that_gives_a_needed_value_keeps_earlier_stores(shown):
    text = shown("""
        def kernel(out):
            counter = pk.shared(1, np.int32)
            counter[0] = 5
            pk.barrier()
            out[pk.atomic_add(counter, 0, 1)] = 1
            ignored = pk.atomic_add(out, 0, 1)
        """)
    assert "counter[0] = 5" in text
    assert text.endswith("    pk.atomic_add(out, 0, 1)\n")


def test_helpers_lose_the_parameters_and_results_that_no_caller_needs(normalised):
    kernel = normalised("""
        def pair(a, b):
            return a + 1, b * 2

        def note(out, v):
            out[1] = 3
            return v

        def kernel(out, n, m):
            first, second = pair(n, m)
            third = note(out, m)
            out[0] = first
        """)
    pair, note, root = traversal.functions(kernel.function)
    assert [[var.name for var in f.parameters] for f in (pair, note, root)] == [
        ["a"],
        ["out"],
        ["out", "n"],
    ]
    assert (len(pair.results), note.results, len(note.body)) == (1, (), 1)
    assert isinstance(root.body[0].value, ir.Call)


def test_a_jump_goes_if_it_skips_nothing_that_is_needed(shown):
    text = shown("""
        def kernel(x, out, n):
            for k in range(n):
                if out[k] > 0:
                    continue
                out[k] = 1
                if x[k] > 0:
                    continue
                unused = 1
            if n > 3:
                return
            also = 2
        """)
    assert body(text) == "for k in range(n):\n    if out[k] > 0:\n        continue\n    out[k] = 1"


def test_an_if_left_with_only_its_else_is_turned_round(shown):
    text = shown("""
        def kernel(floats):
            if floats[0] < 1:
                unused = 1
            else:
                floats[1] = 2
        """)
    assert body(text) == "if not floats[0] < 1.0:\n    floats[1] = 2.0"  # `>=` would miss NaN


def test_a_view_reads_the_shape_of_its_array_directly(shown):
    text = shown("""
        def kernel(grid, out):
            row = grid[pk.global_id()]
            out[0] = row[len(row) - 1]
        """)
    assert "out[0] = row[grid_shape1 - 1]" in text


def test_a_copy_stays_where_its_source_changes(shown):
    text = shown("""
        def kernel(out, n):
            for k in range(n):
                n -= 1
                out[k] = n
        """)
    assert "range(n)" not in text


def test_a_temporary_that_is_no_longer_needed_is_inlined(shown):
    text = shown("""
        def kernel(out, n, m):
            n, m = n + m, n * m
            if not n:
                out[0] = 1
        """)
    assert body(text) == "n += m\nif n == 0:\n    out[0] = 1"


def test_a_shared_array_in_a_helper_is_its_parameter(shown):
    text = shown("""
        def first(v):
            scratch = pk.shared(64, np.int32)
            scratch[pk.local_id()] = v
            pk.barrier()
            return scratch[0]

        def kernel(x, out):
            out[0] = first(x[pk.global_id()])
        """)
    assert text.startswith("def first(v: int32, scratch: SharedPointer[int32], ")


def test_a_block_keeps_what_is_read_through_a_number_or_outside_it():
    pointer, place = Pointer(INT, Space.SHARED), ir.Var("place", Scalar.UINT64)
    start = ir.Address(ir.Element(TILE, (ONE,)), pointer)
    needed = (
        at(ir.Allocate, TILE, (ONE,)),
        store(ONE, TILE),
        at(ir.Assign, place, ir.Cast(start, Scalar.UINT64), "const"),
        at(ir.Assign, A, ir.Element(ir.Cast(place, pointer), (ONE,))),
    )
    assert prune((at(ir.Assign, K, ONE, "const"), *needed)) == needed
    assert prune(needed[:-1]) == ()
