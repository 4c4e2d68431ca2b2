import pytest

from polykern.targets.names import Names
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Scalar, Space
from tests.support.vendors import CHECKS, complaints
from tests.targets.support import (
    GPU_CHECKS,
    SPAN,
    array,
    assert_compiles,
    function,
    kernel,
    let,
    op,
    store,
    text,
)

INT, FLOAT = Scalar.INT32, Scalar.FLOAT32
ONE = ir.Literal(1, INT)
KEPT = "step length dot index y1 gamma exp min _ _tmp M_SUN E example"
RESERVED = "kernel half double float4 M_PI NAN unix I EDOM threadIdx local device this"


def names_of(*variables):
    names = Names(function("example", [], [let(var, ONE) for var in variables]))
    return [names[var] for var in variables]


def helper(name, *types, **details):
    parameters = [ir.Var("x", type) for type in types]
    body = [ir.Return((parameters[0],), span=SPAN)]
    return function(name, parameters, body, [ir.Var("result", types[0])], **details)


def calling(*helpers, variables=()):
    calls = [ir.Invoke(callee, (), span=SPAN) for callee in helpers]
    return Names(function("example", variables, calls))


@pytest.mark.parametrize("name", KEPT.split())
def test_a_variable_keeps_its_name(name):
    assert names_of(ir.Var(name, INT)) == [name]


@pytest.mark.parametrize("name", RESERVED.split())
def test_a_reserved_name_gets_an_underscore(name):
    assert names_of(ir.Var(name, INT)) == [f"{name}_"]


def test_names_of_the_implementation_lose_their_underscores():
    variables = [ir.Var(name, INT) for name in ("__shared__", "_Bool", "__", "__1", "__int")]
    assert names_of(*variables) == ["shared", "Bool", "v", "v1", "int_"]


def test_a_changed_name_is_none_of_the_users():
    variables = [ir.Var(name, INT) for name in ("half", "half_", "x", "x", "x_2")]
    assert names_of(*variables) == ["half_2", "half_", "x", "x_3", "x_2"]


def test_a_generated_name_gives_way():
    ours, theirs = ir.Var("a_shape0", INT, generated=True), ir.Var("a_shape0", INT)
    assert names_of(ours, theirs) == ["tmp", "a_shape0"]


def test_a_variable_never_hides_a_function_that_is_called():
    exp, expf = ir.Var("exp", FLOAT), ir.Var("expf", FLOAT)
    names = Names(function("example", [exp], [let(expf, op("exp", exp))]))
    assert {names[exp], names[expf]}.isdisjoint({"exp", "expf"})


def test_sibling_scopes_reuse_a_name_and_nested_ones_do_not():
    first, inner, second = (ir.Var("k", INT) for _ in range(3))

    def loop(counter, *body):
        return ir.For(counter, ONE, ONE, ONE, 1, body, span=SPAN)

    names = Names(function("example", [], [loop(first, loop(inner)), loop(second)]))
    assert [names[first], names[inner], names[second]] == ["k", "k_2", "k"]


def test_specialisations_are_named_by_what_differs():
    helpers = [helper("lerp", INT, FLOAT), helper("lerp", INT, Scalar.FLOAT64), helper("one", INT)]
    names = calling(*helpers)
    assert [names[h] for h in helpers] == ["lerp_float32", "lerp_float64", "one"]


def test_functions_that_differ_in_no_type_are_numbered():
    helpers = [helper("<lambda>", INT), helper("<lambda>", INT), helper("example", INT)]
    names = calling(*helpers)
    assert [names[h] for h in helpers] == ["lambda_", "lambda_2", "example_2"]


def test_the_prelude_gives_way():
    ours, theirs = helper("floor_div", INT, prelude=True), ir.Var("floor_div", INT)
    names = calling(ours, variables=[theirs])
    assert (names[theirs], names[ours]) == ("floor_div", "floor_div_2")


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("größe", "groesse"),
        ("Übergänge", "Uebergaenge"),
        ("café", "cafe"),
        ("Δt", "Deltat"),
        ("温度", "u6e29u5ea6"),
        ("main", "main_"),
        ("_f", "f"),
    ],
)
def test_a_helpers_name_is_ascii_and_not_the_librarys(name, symbol):
    callee = helper(name, INT)
    assert calling(callee)[callee] == symbol


AWKWARD = """
    kernel half double float4 uint M_PI M_PI_F NAN unix linux I E EOF errno stdin FLT_MAX
    INT_MAX größe 温度 αβ имя ǆ नाम _ _x __y _Z step dot length select normalize clamp mix min
    max abs exp y0 y1 j1 gamma index time clock random signal div round main array vec fast
    precise metal sycl std item queue range handler args global_id barrier warpSize
    threadIdx get_global_id as_int restrict sampler texture transpose distance sign rotate
    atomic_add ndrange T global local constant signbit
"""


def _in_every_role(role):
    """A kernel in which each awkward name is a variable, a constant, a helper or an array."""
    out, body = array("out", INT), []
    for index, name in enumerate(AWKWARD.split()):
        match role:
            case "variable":
                value = ir.Var(name, INT)
                body.append(let(value, op("max", ir.Id("global_id", 0, INT), ONE)))
            case "constant":
                value = ir.Constant(name, ONE)
            case "helper":
                value = ir.Call(helper(name, INT), (ONE,))
            case "array":
                var = ir.Var(name, Buffer(INT, Space.SHARED, (2,)))
                body += [ir.Allocate(var, (ir.Literal(2, INT),), span=SPAN), store(var, ONE, ONE)]
                value = ir.Element(var, (ir.Element(out, (ONE,)),))
        body.append(store(out, ir.Literal(index, INT), value))
    return kernel([out], body, "größe")


@pytest.mark.parametrize("check", GPU_CHECKS)
def test_awkward_names_compile(check):
    target = CHECKS[check].target
    roles = ("variable", "constant", "helper", "array")
    if target == "sycl":  # one text, since a batch's namespaces would hide a clash at file scope
        roles = ("constant",)
    texts = {role: text(_in_every_role(role), target) for role in roles}
    assert_compiles(check, texts)


@pytest.mark.needs("nvrtc")
def test_nvrtc_is_why_names_are_ascii():
    source = 'extern "C" __global__ void k(int* größe) { *größe = 1; }'
    assert "unrecognized token" in complaints("nvrtc", {"k": source})["k"]
