"""Every operation of the IR, on every type: it compiles everywhere, and means what NumPy's does."""

import functools
import itertools
import math
import random

import ml_dtypes
import numpy as np
import pytest

from polykern import targets
from polykern.backend import Address
from polykern.runtime.devices.opencl import backend as opencl
from polykern.targets.gpu.launches import Grid
from polykern.targets.metal.profile import MISSING
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Scalar
from tests.emulators import EMULATORS
from tests.support.vendors import CHECKS
from tests.targets.support import GPU_CHECKS, array, assert_compiles, kernel, let, op, store, text

INT32 = Scalar.INT32
ROWS = {name: row for name, row in OPERATIONS.items() if not row.plain}
NUMBERS = [type for type in Scalar if not type.is_complex]  # the IR has no operation on those
INTEGERS = [type for type in Scalar if type.is_integer]


def _by_item(function):
    def guarded(*items):
        try:
            return function(*items)
        except (ValueError, OverflowError):  # Python raises at a pole; those go unchecked
            return math.nan

    return lambda *arrays: np.array(list(map(guarded, *(a.tolist() for a in arrays))))


def _truncating_divide(a, b):
    return a / b if a.dtype.kind not in "iu" else (a - np.fmod(a, b)) // b


NUMPY_NAMES = """
    sub=subtract mul=multiply rem=fmod neg=negative bit_and=bitwise_and bit_or=bitwise_or
    bit_xor=bitwise_xor bit_not=invert shl=left_shift shr=right_shift lt=less le=less_equal
    gt=greater ge=greater_equal eq=equal ne=not_equal min=minimum max=maximum uniform=copy
    popcount=bitwise_count
"""
MEANINGS = {
    **{name: getattr(np, name) for name in ROWS if hasattr(np, name)},
    **{k: getattr(np, v) for k, v in (pair.split("=") for pair in NUMPY_NAMES.split())},
    **{n: _by_item(getattr(math, n)) for n in ("erf", "erfc", "lgamma", "remainder")},
    "tgamma": _by_item(math.gamma),
    "div": _truncating_divide,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "fma": lambda a, b, c: a * b + c,
    "clz": lambda a: 8 * a.itemsize - _by_item(int.bit_length)(a),
}


def evaluate(node, inputs):
    if isinstance(node, ir.Var):
        return inputs[node.name]
    if isinstance(node, ir.Literal):
        return np.full(len(inputs["a"]), node.value, node.type.dtype)
    operands = [evaluate(operand, inputs) for operand in traversal.operands(node)]
    match node:
        case ir.Cast():
            value = operands[0]
        case ir.Select():
            value = np.where(*operands)
        case ir.Op("bitcast"):
            value = operands[0].view(node.type.dtype)
        case ir.Op("shl" | "shr" as name):
            value = MEANINGS[name](operands[0], operands[1].astype(node.type.dtype))
        case ir.Op(name):
            value = MEANINGS[name](*operands)
    return value.astype(node.type.dtype)


