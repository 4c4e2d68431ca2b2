"""An operator's call as JAX sees it: an FFI call with a gradient."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polykern._operators import plain
from polykern._operators.operators import Call, Operator
from polykern._operators.xla import handler
from polykern._operators.xla.programs import Program, Shaped, program_of
from polykern.runtime import devices, recording
from polykern.transpiler.errors import Error, LaunchError
from polykern.transpiler.ir.types import Scalar

jax: Any = sys.modules["jax"]

Run = Callable[..., list[Any]]  # from a call's arrays to its results


def apply(
    operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], arrays: list[Any]
) -> Any:
    if recording.has_stand_ins():  # another operator has called this one, with an array it captures
        pattern, results = plain.run(Call.of(operator, args, kwargs)[0], arrays)
        return pattern.filled(results)
    is_traced = any(isinstance(array, jax.core.Tracer) for array in arrays)
    places = _places() if is_traced else _places_of(arrays)
    # Outside any transformation XLA has nothing to add on the host, and would take longer.
    on_host = not is_traced and len(places) == 1 and places[0].platform == "cpu"
    if on_host or (recording.current() and not is_traced):
        return plain.apply(operator, args, kwargs, arrays)
    call, _ = Call.of(operator, args, kwargs)
    arrays = [x if isinstance(x, jax.Array) else jax.numpy.asarray(x) for x in arrays]
    program, run = _traced(call, [_shaped(operator, array) for array in arrays], places)
    return program.pattern.filled(_differentiably(call, run, arrays) if is_traced else run(*arrays))


def _places() -> list[Any]:
    """Where a traced call may run, the likeliest first. Only XLA will know."""
    return list(dict.fromkeys([*jax.local_devices(), *jax.local_devices(backend="cpu")]))


def _places_of(arrays: Sequence[Any]) -> list[Any]:
    own = [array for array in arrays if isinstance(array, jax.Array)]
    deciding = [array for array in own if array.committed] or own[:1]
    return list({place: None for array in deciding for place in array.sharding.addressable_devices})


def _shaped(operator: Operator, array: Any) -> Shaped:
    if not all(isinstance(length, int) for length in array.shape):
        raise LaunchError(f"{operator.__name__}() needs fixed shapes in JAX, not {array.shape}")
    if not (isinstance(array.dtype, np.dtype) and Scalar.of(array.dtype)):
        raise LaunchError(
            f"{operator.__name__}() is given an array of {array.dtype}, which kernels do not take"
        )
    return Shaped(array.shape, array.dtype)


def _traced(call: Call, arguments: list[Shaped], places: list[Any]) -> tuple[Program, Run]:
    """Runs the function once for each device, which loads its kernels there. One that fails on any
    but the first is an error only if XLA does run it there."""
    name, first = call.operator.__name__, None
    runs: dict[str, Run] = {}
    for device in dict.fromkeys(map(devices.device, places)):
        platform, label = device._context.driver.target, f"{name}()"
        if platform not in ("cpu", "cuda"):
            raise LaunchError(f"JAX runs {name}() on {device}, but only cpu and cuda can serve it")
        handler.register(platform)
        try:
            program = program_of(call, arguments, device)
            first = first or program
            if (program.pattern, program.results) != (first.pattern, first.results):
                raise LaunchError("its results there have other shapes or dtypes")
        except Error as error:
            if first is None:
                raise
            program, label = first.refusal(), f"{label} cannot run on {device}: {error}"
        runs.setdefault(platform, functools.partial(_ffi_call, program, label))
    assert first
    if len(runs) == 1:
        return first, runs.popitem()[1]
    return first, functools.partial(jax.lax.platform_dependent, **runs)


def _ffi_call(program: Program, label: str, *arrays: Any) -> list[Any]:
    call = jax.ffi.ffi_call(
        handler.TARGET,
        [jax.ShapeDtypeStruct(*each) for each in (*program.results, *program.scratch)],
        has_side_effect=program.prints or not program.results,
        vmap_method="sequential",
    )
    buffers = call(*arrays, *program.constants, label=label, steps=program.steps)
    return list(buffers[: len(program.results)])


def _differentiably(call: Call, run: Run, arrays: list[Any]) -> list[Any]:
    # `jit` makes arrays of Python's numbers, for which a backward function returns nothing.
    weak = [k for k, array in enumerate(arrays) if not array.ndim and jax.typeof(array).weak_type]

    @jax.custom_vjp  # type: ignore[untyped-decorator]
    def differentiable(*arrays: Any) -> list[Any]:
        return _varying_as(arrays, run(*arrays))

    def forward(*given: Any) -> tuple[list[Any], Any]:
        arrays = [each.value for each in given] if weak else given
        numbers = dict.fromkeys(k for k in weak if not given[k].perturbed)  # JAX traces no key
        return differentiable(*arrays), (arrays, numbers)

    def backward(kept: Any, of_results: list[Any]) -> tuple[Any, ...]:
        arrays, numbers = list(map(jax.numpy.asarray, kept[0])), kept[1]
        gradients = call.gradients(list(map(_filled, of_results)), arrays, numbers)
        return tuple(map(_as_cotangent, gradients, arrays))

    # That tells which arrays are differentiated by, but an eager `shard_map` does not take it.
    differentiable.defvjp(forward, backward, symbolic_zeros=bool(weak))
    return list(differentiable(*_varying_as(arrays, arrays)))


def _varying_as(arguments: Sequence[Any], arrays: list[Any]) -> list[Any]:
    """Under `shard_map`, tells JAX that they differ between the devices where any argument does.
    It takes an FFI call's results to be the same on all. XLA folds these operations away."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return arrays
    flags = (jax.numpy.zeros_like(argument, bool, shape=()) for argument in arguments)
    either = functools.reduce(jax.numpy.logical_or, flags)
    return [jax.lax.select(either, array, array) for array in arrays]


def _filled(cotangent: Any) -> Any:
    """Zeros for a result that was not used, and None for one of integers."""
    if cotangent.dtype == jax.dtypes.float0:
        return None
    if isinstance(cotangent, jax.custom_derivatives.SymbolicZero):
        return jax.numpy.zeros(cotangent.shape, cotangent.dtype)
    return _other_convention(jax.numpy.asarray(cotangent))


def _as_cotangent(gradient: Any, array: Any) -> Any:
    if gradient is None or not jax.numpy.issubdtype(array.dtype, jax.numpy.inexact):
        return None
    gradient = _other_convention(jax.numpy.asarray(gradient))
    return (gradient if array.dtype.kind == "c" else gradient.real).astype(array.dtype)


def _other_convention(gradient: Any) -> Any:
    """A backward function has PyTorch's complex gradients, which are the conjugates of JAX's."""
    return gradient.conj() if gradient.dtype.kind == "c" else gradient
