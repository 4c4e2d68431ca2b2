"""The `torch.library` operator, its autograd and its `vmap`; and the way that each call takes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from polykern._operators.operators import Call, Operator, no_gradient, op
from polykern._operators.patterns import Hole, Pattern
from polykern._operators.pytorch import forms, running, shapes
from polykern.runtime import recording
from polykern.runtime.memory.interop.tensors import calls
from polykern.transpiler.errors import LaunchError

torch: Any = sys.modules["torch"]

Results = tuple[Pattern, list[Any]]
Compute = Callable[[Call, Sequence[Any]], Results]

_NAME = "polykern::call"
_SCHEMA = "(Tensor[] arrays, SymInt[] ints, float[] floats, str form) -> Tensor[]"
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_ONE_ARRAY = Pattern(None, (Hole.ARRAY,))
_is_watched, _has_grad = calls(torch).is_watched, torch.is_grad_enabled
_set_grad = torch._C._set_grad_enabled


def apply(
    operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], arrays: list[Any]
) -> Any:
    is_direct, requires_grad = not _is_watched(), False
    for array in arrays:
        if type(array) not in _PLAIN:
            is_direct = False
        elif array.requires_grad:
            requires_grad = True
    if is_direct:
        try:
            if not (requires_grad and _has_grad()):
                return running.run(operator, args, kwargs, arrays)
            call, arrays = Call.of(operator, args, kwargs)
            pattern, results = _Job(call, _run_detached).through(_apply_directly, arrays)
            return pattern.filled(results)
        except (LaunchError, RuntimeError):  # asking first would slow every call
            if all(map(_is_ordinary, arrays)):
                raise
    for array in arrays:
        if isinstance(array, torch.fx.Proxy):
            return array.tracer.create_proxy("call_function", operator, args, kwargs)
    call, arrays = Call.of(operator, args, kwargs)
    pattern, results = dispatched(call, _as_tensors(arrays))
    return pattern.filled(results)


def library_call(call: Call, arrays: Sequence[Any]) -> tuple[Any, tuple[Any, ...]]:
    return _OPERATOR, _arguments(call, arrays, keep=True)[1]


def _arguments(call: Call, arrays: Sequence[Any], keep: bool) -> tuple[forms.Form, tuple[Any, ...]]:
    structure, leaves = call.arguments
    slots, ints, floats = forms.split(leaves)
    form = forms.of(call.operator, structure, slots, keep)
    return form, (_as_tensors(arrays), ints, list(map(float, floats)), form.text)


def dispatched(call: Call, tensors: Sequence[Any]) -> Results:
    """`torch.func` differentiates only a `Function` that is called before the dispatcher."""
    functorch = torch._C._functorch
    differentiating = (functorch.TransformType.Grad, functorch.TransformType.Jvp)
    if any(level.key() in differentiating for level in functorch.get_interpreter_stack() or ()):
        return _Job(call, _dispatch).through(_Transformable.apply, tensors)
    return _dispatch(call, tensors)


def _dispatch(call: Call, tensors: Sequence[Any], target: Any = None) -> Results:
    # `vmap` makes no graph, and may be given a new lambda at each step of a training.
    form, arguments = _arguments(call, tensors, keep=calls(torch).is_intercepted())
    results = (target or _OPERATOR)(*arguments)
    assert form.results
    return form.results, results


def _is_ordinary(tensor: Any) -> bool:
    """Whether its memory holds its values. The dispatcher makes that so for the others."""
    has_memory = torch._C._has_storage(tensor) and not tensor.is_meta and tensor.data_ptr()
    return bool(has_memory and not tensor.is_neg() and not tensor.is_conj())


def _as_tensors(arrays: Sequence[Any]) -> list[Any]:
    model = next((array for array in arrays if isinstance(array, torch.Tensor)), None)
    if model is None:
        raise LaunchError("a call becomes PyTorch's operator only if it has a tensor")
    return [running.as_tensor(array, model) for array in arrays]


def _run(call: Call, tensors: Sequence[Any]) -> Results:
    args, kwargs = call.filled(tensors)
    returned = running.run(call.operator, args, kwargs, tensors)
    return (_ONE_ARRAY, [returned]) if type(returned) is torch.Tensor else Pattern.of(returned)


def _run_detached(call: Call, tensors: Sequence[Any]) -> Results:
    """With grad on, a launch refuses any other tensor that requires it, and would get none."""
    detached = [tensor.detach() if tensor.requires_grad else tensor for tensor in tensors]
    _set_grad(True)
    try:
        pattern, results = _run(call, detached)
    finally:
        _set_grad(False)
    for k, result in enumerate(results):
        if result.requires_grad:
            raise LaunchError(f"{call.operator.__name__}() {shapes.CAPTURES_PARAMETER}")
        if result._is_view():  # autograd forbids changing a view that a `Function` returns
            results[k] = result.detach()
    return pattern, results


# Autograd


class _Job:
    """What a `Function` takes beside its tensors."""

    def __init__(self, call: Call, compute: Compute) -> None:
        self.call, self._compute = call, compute

    def through(self, apply: Any, tensors: Sequence[Any]) -> Results:
        results = apply(self, *tensors)
        return self._results, results

    def forward(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        self._results, results = self._compute(self.call, tensors)
        return tuple(results)


@op
def _no_gradient(name: str, of_results: Sequence[Any], tensors: Sequence[Any]) -> list[Any]:
    """A compiler traces the backward pass in advance, so this raises only when it runs."""
    if not recording.wants_only_shapes():
        raise no_gradient(name)
    return [tensor.new_empty(tensor.shape) for tensor in tensors]


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, job: _Job, *tensors: Any) -> tuple[Any, ...]:
        context.call = job.call
        context.save_for_backward(*tensors)
        return job.forward(tensors)

    @staticmethod
    def backward(context: Any, *of_results: Any) -> tuple[Any, ...]:
        call, tensors = context.call, context.saved_tensors
        if call.operator._backward is None:
            gradients = _no_gradient(call.operator.__name__, of_results, tensors)
        else:
            gradients = call.gradients(of_results, tensors)
        wanted = zip(context.needs_input_grad[1:], gradients, strict=True)
        return None, *[gradient if is_wanted else None for is_wanted, gradient in wanted]

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> None:
        name = context.call.operator.__name__
        raise LaunchError(f"{name}() has no forward-mode derivative: use reverse mode")


# Without the part in Python, which serves only `torch.func`.
_apply_directly = super(torch.autograd.Function, _Function).apply


class _Transformable(_Function):
    """In the style that `torch.func` needs, which is several times as slow to call."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> tuple[Any, ...]:
        return _Job.forward(inputs[0], inputs[1:])

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], results: object) -> None:
        context.call = inputs[0].call
        context.save_for_backward(*inputs[1:])


