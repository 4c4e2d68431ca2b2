"""Lowering a kernel for one specialisation."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from types import FunctionType
from typing import NamedTuple

import numpy as np

from polykern.transpiler import language, structs
from polykern.transpiler.conditions import Given
from polykern.transpiler.errors import ArgumentError, CompileError, Span
from polykern.transpiler.frontend import argument_text
from polykern.transpiler.frontend.bodies import lower_body
from polykern.transpiler.frontend.core import captures, conversions
from polykern.transpiler.frontend.core.frame import Frame, Program, VaryingShapeError
from polykern.transpiler.frontend.core.parameters import Parameter
from polykern.transpiler.frontend.core.values import (
    Home,
    Memory,
    MismatchError,
    Number,
    Record,
    Static,
    Tuple,
    Value,
    View,
    Widths,
    is_known,
)
from polykern.transpiler.frontend.doubles.lifting import compute_on_host
from polykern.transpiler.frontend.fusion import naming
from polykern.transpiler.frontend.rows.axes import Axes, capture_of
from polykern.transpiler.frontend.rows.lengths import LengthError
from polykern.transpiler.frontend.rows.trailing import short_trailing_axes
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Data, Scalar, Struct, as_struct
from polykern.transpiler.profile import Profile
from polykern.transpiler.source import syntax, texts
from polykern.transpiler.specialisation import (
    MAX_RANK,
    Argument,
    ArrayArgument,
    ConstantArgument,
    Reference,
    ScalarArgument,
    Specialisation,
    Step,
    StructArgument,
    TupleArgument,
)

_SIZED_BY_LAUNCH = Reference("<shared>")  # until `compute_on_host` has the array's length


class Lowered(NamedTuple):
    kernel: ir.Kernel
    program: Program


def lower_kernel(
    function: FunctionType, specialisation: Specialisation, profile: Profile
) -> Lowered:
    node = texts.function_syntax(function)
    given = specialisation.rank or len(specialisation.group_size or ())
    try:
        lowered = _with_short_axes(function, node, specialisation, profile, given or 1)
    except MismatchError as error:
        if given and isinstance(error, LengthError):
            raise _naming_arguments(error, node, specialisation) from None
        failure: CompileError = error
    else:
        return lowered if given else _by_elements(lowered, function, node, profile)

    # Either the launch has the wrong number of axes, or there is none and this finds it.
    for rank in range(1, MAX_RANK + 1):
        if rank == (given or 1):
            continue
        try:
            usual_groups = replace(specialisation, group_size=None)
            lowered = _with_short_axes(function, node, usual_groups, profile, rank)
        except CompileError as error:
            failure = failure if given else max(failure, error, key=_progress)
            continue
        if not given:
            return lowered
        raise ArgumentError(
            f"{failure.message}; ndrange (or groups) has {_axes(given)}, and with these arguments "
            f"the kernel needs {_axes(rank)}",
            failure.span,
            f"launch it over {_axes(rank)}, or else {failure.hint}",
            failure.related,
        )
    raise _naming_arguments(failure, node, specialisation)


def _by_elements(
    by_rows: Lowered, function: FunctionType, node: syntax.Function, profile: Profile
) -> Lowered:
    """With no launch to go by, `y[i] = x[i]` of matrices gets an id for each axis, unless a type
    fixes the length of their rows."""
    wanted = by_rows.program.specialisation
    is_fixed = any(isinstance(each, ArrayArgument) and each.lengths for each in wanted.arguments)
    may_differ = by_rows.program.captures.axes.has_operands and not is_fixed
    for rank in range(2, MAX_RANK + 1) if may_differ else ():
        with contextlib.suppress(CompileError):
            lowered = _with_short_axes(function, node, wanted, profile, rank)
            if not lowered.program.captures.axes.has_operands:
                return lowered
    return by_rows


def _naming_arguments(
    error: CompileError, node: syntax.Function, specialisation: Specialisation
) -> CompileError:
    """Says what the launch passed for the parameters that the kernel's failing line uses."""
    span = _in_kernel(error)
    used = re.findall(r"\w+", span.text[span.column : span.end_column]) if span else []
    passed = [
        f"`{parameter.name}` is {argument_text.shown_type(argument)}"
        for parameter, argument in zip(node.parameters, specialisation.arguments, strict=True)
        if parameter.name in used
    ]
    if not passed:
        return CompileError(error.message, error.span, error.hint, error.related)
    message = f"{error.message}; in this launch {' and '.join(passed)}"
    return ArgumentError(
        message, error.span, f"check the arguments, or {error.hint}", error.related
    )


