from dataclasses import replace

import black
import numpy as np
import pytest

import polykern as pk
from polykern.targets import emit
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.pipeline import room_to_recurse
from tests.support.helpers import load_module
from tests.support.random_kernels.styles import INTEGERS
from tests.support.random_kernels.writer import numbered
from tests.transpiler.passes import building, interpreter


@pytest.mark.filterwarnings("ignore:overflow encountered")  # unsigned integers wrap
@pytest.mark.parametrize("number", range(100, 106))
def test_the_python_form_computes_what_the_ir_does(number, tmp_path, monkeypatch):
    # The form's pointers are slices, which cannot reach backwards.
    program = numbered(replace(INTEGERS, weights=INTEGERS.weights | {"view": 0}), number)
    kernel = program.translated()
    emitted = emit(kernel, "python")
    function = load_module(tmp_path, emitted.text).kernel_.__wrapped__

    def passed(parameter, value):
        if parameter.part == "pointer":
            return value.reshape(-1)
        return np.int32(value.shape[parameter.axis] if parameter.part == "shape" else value)

    monkeypatch.setattr(pk, "global_size", lambda axis: np.int32(interpreter.GLOBAL_SIZE))
    expected, arguments = program.named_data(), program.named_data()
    for global_id in range(interpreter.GLOBAL_SIZE):
        interpreter.run(kernel, expected, global_id)
        monkeypatch.setattr(pk, "global_id", lambda axis, value=global_id: np.int32(value))
        function(*(passed(p, arguments[p.reference.root]) for p in emitted.plan.parameters))
    np.testing.assert_equal(arguments, expected)


def test_it_is_formatted_and_each_line_maps_to_its_source(normalised):
    long = " + ".join(f"x[n + {k}]" for k in range(1, 16))
    kernel = normalised(f"def kernel(x, out, n):\n    if n > 0:\n        out[0] = {long}\n")
    emitted = emit(kernel, "python")
    assert black.format_str(emitted.text, mode=black.Mode(line_length=100)) == emitted.text
    lines = dict(zip(emitted.text.splitlines(), emitted.source_map, strict=True))
    first = kernel.function.span.line
    assert lines["import polykern as pk"] is None
    assert lines["    if n > 0:"][1] == first + 1
    assert lines["            + x[n + 15]"][1] == first + 2


def test_our_names_make_way_for_the_users(normalised, tmp_path):
    kernel = normalised("""
        from builtins import range as count
        from polykern import global_id

        def kernel(out, n):
            pk, int32, range, Pointer = global_id(), n + 1, n + 2, n + 3
            for k in count(range):
                out[pk] += int32 * Pointer
        """)
    text = emit(kernel, "python").text
    assert "pk: int32_ = pk_.global_id(0)" in text
    assert "in range_(range):" in text
    assert load_module(tmp_path, text).range_ is range


@pytest.mark.parametrize("docstring", ['ends in "quotes"', 'has """ and \\n and \\', "a\n\nb\x0cc"])
def test_a_docstring_and_a_comment_stay_text(docstring, normalised, tmp_path):
    kernel = normalised(f"def kernel(out):\n    {docstring!r}\n    unused = 1  # coding: x \\\n")
    text = emit(kernel, "python").text
    assert text.endswith("    # coding: x \\\n    pass\n")
    kept = load_module(tmp_path, text).kernel_.__doc__
    assert kept.split() == docstring.replace("\x0c", "<U+000C>").split()


def test_nesting_past_pythons_own_limit_is_refused():
    value = building.ONE
    for _ in range(250):
        value = ir.Op("abs", (value,), building.INT)
    with room_to_recurse(), pytest.raises(pk.UnsupportedError, match="more deeply than Python"):
        emit(building.kernel(building.store(value)), "python")