# The dispatcher's kernels


def _kernel(compute: Compute, tensors: Any, ints: Any, floats: Any, text: str) -> list[Any]:
    form = forms.named(text)
    form.results, results = compute(form.call(ints, floats), tensors)
    if compute is _run:
        forms.check_results(text, results)
    return results


def _with_autograd(keys: Any, tensors: Any, ints: Any, floats: Any, text: str) -> list[Any]:
    def below(*arguments: Any) -> Any:
        rest = keys & torch._C._after_autograd_keyset
        with torch._C._AutoDispatchBelowAutograd():
            results = _OPERATOR.redispatch(rest, *arguments)
            if _is_for_inductor() and (told := forms.with_results(arguments[-1], results)):
                return _OPERATOR.redispatch(rest, *arguments[:-1], told)  # and the first is pruned
        return results

    is_dual = torch.autograd.forward_ad._current_level >= 0
    if not (is_dual or (_has_grad() and any(tensor.requires_grad for tensor in tensors))):
        return list(below(tensors, ints, floats, text))
    job = _Job(forms.named(text).call(ints, floats), functools.partial(_dispatch, target=below))
    return list(job.through(_Function.apply, tensors)[1])


def _is_for_inductor() -> bool:
    """Its cache knows a graph by its text, and would miss an edit that changes only the results."""
    return bool(torch.compiler.is_compiling() and not torch.compiler.is_exporting())


def _batched(info: Any, axes: Any, tensors: Any, *rest: Any) -> tuple[list[Any], list[int]]:
    """One call for each member of the batch."""
    pairs = list(zip(tensors, axes[0], strict=True))
    if info.batch_size == 0:
        hollow = [t.to("meta") if a is None else t.to("meta").sum(a).to(t.dtype) for t, a in pairs]
        models = _OPERATOR(hollow, *rest)
        results = [tensors[0].new_empty((0, *each.shape), dtype=each.dtype) for each in models]
    else:
        members = [[t] * info.batch_size if a is None else t.unbind(a) for t, a in pairs]
        each = [_OPERATOR(list(member), *rest) for member in zip(*members, strict=True)]
        results = list(map(torch.stack, zip(*each, strict=True)))
    return results, [0] * len(results)


_LIBRARY = torch.library.Library("polykern", "FRAGMENT")
_LIBRARY.define(f"call{_SCHEMA}", tags=(torch.Tag.pt2_compliant_tag,))
_OPERATOR = torch.ops.polykern.call.default
_LIBRARY.impl("call", functools.partial(_kernel, _run), "CompositeExplicitAutograd")
_LIBRARY.impl("call", _with_autograd, "Autograd", with_keyset=True)
torch.library.register_fake(_NAME, functools.partial(_kernel, shapes.results), lib=_LIBRARY)
torch.library.register_vmap(_NAME, _batched, lib=_LIBRARY)
