"""The words of a `KernelError`, which are the same from `sim` and from a checked build."""

from __future__ import annotations

from collections.abc import Sequence

from polykern.runtime.memory.storage import HostArray
from polykern.targets.emitted import LaunchPlan
from polykern.transpiler.checks import Check, Word
from polykern.transpiler.errors import KernelError, KernelIndexError, Span

_PROBLEMS = {
    "index": "index {value} is out of bounds for axis {axis} of `{subject}`, of length {extent}",
    "assert": "{subject}",
    "divisor": "integer division by zero",
    "step": "a step is zero",
    "shift": "the shift count {value} is negative",
    "exponent": "an integer cannot be raised to the negative integer power {value}",
    "fit": "the Python int {value} does not fit {subject}",
}


def show(index: Sequence[int]) -> str:
    return str(index[0]) if len(index) == 1 else str(tuple(index))


def work_item(global_id: Sequence[int], group_size: Sequence[int] | None) -> str:
    if group_size is None:
        return f"work-item {show(global_id)}"
    group, local = zip(*map(divmod, global_id, group_size), strict=True)
    return f"work-item {show(global_id)} (group {show(group)}, local id {show(local)})"


def problem(check: Check, value: int = 0, extent: int = 0) -> str:
    """What is wrong when a check fails. Of several elements, the last is the one to name."""
    return _PROBLEMS[check.kind].format(
        subject=check.subject,
        axis=check.axis,
        value=value + check.further,
        extent=extent + check.further,
    )


def kernel_error(
    problem: str,
    kernel: str,
    item: str,
    span: Span,
    related: Sequence[tuple[str, Span]] = (),
    hint: str | None = None,
    check: Check | None = None,
) -> KernelError:
    parts = [problem, f"in {item} of {kernel}():", span.show()]
    parts += [f"{caption}\n{place.show()}" for caption, place in related]
    error = KernelIndexError if check and check.kind == "index" else KernelError
    return error("\n".join([*parts, f"hint: {hint}"] if hint else parts))


def raise_reported(words: HostArray, plan: LaunchPlan, kernel: str) -> None:
    """Raises the fault that a checked build has left in these words, if any."""
    if not words[Word.CHECK]:
        return
    check = plan.checks[words[Word.CHECK] - 1]
    value, extent, *item = words[Word.VALUE :].view("i8").tolist()
    what = problem(check, value if check.signed else value % 2**64, extent)
    culprit = work_item(item[: plan.rank], plan.group_size)
    raise kernel_error(what, kernel, culprit, check.span, check=check)