def _axes(count: int) -> str:
    return "1 axis" if count == 1 else f"{count} axes"


def _progress(error: CompileError) -> int:
    """How far into the kernel an attempt came, which tells the rank that it was written for."""
    span = _in_kernel(error)
    return span.line if span else 0


def _in_kernel(error: CompileError) -> Span | None:
    """Where the error is, or the call that leads to it."""
    calls = [span for caption, span in error.related if caption.endswith("called here:")]
    return calls[-1] if calls else error.span


def _with_short_axes(
    function: FunctionType,
    node: syntax.Function,
    specialisation: Specialisation,
    profile: Profile,
    rank: int,
) -> Lowered:
    """Their lengths are constants only for speed. So they are not, if that makes an error of a line
    that may never run, such as `x[p, 2]` under a test of an argument."""
    lower = functools.partial(_with_fewest_constants, function, node, specialisation, profile, rank)
    try:
        return lower(axes := Axes(specialisation.short_length))
    except CompileError as error:
        if isinstance(error, LengthError) or not axes.has_short:
            raise
        with contextlib.suppress(CompileError):
            lowered = lower(Axes(short=0))
            lowered.program.captures.recorded |= {c.reference: c for c in axes.captures()}
            return lowered
        raise


def _with_fewest_constants(
    function: FunctionType,
    node: syntax.Function,
    specialisation: Specialisation,
    profile: Profile,
    rank: int,
    axes: Axes,
    sized: tuple[Span | None, ...] = (),
) -> Lowered:
    """Numbers from enclosing functions are hidden arguments, unless only constants will do. So are
    the lengths of arrays, until lowering asks for them."""
    programs: list[Program] = []

    def attempt(pinned: Callable[[Reference], bool]) -> Lowered:
        axes.orders.clear()  # they may have relied on numbers that were pinned
        widest_float = Scalar.FLOAT64 if profile.has_float64 else Scalar.FLOAT32
        widths = Widths(specialisation.index_type, _default_float(specialisation), widest_float)
        while True:
            found = captures.Captures(widths, pinned, axes)
            programs.append(
                Program(specialisation, profile, rank, widths, found, lower_body, sized)
            )
            try:
                kernel = _lower(programs[-1], function, node)
                is_settled = not axes.grant() and _widened(programs[-1]) == widths
                if is_settled and not _overlaps(kernel, programs[-1]):
                    found.recorded |= {each.reference: each for each in axes.captures()}
                    return Lowered(compute_on_host(kernel, profile.interpreted), programs[-1])
            except CompileError:
                if not axes.grant() and _widened(programs[-1]) == widths:
                    raise
            widths = _widened(programs[-1])

    try:
        try:
            return attempt(lambda _: False)
        except CompileError as error:
            hidden = programs[-1].captures.hidden_numbers
            is_varying = isinstance(error, VaryingShapeError)
            if not hidden or (is_varying and _has_fields(hidden, node, specialisation)):
                raise
        best = attempt(lambda _: True)
    except VaryingShapeError as error:
        more = (*sized, error.span)
        return _with_fewest_constants(function, node, specialisation, profile, rank, axes, more)
    pinned = set(best.program.captures.hidden_numbers)
    for reference in list(best.program.captures.hidden_numbers):
        try:
            best = attempt((pinned - {reference}).__contains__)
            pinned.remove(reference)
        except CompileError:
            continue
    return best


def _has_fields(
    references: Iterable[Reference], node: syntax.Function, specialisation: Specialisation
) -> bool:
    """Whether any is a field of a dataclass that is passed, and so as free to change as an
    argument is."""
    pairs = zip(node.parameters, specialisation.arguments, strict=True)
    held = {p.name: given.value for p, given in pairs if isinstance(given, ConstantArgument)}
    return any(structs.is_users_dataclass(held.get(each.root or "")) for each in references)


def _overlaps(kernel: ir.Kernel, program: Program) -> bool:
    if not program.captures.axes.stores:
        return False
    from polykern.transpiler.frontend.rows import overlaps

    return overlaps.settle(kernel, program.captures.axes, program.specialisation.checked)


