"""The words of a `KernelError`, which are the same from `sim` and from a checked build."""

from __future__ import annotations

from collections.abc import Sequence

from polykern.runtime.memory.storage import HostArray
from polykern.targets.emitted import LaunchPlan
from polykern.transpiler.checks import Word
from polykern.transpiler.errors import KernelError, Span


def show(index: Sequence[int]) -> str:
    return str(index[0]) if len(index) == 1 else str(tuple(index))


def work_item(global_id: Sequence[int], group_size: Sequence[int] | None) -> str:
    if group_size is None:
        return f"work-item {show(global_id)}"
    group, local = zip(*map(divmod, global_id, group_size), strict=True)
    return f"work-item {show(global_id)} (group {show(group)}, local id {show(local)})"


def out_of_bounds(array: str, axis: int, index: int, extent: int) -> str:
    message = f"index {index} is out of bounds for axis {axis} of `{array}`, of length {extent}"
    return message + ("; only a literal index counts from the end" if -extent <= index < 0 else "")


def failed_assertion(message: str) -> str:
    return f"assertion failed: {message}"


def kernel_error(
    problem: str,
    kernel: str,
    item: str,
    span: Span,
    related: Sequence[tuple[str, Span]] = (),
    hint: str | None = None,
) -> KernelError:
    parts = [problem, f"in {item} of {kernel}():", span.show()]
    parts += [f"{caption}\n{place.show()}" for caption, place in related]
    return KernelError("\n".join([*parts, f"hint: {hint}"] if hint else parts))


def raise_reported(words: HostArray, plan: LaunchPlan, kernel: str) -> None:
    """Raises the fault that a checked build has left in these words, if any."""
    if not words[Word.CHECK]:
        return
    span, subject, axis, signed = plan.checks[words[Word.CHECK] - 1]
    index, extent, *item = words[Word.INDEX :].view("i8" if signed else "u8").tolist()
    problem = (
        failed_assertion(subject) if axis is None else out_of_bounds(subject, axis, index, extent)
    )
    raise kernel_error(problem, kernel, work_item(item[: plan.rank], plan.group_size), span)
