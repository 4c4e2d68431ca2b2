"""IR by hand, for what the front end does not write."""

from polykern.transpiler.errors import Span
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space
from polykern.transpiler.specialisation import Reference

INT, FLOAT = Scalar.INT32, Scalar.FLOAT32
SPAN = Span("kernel.py", 1, 0, 4, "line")
ONE, HALF = ir.Literal(1, INT), ir.Literal(0.5, FLOAT)
OUT = ir.Var("out", Pointer(INT, Space.GLOBAL))
SOURCE = ir.Var("source", Pointer(INT, Space.GLOBAL, writable=False))
TILE = ir.Var("tile", Buffer(INT, Space.SHARED, (1,)))
A, LATER_A, K = ir.Var("a", INT, slot="a"), ir.Var("a", INT, slot="a"), ir.Var("k", INT)


def at(kind, *fields):
    return kind(*fields, span=SPAN)


def store(value, array=OUT):
    return at(ir.Store, ir.Element(array, (ONE,)), value)


def loop(*body, stop=ONE, direction=1):
    return at(ir.For, K, ONE, stop, ONE, direction, body)


def helper(*body, results=(), pure=True):
    return ir.Function("helper", (), results, body, SPAN, pure=pure)


def kernel(*body):
    function = ir.Function("kernel", (OUT, SOURCE), (), body, SPAN, pure=False)
    bindings = tuple(ir.Binding(Reference(var.name), "pointer") for var in function.parameters)
    return ir.Kernel(function, bindings, "kernel()", 1, (8,), INT, False, True)
