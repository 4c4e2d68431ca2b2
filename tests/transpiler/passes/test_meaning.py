"""No pass changes what a kernel computes, and each leaves IR that verifies."""

import copy

import pytest

from polykern.conformance._kernels import CASES
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.analysis.uniformity import Level, uniformity
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.verify import verify
from polykern.transpiler.passes.declare import declare
from polykern.transpiler.passes.rebindings import merge_rebindings
from tests.transpiler.passes import interpreter
from tests.transpiler.passes.programs import Program, launches


def result(kernel, arguments, global_id):
    arguments = copy.deepcopy(arguments)
    interpreter.run(kernel, arguments, global_id)
    return arguments


@pytest.mark.parametrize("seed", range(12))
def test_random_kernels_keep_their_meaning(seed, normalised, stages):
    merged = merge_rebindings(normalised(Program(seed).text))
    verify(merged, normalised=True)
    raw, *later = stages
    compared = 0
    for arguments, global_id in launches(seed):
        try:
            expected = result(raw, arguments, global_id)
        except interpreter.Unspecified:  # the kernel's own doing; no pass may add any
            continue
        for kernel in (*later, merged):
            assert result(kernel, arguments, global_id) == expected
        compared += 1
    assert compared


class Constants(list):
    """An array that ignores stores, which between work-items would be races."""

    def __setitem__(self, index, value):
        pass


@pytest.mark.parametrize("seed", range(200, 208))
def test_what_is_called_uniform_is_the_same_for_every_work_item(seed, normalised):
    kernel = normalised(Program(seed).text)
    levels = uniformity(kernel.function, None)
    given, _ = next(launches(seed))
    arguments = {name: value if name == "n" else Constants(value) for name, value in given.items()}

    def uniform_part(global_id):
        return [
            (
                id(statement),
                [variables[v] for v in variables_read(statement) if not levels.level(v)],
            )
            for statement, variables in interpreter.run(kernel, arguments, global_id)
            if levels.control(statement) is Level.GROUP
        ]

    first, *others = map(uniform_part, range(6))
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
