"""Builds IR by hand, to reach what no one Python kernel would."""

import pytest

from polykern import targets
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Pointer, Scalar, Space
from polykern.transpiler.specialisation import Reference
from tests import emulators  # noqa: F401
from tests.support.vendors import CHECKS, complaints

GPUS = ("cuda", "hip", "sycl", "metal", "opencl")
GPU_CHECKS = [
    pytest.param(name, marks=pytest.mark.needs(CHECKS[name].toolchain))
    for name in ("nvrtc", "hiprtc-cdna", "icpx", "metal", "opencl")
]
# Between them: C and C++, halves as bits and as the language's own, and address spaces.
RUNNERS = [
    "cpu",
    pytest.param("opencl", marks=pytest.mark.needs("opencl")),
    pytest.param("metal-emu", marks=pytest.mark.needs("clang")),
]
SPAN = Span("kernels.py", 1, 0, 1, "")


def op(name, *operands):
    result = OPERATIONS[name].result
    return ir.Op(name, operands, operands[0].type if result == "same" else Scalar(result))


def array(name, element, writable=True):
    return ir.Var(name, Pointer(element, Space.GLOBAL, writable))


def store(array, index, value):
    return ir.Store(ir.Element(array, (index,)), value, span=SPAN)


def let(var, value):
    return ir.Assign(var, value, "const", span=SPAN)


def function(name, parameters, body, results=(), **details):
    return ir.Function(name, tuple(parameters), tuple(results), tuple(body), SPAN, **details)


def kernel(parameters, body, name="example"):
    bindings = tuple(
        ir.Binding(Reference(var.name), "pointer" if isinstance(var.type, Pointer) else "value")
        for var in parameters
    )
    root = function(name, parameters, body)
    return ir.Kernel(root, bindings, f"{name}()", 1, None, Scalar.INT32, False, True)


def text(kernel, target):
    return targets.emit(kernel, target).text


def assert_compiles(check, texts):
    logs = complaints(check, texts)
    assert not logs, "\n".join(f"--- {name}\n{log}" for name, log in logs.items())
