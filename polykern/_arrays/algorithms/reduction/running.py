"""Runs a reduction of `f` over operands that broadcast, or shows its main kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from polykern._arrays.algorithms.reduction.rules import Recipe, Rule, Terms
from polykern._arrays.algorithms.reduction.scheduling import Machine, Operand, Pass, Totals, plan
from polykern._arrays.callables import blame
from polykern._arrays.dtypes import has_float64
from polykern._arrays.elementwise.launching import assign
from polykern._arrays.errors import ArrayError, ArrayTypeError
from polykern._arrays.gpu_sizes import WIDEST_ACCESS, floor_power
from polykern._arrays.inference import infer
from polykern._arrays.kernels.combiners import greatest, least
from polykern._arrays.kernels.elementwise import identity
from polykern._arrays.kernels.reduce import Steps
from polykern._arrays.operands import Call, is_scalar
from polykern._arrays.shapes import Local, broadcast_strides, common_shape, normal_axes, restrided
from polykern.runtime.devices import Device
from polykern.runtime.launch.arguments import as_array
from polykern.runtime.memory.storage import View
from polykern.runtime.memory.windows import Axes
from polykern.transpiler.errors import CompileError
from polykern.transpiler.specialisation import ARRAYS

if TYPE_CHECKING:
    from polykern.transpiler.ir import nodes as ir
    from polykern.transpiler.profile import Profile

USUAL_GPU = Machine(group_size=256, subgroup_size=32)


def run(
    recipe: Recipe,
    f: Any,
    values: Sequence[Any],
    axis: Any = None,
    keepdims: bool = False,
    out: Any = None,
    device: Any = None,
) -> Any:
    """Reduces `f(*values)`, or with None for `f`, the one value itself."""
    call = Call(*values, device=device, out=out, scalars=f is not None)

    def new_job() -> _Job:
        has_doubles = has_float64(call.device)
        return _Job(recipe, f, call.operands, axis, has_doubles, call.out_dtype)

    job = new_job()
    if captured := [*job.captured, *job.rule.captured]:
        call.reads(captured)
        job = new_job()  # the call may have moved to their device
    rule, shape = job.rule, job.result_shape(keepdims)
    result = call.result(shape, rule.result, casting="unsafe")  # as NumPy's reductions do
    if job.length == 0:
        assign(result, np.array(rule.empty, rule.result)[()], call.device)
    elif result.size:
        operands = job.operands
        for number, each in enumerate(job.passes(_machine(call.device, rule.kind.itemsize))):
            results = _placed(result, each) if each.places else call.empty(each.results, rule.kind)
            arguments = job.arguments(each, operands, results, first=number == 0)
            try:
                each.kernel(*arguments, **each.launch, device=call.device)
            except CompileError as error:
                blame(error, rule.op)
                raise
            operands = [results]
    return call.give(result) if shape or keepdims or out is not None else call.give_scalar(result)


def translate(
    profile: Profile, recipe: Recipe, f: Any, values: Sequence[Any], axis: Any = None
) -> ir.Kernel:
    """The kernel of the first pass, which reads the operands. They are arrays and scalars."""
    operands = [x if is_scalar(x) else as_array("array", x) for x in values]
    job = _Job(recipe, f, operands, axis, profile.has_float64)
    if 0 in job.shape:
        raise ArrayError("no kernel reduces an empty array: pass one that has elements")
    first = job.passes(None if profile.serial_subgroup_width else USUAL_GPU)[0]
    if first.places:
        results = _placed(np.empty(job.result_shape(False), job.rule.result), first)
    else:
        results = np.empty(first.results, job.rule.kind)
    arguments = job.arguments(first, job.operands, results, first=True)
    return first.kernel._translate(profile, tuple(arguments), first.launch)


class _Job:
    def __init__(
        self,
        recipe: Recipe,
        f: Any,
        operands: list[Any],
        axis: Any,
        has_doubles: bool,
        out: Any = None,
    ) -> None:
        self.f = f or identity
        self.operands = operands
        self.arrays = [x for x in operands if isinstance(x, ARRAYS)]
        if not self.arrays:
            raise ArrayTypeError("a reduction needs an array to reduce")
        self.shape = common_shape([x.shape for x in self.arrays])
        self.axes = _reduced_axes(axis, len(self.shape))
        self.length = math.prod([self.shape[k] for k in self.axes])
        self.captured: Sequence[Any]
        dtype, self.captured = (
            (operands[0].dtype, ()) if f is None else infer(f, operands, has_doubles)
        )
        self.rule: Rule = recipe(Terms(dtype, self.length, has_doubles, out))
        if self.length == 0 and self.rule.empty is None:
            raise ArrayError(
                f"cannot reduce an empty axis of the shape {self.shape}: the operation has no "
                "identity. pk.reduce takes `init=`, and pk.min and pk.max take `initial=`"
            )

    def result_shape(self, keepdims: bool) -> Axes:
        if keepdims:
            return tuple([1 if k in self.axes else n for k, n in enumerate(self.shape)])
        return tuple([n for k, n in enumerate(self.shape) if k not in self.axes])

    def passes(self, gpu: Machine | None) -> tuple[Pass, ...]:
        shape, rule = self.shape, self.rule
        operands = [
            Operand(
                x.strides if x.shape == shape else broadcast_strides(x, shape),
                x.itemsize,
                not isinstance(x, View) or x._window.offset % WIDEST_ACCESS == 0,
            )
            for x in self.arrays
        ]
        exact = bool(rule.pair) or rule.kind.kind in "iu" or rule.op in (least, greatest)
        totals = Totals(rule.kind.itemsize, rule.ordered, exact)
        return plan(shape, tuple(operands), self.axes, totals, bool(rule.pair), gpu)

    def arguments(
        self, each: Pass, operands: list[Any], results: Local, first: bool
    ) -> tuple[Any, ...]:
        rule, layouts = self.rule, iter(each.views)
        init, finish = (rule.init, rule.finish) if each.places else (None, None)
        later = Steps(identity, rule.kind, rule.op, finish)
        steps = _steps(self.f, rule, finish) if first else later
        views = [restrided(x, *next(layouts)) if isinstance(x, ARRAYS) else x for x in operands]
        return steps, init, tuple(views), each.weights, results, *each.arguments


def _steps(f: Any, rule: Rule, finish: Any = None) -> Steps:
    screen = rule.screen and _steps(f, rule.screen)
    return Steps(f, rule.kind, rule.op, finish, rule.cast, rule.pair, rule.position, screen)


def _reduced_axes(axis: Any, ndim: int) -> Axes:
    if isinstance(axis, ARRAYS) and axis.ndim:
        raise ArrayTypeError(
            "the second argument of a reduction is its axis, not an array: "
            "pk.minimum and pk.maximum compare two arrays"
        )
    if ndim == 0 and axis in (0, -1):  # NumPy allows these of a 0-D array
        return ()
    return normal_axes(axis, ndim)


def _placed(result: Local, last: Pass) -> Local:
    assert last.places
    return restrided(result, last.results, tuple([n * result.itemsize for n in last.places]))


@functools.cache
def _machine(device: Device, total_size: int) -> Machine | None:
    if device._context.traits.serial:
        return None
    # A group's reduction may keep a total and a flag for each work-item in shared memory.
    most = min(USUAL_GPU.group_size, device.max_group_size, device.shared_bytes // (2 * total_size))
    return Machine(floor_power(most), device.subgroup_size)