def _widened(program: Program) -> Widths:
    """The widths, given the captured values that lowering has found."""
    index, default_float, widest_float = program.widths
    if program.captures.needs_wide_index:
        index = Scalar.INT64
    if program.captures.has_float64_array and not program.specialisation.default_float:
        default_float = Scalar.FLOAT64
    return Widths(index, default_float, widest_float)


def _default_float(specialisation: Specialisation) -> Scalar:
    def has_float64(argument: object) -> bool:
        match argument:
            case ArrayArgument(held) | ScalarArgument(held, weak=False) | StructArgument(held):
                return captures.holds_float64(held)
            case ConstantArgument(value) if struct := structs.carried_by(value):
                return captures.holds_float64(struct)
            case TupleArgument(items) | ConstantArgument(tuple() as items):
                return any(map(has_float64, items))
            case ConstantArgument(value):
                return has_float64(value)
            case np.dtype():
                return captures.holds_float64(structs.of_dtype(argument))
        return argument is np.float64 or argument is np.complex128

    wide = any(map(has_float64, specialisation.arguments))
    return specialisation.default_float or (Scalar.FLOAT64 if wide else Scalar.FLOAT32)


def _lower(program: Program, function: FunctionType, node: syntax.Function) -> ir.Kernel:
    specialisation = program.specialisation
    name = "kernel" if node.name == "lambda" else node.name
    frame = Frame(program, node, Home(function, Reference(None)), name)
    frame.is_kernel = True
    arguments = dict(zip((p.name for p in node.parameters), specialisation.arguments, strict=True))
    declared = _annotations(frame, arguments.values())
    parameters = {
        p.name: _kind(frame, arguments[p.name], p, declared.get(p.name)) for p in node.parameters
    }
    stage = naming.stage_among(specialisation.arguments)
    if stage:
        parameters = naming.labelled(stage, parameters)
    lowered = lower_body(frame, parameters)
    if stage:
        lowered, arguments = naming.titled(stage, lowered, arguments)
        name = lowered.name
    program.classes.record_ways()

    received: list[tuple[Reference, Parameter]] = [
        *((Reference(name), parameter) for name, parameter in frame.parameters.items()),
        *(
            (need if isinstance(need, Reference) else _SIZED_BY_LAUNCH, taken)
            for need, taken in frame.needs.items()
        ),
    ]
    bindings: list[ir.Binding] = []
    fits: list[tuple[Reference, Scalar]] = []
    variables: list[ir.Var] = []
    axes = program.captures.axes
    for reference, parameter in received:
        parts = iter(parameter.parts)
        for binding in _bindings(parameter.kind, reference):
            axis = Given("shape", binding.reference, binding.axis)
            if binding.part == "shape" and axes.length(axis) is not None:
                # Unused, but the analyses and `sim` take an array's rank from its bindings.
                variables.append(ir.Var("length", Scalar.INT))
                bindings.append(binding)
                continue
            part = next(parts)
            variables += [part.var, *part.twins.values()]
            bindings += [binding] * (1 + len(part.twins))
            fits += [(binding.reference, Scalar.of(t.dtype) or t) for t in part.fits]
    lowered, bindings = _with_members_apart(replace(lowered, parameters=tuple(variables)), bindings)
    arguments = {key: _with_lengths(each, Reference(key), axes) for key, each in arguments.items()}
    kernel = ir.Kernel(
        lowered,
        tuple(bindings),
        argument_text.shown(name, arguments),
        program.rank,
        program.group_size() if program.cooperative else None,
        program.widths.index_type,
        specialisation.fast_math,
        specialisation.disjoint,
        tuple(fits),
        fma=specialisation.fma,
        conditions=axes.conditions(),
        merges_axes=axes.are_merged,
    )
    return _with_short_lengths(frame, kernel)


def _with_short_lengths(frame: Frame, kernel: ir.Kernel) -> ir.Kernel:
    """The array library's kernels have none: they serve every shape, and are mostly run once."""
    found, most = frame.program.captures, frame.program.profile.short_rows
    lengths, channels = [], []
    if most and not frame.is_trusted:
        for axis, bounds, has_channels in short_trailing_axes(kernel, found.axes, most):
            capture = capture_of(axis, bounds)
            found.recorded[capture.reference] = capture
            if 0 < bounds[0] == bounds[1]:
                lengths.append((axis, bounds[0]))
                channels += [bounds[0]] * has_channels
    return replace(kernel, short_lengths=tuple(lengths), channels=min(channels, default=0))


