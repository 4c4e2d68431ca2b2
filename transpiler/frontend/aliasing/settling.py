"""What the flow of a function's events means: mending it, refusing it, and telling its callers."""

from __future__ import annotations

import itertools

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import events, zero_d
from polykern.transpiler.frontend.aliasing.flow import Cause, Flow, State
from polykern.transpiler.frontend.aliasing.holders import COPY_HINT
from polykern.transpiler.frontend.aliasing.memory import Overlaps
from polykern.transpiler.frontend.core.frame import Borrowed, Frame, Sharing
from polykern.transpiler.frontend.core.values import CAPTURED, Holder
from polykern.transpiler.frontend.core.variables import Web


def settle(frame: Frame) -> bool:
    """Whether this pass is right. If not, it has asked for references, and another may be."""
    overlaps = Overlaps(frame)
    flow = Flow(frame.block, overlaps)
    doubts = [_stale(*each) for each in flow.stale_reads.items() if each[1].how == "stored"]
    overlaps.is_hopeful = True
    if doubts:
        flow = Flow(frame.block, overlaps)
    hopes = dict.fromkeys(overlaps.hopes, doubts[0]) if doubts else {}
    for first, second, error in flow.hopes:
        if overlaps.may_overlap(first, second):
            raise error
        hopes = dict.fromkeys(overlaps.hopes, error) | hopes
    exits = list(flow.exits.values())
    if frame.lists.are_followed:
        _settle_lists(frame, flow)
    conflicts = [(read.holder, cause) for read, cause in flow.stale_reads.items()]
    for parameter, (_, state) in itertools.product(frame.borrowed, exits):
        if cause := state.stale.get(parameter.own) or state.stale.get(parameter.callers):
            conflicts.append((parameter.own, cause))
    for parameter in frame.borrowed:
        if any(parameter.callers in state.stale for _, state in exits):
            causes = (state.stale.get(parameter.kept) for _, state in exits)
            conflicts += ((parameter.kept, cause) for cause in causes if cause)
    reused = [cause.other for _, cause in conflicts if cause.how == "reused"]
    for root in reused:
        assert isinstance(root.web, Web)
        root.web.changed.setdefault(root.position, False)
        root.web.own_slot = True
    wanted = {
        holder
        for stale, cause in conflicts
        if cause.how == "changed"
        for holder in _lineage(frame, flow, stale) ^ _lineage(frame, flow, cause.other)
        if _can_refer(frame, holder)
    }
    for holder in wanted:
        assert isinstance(holder.web, Web)
        holder.web.references.add(holder.position)
    if wanted or reused:
        return False
    for read, cause in flow.stale_reads.items():
        raise _stale(read, cause)
    for change in flow.lost_changes:
        raise CompileError(
            f"{_called(change.holder)} may be a view of memory here, which this would change too",
            change.span,
            "take a `.copy()` of the view; or to change the memory, assign to it by its own name",
        )
    for cause in filter(None, (state.stale.get(zero_d.LENT) for _, state in exits)):
        raise CompileError(
            f"{_called(cause.other)} may be the caller's 0-D array, which this would change too",
            cause.span,
            "write the operation out, as in `v = v + 1`",
        )
    frame.sharing = _summary(frame, exits, overlaps)._replace(hopes=hopes)
    return True


def _settle_lists(frame: Frame, flow: Flow) -> None:
    exits = flow.exits.values()
    stale = [(read.holder, cause) for read, cause in flow.stale_reads.items()]
    for holder, cause in itertools.chain(stale, *(state.stale.items() for _, state in exits)):
        if holder == CAPTURED or holder in frame.lists.arguments:
            raise CompileError(
                f"`{cause.other.name}` may be a list from outside this function, "
                "which cannot be changed here",
                cause.span,
                f"change a copy, `list({cause.other.name})`; or keep the items in an array",
            )
    for read, cause in flow.stale_reads.items():
        if isinstance(cause.other.web, tuple):
            name = cause.other.name
            raise CompileError(
                f"this may be the same list as one in `{name}`, which has changed since, "
                "and a kernel holds the two apart",
                read.span,
                f"keep one name for the list, or copy it with list(); to change `{name}` in a "
                f"loop, go through range(len({name})); for rows, write [[0] * n for _ in range(m)]",
                [("it changes here:", cause.span)],
            )
    returning = [[state.group(each) for each in leave.lists] for leave, state in exits]
    frame.lists.results = [frozenset().union(*each) for each in zip(*returning, strict=False)]


def _can_refer(frame: Frame, holder: Holder) -> bool:
    web = holder.web
    if holder not in frame.referable or not isinstance(web, Web):
        return False
    return sum(member.signature is not None for member in web.members) == 1


def _lineage(frame: Frame, flow: Flow, holder: Holder) -> set[Holder]:
    """A holder and those that it was taken from, up to one that needs a variable of its own."""
    line = {holder}
    while _can_refer(frame, holder) and len(sources := flow.sources[holder] - line) == 1:
        (holder,) = sources
        line.add(holder)
    return line


def _called(holder: Holder) -> str:
    return f"`{holder.name}`" if holder.name else "an array"


def _stale(read: events.Read, cause: Cause) -> CompileError:
    own, other = _called(read.holder), _called(cause.other)
    if cause.how == "stored":
        return CompileError(
            f"{own} may be a view of memory that has been written since, but is held as a copy",
            read.span,
            "take a `.copy()` of the view, or read the memory again",
            [("it may be written here:", cause.span)],
        )
    if cause.how == "rebound":
        problem = f"{own} is a view of {other} that changes, and outlives that name's array"
        related = f"{other} gets another here:"
    else:
        if cause.other.name in ("", read.holder.name):
            other = "another array"
        problem = (
            f"{own} may share its elements with {other}, which has changed since, "
            "and a kernel holds the two apart"
        )
        related = "it changes here:"
    return CompileError(problem, read.span, COPY_HINT, [(related, cause.span)])


def _summary(frame: Frame, exits: list[tuple[events.Leave, State]], overlaps: Overlaps) -> Sharing:
    changed: dict[int, Borrowed | None] = {}
    for k, parameter in enumerate(frame.borrowed):
        if any(parameter.callers in state.stale for _, state in exits):
            mine = parameter.own, parameter.kept
            is_lost = any(holder in state.stale for holder in mine for _, state in exits)
            changed[k] = None if is_lost else parameter
    sharing = Sharing(changed, set(), set(), set(), {})
    numbers: set[Holder] = set()
    for leave, state in exits:
        for holder in state.group(leave.zero_d):
            roots = overlaps.roots(holder.memory) if holder.memory else ()
            numbers.update([holder._replace(memory=None)], *map(events.of_memory, roots))
        groups = [state.group(holders) for holders in leave.results]
        for k, group in enumerate(groups):
            sharing.arguments.update(
                (k, j) for j, parameter in enumerate(frame.borrowed) if parameter.callers in group
            )
            sharing.results.update((k, j) for j in range(k) if groups[j] & group)
            viewed = (holder.memory for holder in group if holder.memory)
            sharing.views.update((k, root) for each in viewed for root in overlaps.roots(each))
    return sharing._replace(zero_d=frozenset(numbers))