def edge_values(type):
    if type is Scalar.BOOL:
        return [False, True]
    if type.is_float:
        limits = ml_dtypes.finfo(type.dtype)
        extremes = [float(limits.max), float(limits.tiny), math.inf, -math.inf, math.nan]
        return [0.0, -0.0, float(type.dtype.type(0.1)), 1.0, 1.5, -2.5, 7.25, *extremes]
    limits = np.iinfo(type.dtype)
    return [0, 1, 7, 100, limits.max, limits.max // 2 + 1, *([-1, -7, limits.min] * type.is_signed)]


def inputs_of(type):
    """`a` and `b`; a divisor `d`; a shift count `n`."""
    values = edge_values(type)
    if type.is_float:
        values = [0.25, 0.75, 1.5, -2.5, 7.25]
    elif type.is_signed and type.bits >= 32:  # whose overflow is unspecified
        values = [0, 1, -1, 7, -7, 100]
    a, b = np.array(list(itertools.product(values, values)), type.dtype).T.copy()
    counts = np.arange(len(a), dtype=np.int32) % 8
    return {"a": a, "b": b, "d": np.where(b == 0, np.ones_like(b), b), "n": counts}


def expressions_of(type, variables):
    a, b, d, n = variables
    small = ir.Literal(type.dtype.type(3).item(), type)
    for name, row in ROWS.items():
        if type.kind not in row.kinds or (type.is_half and not row.halves):
            continue
        if name == "bitcast":
            twins = [t for t in NUMBERS if t.bits == type.bits and t.is_float != type.is_float]
            yield from (ir.Op(name, (a,), twin) for twin in twins)
        elif row.result == "int32" and type.bits < 32:
            continue
        elif row.last != "same":
            yield from (op(name, a, n), op(name, small, n), op(name, a, ir.Literal(2, INT32)))
        else:
            yield op(name, *(a, d if row.effect == "division" else b, b)[: row.arity])
            if row.arity == 2 and type is not Scalar.BOOL:
                yield op(name, a, small)
    yield from (ir.Literal(value, type) for value in edge_values(type))
    yield from (
        ir.Cast(a, t) for t in NUMBERS if t is not type and not (type.is_float and t.is_unsigned)
    )
    if type.is_integer:
        yield from (ir.Literal(value, type, hexadecimal=True) for value in edge_values(type))
    if type.is_signed:
        yield op("shl", ir.Literal(-3, type), n)
    if type.is_unsigned or (type.is_signed and type.bits < 32):  # all of whose results are defined
        choices = random.Random(type.value)
        yield from (nested(choices, type, variables, 3) for _ in range(60))


def nested(choices, type, variables, depth):
    a, b, d, n = variables
    if depth == 0:
        return choices.choice([a, b])
    first, second = (nested(choices, type, variables, choices.randrange(depth)) for _ in "12")
    literal = ir.Literal(choices.choice(edge_values(type)[1:]), type)
    binary = choices.choice(["add", "sub", "mul", "bit_and", "bit_or", "bit_xor", "min", "max"])
    other = choices.choice([t for t in INTEGERS if t is not type])
    return choices.choice(
        [
            op(binary, first, second),
            op(binary, second, op(binary, first, literal)),
            op(choices.choice(["div", "rem"]), first, d),
            op(choices.choice(["shl", "shr"]), first, n),
            op(choices.choice(["neg", "bit_not", "abs"][: 2 + type.is_signed]), first),
            ir.Select(op(choices.choice(["lt", "eq"]), first, d), second, literal, type),
            ir.Cast(ir.Cast(first, other), type),
        ]
    )


def on_metal(expression):
    return not any(
        node.type is Scalar.FLOAT64 or (isinstance(node, ir.Op) and node.name in MISSING)
        for node in traversal.expressions(expression)
    )


@functools.cache
def table(type, metal=False):
    """A kernel that stores each expression in a row of the array for its type, and those rows."""
    inputs = inputs_of(type)
    variables = [ir.Var(name, Scalar.of(values.dtype)) for name, values in inputs.items()]
    rows = {}
    for expression in expressions_of(type, variables):
        if on_metal(expression) or not metal:
            rows.setdefault(expression.type, []).append(expression)
    used = {node for row in rows.values() for e in row for node in traversal.expressions(e)}
    sources = {var: array(f"{var.name}s", var.type, False) for var in variables if var in used}
    outputs = {result: array(f"{result}s", result) for result in rows}
    i = ir.Var("i", INT32)
    body = [let(i, ir.Id("global_id", 0, INT32))]
    body += [let(var, ir.Element(source, (i,))) for var, source in sources.items()]
    for result, expressions in rows.items():
        for row, expression in enumerate(expressions):
            start = ir.Literal(row * len(inputs["a"]), INT32)
            body.append(store(outputs[result], op("add", start, i), expression))
    return kernel([*sources.values(), *outputs.values()], body, f"of_{type}"), rows


def test_every_row_is_tried():
    tried = {getattr(e, "name", "") for t in NUMBERS for row in table(t)[1].values() for e in row}
    assert tried >= set(ROWS)


@pytest.mark.parametrize("check", GPU_CHECKS)
def test_every_operation_compiles(check):
    target = CHECKS[check].target
    metal = target == "metal"
    types = [type for type in NUMBERS if not (metal and type is Scalar.FLOAT64)]
    assert_compiles(check, {str(type): text(table(type, metal)[0], target) for type in types})


@functools.cache
def compiled_tables(kind):
    """A driver, and for each type that it has: the table's rows, plan and binary."""
    driver = (EMULATORS | {"opencl": opencl.BACKEND})[kind].open(0)
    metal = driver.target == "metal"
    tables = {t: table(t, metal) for t in NUMBERS if str(t) in driver.properties.dtypes}
    sources = [targets.emit(built, driver.target) for built, _ in tables.values()]
    built = zip(tables, sources, driver.compiler.compile(sources), strict=True)
    return driver, {t: (tables[t][1], source.plan, binary) for t, source, binary in built}


def run(driver, plan, binary, arrays, count):
    program, stream = driver.load(binary, plan), driver.create_stream(0)
    hosts = [arrays[p.reference.root].reshape(-1).view(np.uint8) for p in plan.parameters[:-1]]
    buffers = [Address(driver.allocate(host.size)) for host in hosts]
    for buffer, host in zip(buffers, hosts, strict=True):
        driver.upload(buffer, host, stream)
    grid = Grid.of(plan, (count,), driver.properties, program.max_group_size)
    program.launch([*buffers, np.int32(count)], grid.groups, grid.group_size, stream)
    for buffer, host in zip(buffers, hosts, strict=True):
        driver.download(host, buffer, stream)
    driver.synchronize(stream)


NEEDS = {"opencl": ["opencl"]} | {kind: backend.toolchains for kind, backend in EMULATORS.items()}
RUNS = [
    pytest.param(kind, t, marks=pytest.mark.needs(*toolchains))
    for kind, toolchains in NEEDS.items()
    for t in NUMBERS
    if (kind, t) != ("metal-emu", Scalar.FLOAT64)
]


@pytest.mark.parametrize(("kind", "type"), RUNS, ids=str)
def test_every_operation_means_what_numpy_does(kind, type):
    driver, tables = compiled_tables(kind)
    (rows, plan, binary), inputs = tables[type], inputs_of(type)
    count = len(inputs["a"])
    arrays = {f"{name}s": values for name, values in inputs.items()}
    arrays |= {f"{t}s": np.zeros((len(row), count), t.dtype) for t, row in rows.items()}

    run(driver, plan, binary, arrays, count)

    for result, expressions in rows.items():
        for actual, expression in zip(arrays[f"{result}s"], expressions, strict=True):
            with np.errstate(all="ignore"):
                expected = evaluate(expression, inputs)
            if result.is_half:  # NumPy's checks do not know a bfloat16's NaN
                actual, expected = actual.astype(np.float32), expected.astype(np.float32)
            if result.is_float and isinstance(expression, ir.Op):
                tolerance = 0 if result.is_half else 32 * np.finfo(result.dtype).eps
                np.testing.assert_allclose(
                    actual, expected, tolerance, tolerance, err_msg=str(expression)
                )
            else:
                np.testing.assert_array_equal(actual, expected, err_msg=str(expression))
