from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.verify import verify
from polykern.transpiler.passes.declare import declarations
from polykern.transpiler.passes.rebindings import merge_rebindings
from tests.transpiler.passes.building import LATER_A, ONE, A, at, kernel, loop, store


def declared(result):
    """Each declaration's name, depth and manner."""
    verify(result, normalised=True)

    def visit(block, depth):
        for statement in block:
            for var in declarations(statement):
                if isinstance(statement, ir.Declare):
                    yield var.name, depth, "zeroed" if statement.zeroed else "bare"
                else:
                    yield var.name, depth, statement.declares
            for inner in traversal.blocks(statement):
                yield from visit(inner, depth + 1)

    return list(visit(result.function.body, 0))


def test_a_variable_is_declared_in_the_innermost_block_that_covers_it(normalised):
    result = normalised("""
        def kernel(x, out, n):
            total = 0
            for k in range(n):
                if x[k] > 0:
                    half = x[k] >> 1
                    term = half * half
                else:
                    term = k
                total += term
            while True:
                found = x[total]
                if found > 0:
                    break
                total += 1
            out[0] = found
        """)
    assert declared(result) == [
        ("total", 0, "variable"),
        ("term", 1, "bare"),
        ("half", 2, "const"),
        ("found", 0, "bare"),
    ]


def test_a_value_carried_between_rounds_is_declared_outside_every_loop(normalised):
    result = normalised("""
        def kernel(x, out, n):
            if n > 0:
                for j in range(n):
                    for k in range(n):
                        if j + k > 0:
                            out[k] += previous
                        previous = x[k]
        """)
    assert declared(result) == [("previous", 1, "zeroed")]


def test_rebindings_merge_where_the_earlier_is_in_scope(normalised):
    result = normalised("""
        def kernel(x, out, n):
            n = n + x[0]
            i = x[1]
            out[i] = n
            if n > 0:
                i = x[2]
                j = x[3]
                out[i] = j
            else:
                j = x[4]
                out[j] = 1
            i = np.uint8(x[5])
            out[i] = 2
        """)
    assert declared(merge_rebindings(result)) == [
        ("i", 0, "variable"),
        ("j", 1, "const"),
        ("j", 1, "const"),
        ("i", 0, "const"),
    ]


def test_a_rebinding_does_not_join_the_bound_of_the_loop_around_it():
    inner = at(ir.Assign, LATER_A, ONE, "const")
    built = kernel(at(ir.Assign, A, ONE, "const"), loop(inner, store(LATER_A), stop=A))
    assert declared(merge_rebindings(built)) == [("a", 0, "const"), ("a", 1, "const")]


def test_two_results_of_one_call_stay_apart(normalised):
    result = normalised("""
        def three(v):
            return v, v + 1, v + 2

        def kernel(out, n):
            _, _, last = three(n)
            a, b, _ = three(last)
            out[a] = b
        """)
    assert {name for name, _, _ in declared(merge_rebindings(result))} >= {"last", "a", "b"}
