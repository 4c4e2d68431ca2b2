"""What passes must keep, and may not move: exchanges, checks, fences, printing and vendor code."""

from dataclasses import replace

import pytest

from polykern.targets import emit
from polykern.transpiler import passes
from polykern.transpiler.analysis.integers import Integers
from polykern.transpiler.errors import CompileError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Pointer, Scalar, Space
from polykern.transpiler.ir.verify import verify
from polykern.transpiler.passes.narrowing import Policy
from tests.transpiler.passes.building import INT, ONE, OUT, SOURCE, SPAN, A, at, kernel, store

TEMPORARY = ir.Var("temporary", INT, generated=True)
LANE = ir.Id("lane_id", 0, INT)
CHECKED = ir.Element(SOURCE, (ir.Bounded(LANE, ONE, "source", 0, SPAN),))


def normalised(*body):
    result = passes.normalise(kernel(*body), None, Policy())
    verify(result, normalised=True)
    return result


def lines(*body):
    """The normalised form of the kernel's body."""
    text = emit(normalised(*body), "python").text
    return [line.strip() for line in text.rpartition("-> None:\n")[2].splitlines()]


def function(parameters, *body, results=1, pure=True, meaning=None):
    given = tuple(ir.Var(f"result{k}", INT) for k in range(results))
    return ir.Function("helper", parameters, given, body, SPAN, pure=pure, meaning=meaning)


def test_fences_and_printing_stay():
    printing = at(ir.Print, ("lane ", "\n"), (LANE,)), at(ir.Print, ("",), ())
    assert lines(at(ir.Fence), at(ir.Barrier, "subgroup"), *printing) == [
        "pk.fence()",
        "pk.subgroup_barrier()",
        'print("lane ", pk.lane_id(), sep="")',
        'print(end="")',
    ]


def test_an_exchange_lands_in_its_variable_or_goes_if_nothing_reads_it():
    shuffle = at(ir.Exchange, "shuffle_xor", (LANE, ONE), TEMPORARY)
    assert lines(shuffle, at(ir.Assign, A, TEMPORARY), store(A)) == [
        "a: int32 = pk.shuffle_xor(pk.lane_id(), 1)",
        "out[1] = a",
    ]
    assert lines(shuffle, store(ONE)) == ["out[1] = 1"]


def test_the_parts_of_a_shuffled_tuple_land_unless_one_is_still_to_be_read(shown):
    text = """
        def kernel(x, out):
            a, b = x[0], x[1]
            a, b = pk.shuffle_up((a, b), 1)
            b, a = pk.shuffle_down((a, b), 1)
            out[0] = a + b
        """
    assert [line.strip() for line in shown(text).splitlines()[3:-1]] == [
        "a = pk.shuffle_up(a, 1)",
        "b = pk.shuffle_up(b, 1)",
        "shuffled: int32 = pk.shuffle_down(a, 1)",
        "shuffled_2: int32 = pk.shuffle_down(b, 1)",
        "b = shuffled",
        "a = shuffled_2",
    ]


@pytest.mark.parametrize(
    "reading",
    [
        at(ir.Exchange, "shuffle", (ONE, ONE), TEMPORARY),
        at(ir.Atomic, "load", ir.Element(OUT, (ONE,)), (), TEMPORARY),
    ],
)
def test_a_helper_that_exchanges_or_loads_atomically_is_no_expression(reading):
    helper = function((OUT,), reading, at(ir.Return, (TEMPORARY,)), pure=False)
    result = normalised(at(ir.Invoke, helper, (OUT,), (A,)), store(A))
    assert isinstance(result.function.body[0], ir.Invoke)


@pytest.mark.parametrize(("kind", "writable"), [("load", False), ("store", True)])
def test_only_an_atomic_load_leaves_its_array_read_only(kind, writable):
    operands, result = ((ONE,), None) if writable else ((), A)
    atomic = at(ir.Atomic, kind, ir.Element(OUT, (ONE,)), operands, result)
    [out] = normalised(atomic, at(ir.Print, ("", ""), (result or ONE,))).function.parameters
    assert out.type.writable is writable


def checks(result):
    bodies = (function.body for function in traversal.functions(result.function))
    statements = (s for body in bodies for s in traversal.statements(body))
    return sum(isinstance(s, ir.Invoke) and s.function.name == "report" for s in statements)