def _with_lengths(argument: Argument, reference: Reference, axes: Axes) -> Argument:
    """As the header shows it."""
    if not isinstance(argument, ArrayArgument):
        return argument
    given = (Given("shape", reference, axis) for axis in range(argument.ndim))
    return replace(argument, lengths=tuple(map(axes.length, given)))


def _annotations(frame: Frame, arguments: Iterable[Argument]) -> dict[str, object]:
    """Only an array of structs needs its annotation here: the launch applies the others."""
    if not any(isinstance(a, ArrayArgument) and isinstance(a.element, Struct) for a in arguments):
        return {}
    return conversions.of_function(frame, Static(*frame.home), frame.node)


def _kind(
    frame: Frame, argument: Argument, parameter: syntax.Parameter, annotation: object
) -> Value:
    program = frame.program

    def with_class(struct: Struct, reference: Reference) -> Data:
        program.classes.add_argument(struct, reference)
        if isinstance(annotation, language.ArrayAnnotation) and annotation.element:
            return structs.adopted(struct, annotation.element)
        return program.classes.adopt(struct, frame.home)

    def kind(argument: Argument, reference: Reference) -> Value:
        match argument:
            case ArrayArgument(element, ndim):
                if isinstance(element, Struct):
                    argument = replace(argument, element=with_class(element, reference))
                shape = dict(program.specialisation.shapes).get(reference, (None,) * ndim)
                return program.captures.array_kind(argument, reference, shape)
            case ScalarArgument():
                return captures.scalar_kind(argument, program.widths)
            case StructArgument(struct):
                if structs.is_struct(struct.origin) and struct == structs.of_class(struct.origin):
                    struct = structs.of_class(struct.origin, *program.widths.defaults)
                return struct_values.load(ir.Var("placeholder", with_class(struct, reference)))
            case TupleArgument(items, origin):
                steps = (reference.then(Step("item", k)) for k in range(len(items)))
                program.classes.add_argument(origin, reference.then(Step("attribute", "__class__")))
                fields = getattr(origin, "_fields", ())
                return Tuple(tuple(map(kind, items, steps)), fields=fields, origin=origin)
            case ConstantArgument(held):
                program.classes.add_argument(held, reference)
                return program.captures.argument(held, reference)

    try:
        return kind(argument, Reference(parameter.name))
    except CompileError as error:
        error.span = error.span or parameter.span
        raise


def _with_members_apart(
    function: ir.Function, bindings: Sequence[ir.Binding]
) -> tuple[ir.Function, list[ir.Binding]]:
    """A launch passes only real numbers, of which the kernel first makes its structs."""
    bound: dict[ir.Var, ir.Binding] = {}

    def gathered(var: ir.Var, binding: ir.Binding) -> ir.Expr:
        struct = as_struct(var.type)
        if struct is None:
            bound[var] = binding
            return var
        assert isinstance(var.type, Scalar | Struct)
        items = []
        for k, (name, type, _) in enumerate(struct.members):
            step = Step("item", k) if isinstance(var.type, Struct) else Step("attribute", name)
            member = ir.Var(f"{var.name}_{name}", type)
            weak = binding.weak or name in structs.pythons_fields(struct)
            reference = binding.reference.then(step)
            items.append(gathered(member, ir.Binding(reference, "value", weak=weak)))
        return ir.Construct(tuple(items), var.type)

    made = [
        ir.Assign(var, value, span=function.span)
        for var, binding in zip(function.parameters, bindings, strict=True)
        if (value := gathered(var, binding)) is not var
    ]
    body = (*made, *function.body)
    return replace(function, parameters=tuple(bound), body=body), list(bound.values())


def _bindings(kind: Value, reference: Reference) -> Iterator[ir.Binding]:
    match kind:
        case Number() | Record() if not is_known(kind):
            yield ir.Binding(reference, "value", weak=isinstance(kind, Number) and kind.weak)
        case Memory():
            yield ir.Binding(reference, "pointer")
        case View(shape=shape, strides=strides):
            yield ir.Binding(reference, "pointer")
            yield from (ir.Binding(reference, "shape", axis) for axis in range(len(shape)))
            for axis, stride in enumerate(strides or ()):
                if stride.value is None:
                    yield ir.Binding(reference, "stride", axis)
        case Tuple(items):
            for k, item in enumerate(items):
                yield from _bindings(item, reference.then(Step("item", k)))
