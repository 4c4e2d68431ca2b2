"""No pass changes what a kernel computes, and each leaves IR that verifies."""

from dataclasses import replace

import numpy as np
import pytest

from polykern.conformance._kernels import CASES
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.analysis.uniformity import Level, uniformity
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.verify import verify
from polykern.transpiler.passes.declare import declare
from polykern.transpiler.passes.rebindings import merge_rebindings
from tests.support.random_kernels.styles import INTEGERS
from tests.support.random_kernels.writer import numbered
from tests.transpiler.passes import interpreter


def result(kernel, program, global_id):
    arguments = program.named_data()
    interpreter.run(kernel, arguments, global_id)
    return {name: np.asarray(value).tolist() for name, value in arguments.items()}


@pytest.mark.parametrize("number", range(16))
def test_random_kernels_keep_their_meaning(number, stages):
    program = numbered(INTEGERS, number)
    merged = merge_rebindings(program.translated())
    verify(merged, normalised=True)
    raw, *later = stages
    for global_id in range(interpreter.GLOBAL_SIZE):
        with_other_data = replace(program, seed=global_id)
        expected = result(raw, with_other_data, global_id)
        for kernel in (*later, merged):
            assert result(kernel, with_other_data, global_id) == expected


@pytest.mark.parametrize("number", range(200, 208))
def test_what_is_called_uniform_is_the_same_for_every_work_item(number):
    program = numbered(INTEGERS, number)
    kernel, arguments = program.translated(), program.named_data()
    levels = uniformity(kernel.function, None)
    for value in arguments.values():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False  # so that no work-item sees another's stores

    def uniform_part(global_id):
        return [
            (
                id(statement),
                [variables[v] for v in variables_read(statement) if not levels.level(v)],
            )
            for statement, variables in interpreter.run(kernel, arguments, global_id)
            if levels.control(statement) is Level.GROUP
        ]

    first, *others = map(uniform_part, range(interpreter.GLOBAL_SIZE))
    assert first
    assert all(other == first for other in others)


@pytest.mark.parametrize("name", CASES)
def test_the_corpus_verifies_after_each_pass(name, stages):
    compile(CASES[name].source("python"), name, "exec")
    kernel = stages[-1]
    verify(kernel, normalised=True)
    verify(merge_rebindings(kernel), normalised=True)
    for function in traversal.functions(kernel.function):
        assert repr(declare(function).body) == repr(function.body)
