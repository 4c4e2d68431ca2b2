import textwrap

import pytest

from polykern import targets
from polykern.targets import emit
from polykern.transpiler import passes, pipeline
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.ir.verify import verify
from polykern.transpiler.specialisation import ArrayArgument, ScalarArgument, Specialisation
from tests.support.helpers import load_module

INTS = ArrayArgument(Scalar.INT32, 1)
# A parameter's name gives its type.
ARGUMENTS = {
    **dict.fromkeys(("x", "y", "out"), INTS),
    **dict.fromkeys(("n", "m"), ScalarArgument(Scalar.INT32)),
    "grid": ArrayArgument(Scalar.INT32, 2),
    "floats": ArrayArgument(Scalar.FLOAT32, 1),
}


@pytest.fixture
def stages(monkeypatch):
    """Every kernel that goes into or comes out of a pass, each verified."""
    seen = []
    unverified = passes.passes

    def record(kernel):
        verify(kernel)
        seen.append(kernel)
        return kernel

    def verified(*arguments):
        return [record, *(step for each in unverified(*arguments) for step in (each, record))]

    monkeypatch.setattr(passes, "passes", verified)
    return seen


@pytest.fixture
def normalised(tmp_path, stages):
    """Compiles the function called `kernel` in a text."""

    def compile(text, target="cpu", **options):
        imports = "import numpy as np\nimport polykern as pk\n"
        function = load_module(tmp_path, imports + textwrap.dedent(text)).kernel
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        specialisation = Specialisation(tuple(ARGUMENTS[name] for name in names), **options)
        kernel = pipeline.transpile(function, specialisation, targets.profile(target)).kernel
        verify(kernel, normalised=True)
        return kernel

    return compile


@pytest.fixture
def shown(normalised):
    """The normalised form, from its first function on."""

    def show(text, **options):
        source = emit(normalised(text, **options), "python").text
        return source[source.index("\ndef ") + 1 :]

    return show
