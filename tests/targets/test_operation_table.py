"""Each row of the table of operations is whole: `sim` gives it a meaning that its folding and its
bounds agree with, and every target spells it. `test_operations` has the GPUs' spellings."""

import ast
import itertools
import subprocess

import numpy as np
import pytest

from polykern.backend import Target
from polykern.runtime.devices.sim.arithmetic import MEANINGS
from polykern.runtime.devices.sim.lanes import Fault
from polykern.targets import registry
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.intervals import Interval
from polykern.transpiler.ir.operations import OPERATIONS, bounds_of
from polykern.transpiler.ir.types import Scalar
from tests.support.toolchains import TOOLCHAINS
from tests.targets.support import array, kernel, op, store, text

TYPES = [
    Scalar(name) for name in ["bool", "int32", "int64", "uint32", "uint64", "float32", "float64"]
]
SAMPLES = {"b": [False, True], "i": [-9, -1, 0, 2, 7], "u": [0, 1, 6, 13], "f": [-2.5, 0, 0.75, 3]}
IN_THE_INTERPRETER = {"uniform", "bitcast", "logical_and", "logical_or"}
PLAIN_C = """
{% macro prologue() %}
#include <stdbool.h>
#include <stdint.h>
{% endmacro %}
{% macro kernel(name, parameters, body) %}
void {{ name }}({{ parameters | join(", ", "declaration") }}) {
{{ body }}
}
{% endmacro %}
{% macro id() %}0{% endmacro %}
"""


def types_of(row):
    """The operands' types, for each type that it takes."""
    for type in (type for type in TYPES if type.kind in row.kinds):
        yield [*[type] * (row.arity - 1), type if row.last == "same" else Scalar.INT32]


def test_every_row_has_a_meaning():
    assert MEANINGS.keys() | IN_THE_INTERPRETER == OPERATIONS.keys()


@pytest.mark.parametrize("name", sorted(OPERATIONS.keys() - IN_THE_INTERPRETER))
def test_folding_and_bounds_agree_with_the_meaning(name):
    row, tried = OPERATIONS[name], 0
    for types in types_of(row):
        for values in itertools.product(*(SAMPLES[type.kind] for type in types)):
            operands = [np.array([v], t.dtype) for v, t in zip(values, types, strict=True)]
            with np.errstate(all="ignore"):
                try:
                    (meant,) = MEANINGS[name](*operands)
                except Fault:  # it has no meaning for these
                    continue
                tried += 1
                is_refused = row.last == "integer" and values[-1] < 0  # as a constant count
                if row.fold and not is_refused:
                    folded = row.fold(*(a[0] if types[0].is_float else a.item() for a in operands))
                    if meant.dtype.kind == "u":
                        folded %= 1 << 8 * meant.itemsize
                    np.testing.assert_allclose(float(folded), float(meant), 1e-6, err_msg=values)
            if meant.dtype.kind in "iu" and not types[0].is_float:
                ranges = [Interval(v, v) for v in values]
                low, high = bounds_of(name, ranges, Scalar.of(meant.dtype))
                assert low <= int(meant) <= high, values
    assert tried


def every_operation():
    """A kernel with each row that reaches a target, on each type."""
    arrays = {type: array(f"{type}s", type) for type in TYPES}
    body = []
    for name, row in OPERATIONS.items():
        for types in () if row.plain else types_of(row):
            places = (ir.Literal(k, Scalar.INT32) for k in range(row.arity))
            operands = [ir.Element(arrays[t], (k,)) for t, k in zip(types, places, strict=True)]
            if row.result == "any":
                twin = Scalar(f"{'uint' if types[0].is_float else 'float'}{types[0].bits}")
                value = ir.Op(name, tuple(operands), twin)
            else:
                value = op(name, *operands)
            body.append(store(arrays[value.type], ir.Literal(3 + len(body), Scalar.INT32), value))
    return kernel(list(arrays.values()), body)


@pytest.mark.needs("gcc")
@pytest.mark.parametrize("name", ["cpu", "plain"])
def test_gnu_c_spells_every_row(name, monkeypatch, tmp_path):
    """As the cpu target does, and as a plug-in does by default."""
    target = Target(contract_version=1, extension=".c", template=PLAIN_C)
    monkeypatch.setattr(registry, "entry_points", lambda group: {"plain": []})
    monkeypatch.setattr(registry, "load_target", lambda name: target)
    (source := tmp_path / "every.c").write_text(text(every_operation(), name))
    flags = ["-fsyntax-only", "-Wimplicit", "-Wconversion", "-Wno-sign-conversion"]
    done = subprocess.run([TOOLCHAINS["gcc"], *flags, source], capture_output=True, text=True)
    # A warning shows a built-in that does not exist, or that would cut a 64-bit operand short.
    warnings = [each for each in done.stderr.split("warning:") if "unsigned char" not in each]
    assert done.returncode == 0 and "__builtin_" not in "".join(warnings), done.stderr


def test_the_python_view_calls_only_functions_that_exist():
    source, names = text(every_operation(), "python"), {}
    exec(source, names)
    called = {ast.unparse(n.func) for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Call)}
    assert "pk.popcount" in called and all(callable(eval(name, names)) for name in called)