@pytest.mark.parametrize(
    "statement",
    [
        at(ir.Assign, A, CHECKED),
        at(ir.If, ir.Cast(CHECKED, Scalar.BOOL), ()),
        at(ir.Assign, A, ir.Call(function((A,), at(ir.Return, (ONE,))), (CHECKED,))),
        store(ir.Call(function((A,), at(ir.Return, (ONE,))), (CHECKED,))),
        at(
            ir.Assign,
            A,
            ir.Call(
                function(
                    (SOURCE,),
                    at(ir.Return, (ir.Element(SOURCE, (ir.Bounded(ONE, ONE, "a", 0, SPAN),)),)),
                ),
                (SOURCE,),
            ),
        ),
    ],
)
def test_an_index_is_checked_even_if_nothing_uses_the_element(statement):
    assert checks(normalised(statement)) == 1


def test_a_check_does_not_move_into_a_choice():
    choice = ir.Select(ir.Cast(LANE, Scalar.BOOL), TEMPORARY, ONE, INT)
    *_, test, report, leave, last = lines(at(ir.Assign, TEMPORARY, CHECKED), store(choice))
    assert (test, leave) == ("if uint32(pk.lane_id()) >= 1:", "return")
    assert report.startswith("report(") and last.startswith("out[1] = ")


def native(*, pure=True, varies=False, writable=False):
    array = ir.Var("array", Pointer(INT, Space.GLOBAL, writable))
    meaning = ir.Native(("peek(", array, ")"), is_expression=True, varies=varies)
    return function((array, A), pure=pure, meaning=meaning)


@pytest.mark.parametrize("writable", [False, True])
def test_vendor_code_keeps_its_parameters_and_writes_what_their_types_say(writable):
    result = normalised(at(ir.Invoke, native(pure=False, writable=writable), (OUT, ONE)))
    [call], [out] = result.function.body, result.function.parameters
    assert len(call.function.parameters) == 2
    assert out.type.writable is writable
    assert "# peek(array)" in emit(result, "python").text


def bounds_are(integers, node, position, low, high):
    tighter = (integers.is_between(node, position, *ends) for ends in [(low + 1,), (low, high - 1)])
    return integers.is_between(node, position, low, high) and not any(tighter)


def test_nothing_is_known_of_what_vendor_code_gives():
    remainder = ir.Op("floor_mod", (A, ONE), INT)
    choice = ir.Select(ir.Cast(LANE, Scalar.BOOL), ir.Call(native(), (SOURCE, ONE)), ONE, INT)
    integers = Integers(kernel(at(ir.Assign, A, choice), store(remainder)))
    assert bounds_are(integers, remainder, 0, *INT.bounds)


@pytest.mark.parametrize(("varies", "argument"), [(True, ONE), (False, LANE)])
def test_vendor_code_varies_by_itself_or_with_its_arguments(varies, argument):
    def waits_if(call):
        return at(ir.If, ir.Cast(call, Scalar.BOOL), (at(ir.Barrier),))

    normalised(waits_if(ir.Call(native(), (SOURCE, ONE))))
    with pytest.raises(CompileError, match="must reach this barrier"):
        normalised(waits_if(ir.Call(native(varies=varies), (SOURCE, argument))))


def test_a_wide_load_keeps_the_results_that_nothing_reads():
    elements = tuple(ir.Element(SOURCE, (replace(ONE, value=k),)) for k in range(2))
    load = function((SOURCE,), at(ir.Return, elements), results=2, meaning=ir.WideAccess("load", 2))
    result = normalised(at(ir.Invoke, load, (SOURCE,), (TEMPORARY, A)), store(A))
    assert len(traversal.functions(result.function)[0].results) == 2


def test_subgroup_ids_have_their_ranges():
    sum = ir.Op("add", (LANE, ir.Id("subgroup_size", 0, INT)), INT)
    product = ir.Op("mul", (ir.Id("subgroup_id", 0, INT), sum), INT)
    integers = Integers(replace(kernel(store(product)), group_size=(100,)))
    assert bounds_are(integers, sum, 0, 0, 63) and bounds_are(integers, sum, 1, 8, 64)
    assert bounds_are(integers, product, 0, 0, 12)
