"""Every pair of kinds of value gets the type that `promotion` works out for it."""

import itertools
import random

import numpy as np
import pytest

import polykern as pk
from tests.support.random_kernels.expressions import Expressions
from tests.support.random_kernels.programs import Program, spelled
from tests.support.random_kernels.promotion import BOOL, NAMES, Kind, NoCommonType, Rules
from tests.support.random_kernels.scopes import Expr, stored
from tests.support.random_kernels.styles import MIXED

DEFAULTS = [Rules(), Rules("int64", "float64")]


def operands(rules: Rules) -> dict[str, Kind]:
    """By name, as the kernel of `types_of` has them."""
    weak = {"flag": "bool", "whole": "int", "fraction": "float", "wave": "complex"}
    weak |= {"3": "int", "0.5": "float"}
    kinds = {f"a_{name}": Kind(name) for name in NAMES} | {"i": rules.index}
    return kinds | {text: rules.weak(family) for text, family in weak.items()}


def types_of(expressions: list[str], rules: Rules) -> list[str]:
    lines = ["def kernel(out, flag, whole, fraction, wave):", "i = pk.global_id() + 1"]
    lines += [f"a_{name} = {spelled(name)}(i + 1)" for name in NAMES]
    lines += [f"out[{k}] = code(pk.typeof({text}))" for k, text in enumerate(expressions)]
    code = ["def code(type):"]
    code += [f"if type == {spelled(name)}: return {k}" for k, name in enumerate(NAMES)]
    text = "\n".join("\n    ".join(function) for function in (code, lines))
    options = {
        "index_type": np.dtype(rules.index_type),
        "default_float": np.dtype(rules.default_float),
    }
    kernel = pk.kernel(pk.kernel_from_source(text, "kernel"), **options)
    out = np.zeros(len(expressions), np.int8)
    kernel(out, True, 2, 1.5, 1j, ndrange=1, device="sim")
    return [NAMES[k] for k in out]


def check(rules: Rules, expected: dict[str, Kind]) -> None:
    got = dict(zip(expected, types_of(list(expected), rules), strict=True))
    assert got == {text: kind.held for text, kind in expected.items()}


def pairs(rules: Rules, form: str, rule, families: str) -> dict[str, Kind]:
    expected = {}
    chosen = [item for item in operands(rules).items() if item[1].family in families]
    for (a, first), (b, second) in itertools.product(chosen, repeat=2):
        try:
            expected[form.format(a, b)] = rule(first, second)
        except NoCommonType:
            continue
    return expected


@pytest.mark.parametrize("rules", DEFAULTS, ids=str)
def test_sums_and_quotients(rules):
    check(rules, pairs(rules, "{} + {}", rules.arithmetic, "bool int float complex"))
    check(rules, pairs(rules, "{} / {}", rules.quotient, "bool int float"))


@pytest.mark.parametrize("form", ["{} if i else {}", "min({}, {})"])
def test_joins(form):
    check(Rules(), pairs(Rules(), form, Rules().join, "bool int float"))


def test_operators_of_integers():
    rules = Rules()
    check(rules, pairs(rules, "{} & {}", rules.join, "bool int"))
    check(rules, pairs(rules, "{} % {}", rules.arithmetic, "bool int"))
    check(rules, pairs(rules, "{} >> {}", lambda a, _: rules.counted(a), "bool int"))


@pytest.mark.parametrize("rules", DEFAULTS, ids=str)
def test_what_stays_weak_or_an_index(rules):
    """A result's strength shows in what it becomes with a third operand."""
    kinds, expected = operands(rules), {}
    few = ["flag", "a_bool", "whole", "3", "fraction", "i"]
    for a, b, c in itertools.product(few, few, ["a_int8", "a_uint32", "a_float16"]):
        first = rules.arithmetic(kinds[a], kinds[b])
        expected[f"({a} * {b}) + {c}"] = rules.arithmetic(first, kinds[c])
    check(rules, expected)


@pytest.mark.parametrize("rules", DEFAULTS, ids=str)
def test_functions_of_one_number(rules):
    expected = {}
    for text, kind in operands(rules).items():
        if kind.family in ("int", "float"):
            is_wide = kind.bits == 64 and kind.strength == "typed"
            expected[f"np.sqrt({text})"] = rules.quotient(kind, kind)
            expected[f"-{text}"] = expected[f"abs({text})"] = kind
            expected[f"{text} < 1"] = BOOL
            expected[f"float({text})"] = Kind("float64" if is_wide else rules.default_float)
    expected |= {"int(a_int64)": Kind("int64"), "round(a_float64)": Kind("int64")}
    check(rules, expected | {"int(a_float32)": rules.index, "round(a_int8)": rules.index})


@pytest.mark.parametrize("signed", ["int8", "int16", "int32", "int64"])
def test_a_signed_value_and_a_uint64_need_a_cast(signed):
    with pytest.raises(NoCommonType):
        Rules().arithmetic(Kind(signed), Kind("uint64"))
    with pytest.raises(pk.CompileError, match="cast"):
        types_of([f"a_{signed} + a_uint64"], Rules())


@pytest.mark.parametrize("form", ["_choice", "_division"])
@pytest.mark.parametrize(("name", "n"), [("uint32", -5), ("uint8", -5), ("int8", 300)])
def test_the_generator_writes_no_int_that_fails_to_fit(form, name, n):
    writer = Expressions(random.Random(0), MIXED, Rules(), [Kind(name)])
    pair = Expr("implied_int32(n)", Rules().weak("int"), abs(n)), stored("x[0]", Kind(name))
    writer.operands, writer.condition = lambda *_, **__: pair, lambda _: "x[0] > 0"
    value = getattr(writer, form)(None, "int", 1).text
    assert_means_its_casts(value, name, n)


def test_the_generator_casts_what_a_known_condition_chooses():
    writer = Expressions(random.Random(0), MIXED, Rules(), [Kind("uint8")])
    byte = stored("x[0]", Kind("uint8"))
    pairs = iter([(byte, writer.constant(255)), (byte, writer.constant(5))])
    writer.operands = lambda *_: next(pairs)
    writer.pick = lambda *choices: ">" if ">" in choices else choices[0]
    writer.condition = lambda scope: writer._comparison(scope, "bool", 1).text
    assert_means_its_casts(f"{writer._choice(None, 'int', 1).text} ** 5", "uint8", 0)


def assert_means_its_casts(value, name, n):
    program = Program(f"def kernel(x, n):\n    x[1] = {value}\n", [], {})
    expected, got, module = np.array([3, 0], name), np.array([3, 0], name), {}
    exec(program.source(explicit=True), module)
    module["kernel"](expected, n)
    program.kernel()(got, n, ndrange=1, device="sim")
    assert got[1] == expected[1] != 0
