"""A workload as a loop with no polykern in it, for plain Python or for numba to run."""

import ast
import functools
import inspect
import types
from collections.abc import Callable

import numpy as np

import polykern as pk
from benchmarks.wide.workload import Call, Workload


class Python:
    """Runs the text as it is. NumPy's scalars give it the types that it has in a kernel."""

    def __init__(self) -> None:
        self.names = {"prange": range, "pk": types.SimpleNamespace(private=np.empty)}
        self.float = float

    def helper(self, function: Callable) -> Callable:
        return function

    def loop(self, function: Callable) -> Callable:
        return np.errstate(over="ignore")(function)  # hashes wrap


class _Rewriter(ast.NodeTransformer):
    """Gives float literals the runner's type, and spells out wide accesses of 1-D arrays."""

    def visit_Constant(self, node):
        return _expression(f"float({node.value})") if isinstance(node.value, float) else node

    def visit_Call(self, node):
        self.generic_visit(node)
        if ast.unparse(node.func) != "pk.load_vec":
            return node
        array, start, count = node.args
        return _expression(_elements(array, start, count.value))

    def visit_Expr(self, node):
        self.generic_visit(node)
        if not ast.unparse(node).startswith("pk.store_vec("):
            return node
        array, start, values = node.value.args
        targets = _elements(array, start, len(values.elts))
        return ast.parse(f"{targets} = {ast.unparse(values)}").body[0]


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _elements(array: ast.expr, start: ast.expr, count: int) -> str:
    return ", ".join(f"{ast.unparse(array)}[{ast.unparse(start)} + {k}]" for k in range(count))


def _definition(function: Callable) -> ast.FunctionDef:
    definition = _Rewriter().visit(ast.parse(inspect.getsource(function)).body[0])
    definition.decorator_list = []
    return definition


def _define(definition: ast.FunctionDef, module: dict, runner) -> Callable:
    """The function, in a copy of its module whose helpers and floats are the runner's."""
    names = {"float": runner.float, **runner.names}
    used = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
    for name in used & module.keys() - names.keys():
        value = module[name]
        if inspect.isfunction(value):
            value = runner.helper(_define(_definition(value), value.__globals__, runner))
        names[name] = runner.float(value) if isinstance(value, float) else value
    exec(ast.unparse(definition), names)
    return names[definition.name]


def _over_range(kernel: Callable, runner) -> Callable:
    """Calls the kernel's body for each id. Its first statement must be the one that takes those."""
    definition = _definition(kernel)
    ids = ast.unparse(definition.body.pop(0).targets[0]).strip("()").split(", ")
    parameters = ", ".join(parameter.arg for parameter in definition.args.args)
    definition.args.args[:0] = map(ast.arg, ids)
    names = {"item": runner.helper(_define(definition, kernel.__globals__, runner)), **runner.names}
    lines = [f"def loop(ndrange, {parameters}):"]
    lines += [
        f"for {name} in {'range' if axis else 'prange'}(ndrange[{axis}]):"
        for axis, name in enumerate(ids)
    ]
    lines.append(f"item({', '.join(ids)}, {parameters})")
    exec("\n".join(" " * depth + line for depth, line in enumerate(lines)), names)
    return names["loop"]


@functools.cache
def _loop(kernel: pk.Kernel, own: Callable | None, runner) -> Callable:
    if own:
        return runner.loop(_define(_definition(own), own.__globals__, runner))
    return runner.loop(_over_range(inspect.unwrap(kernel), runner))


def as_loop(workload: Workload, call: Call, runner) -> Callable[[], None]:
    """Gives a function that does to the call's arrays what its launch would."""

    def passed(argument):
        if isinstance(argument, np.ndarray) and argument.dtype in (pk.float16, pk.bfloat16):
            return argument.view(np.uint16)
        return runner.float(argument) if isinstance(argument, float) else argument

    arguments = list(map(passed, call.arguments))
    if not workload.loop:
        arguments.insert(0, tuple(np.atleast_1d(call.launch["ndrange"]).tolist()))
    return functools.partial(_loop(workload.kernel, workload.loop, runner), *arguments)
