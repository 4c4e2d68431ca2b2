"""Every check, by topic, and running them on a device."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Literal, NamedTuple

from polykern.conformance import _algorithms as algorithms
from polykern.conformance import _graphs as graphs
from polykern.conformance import _operations as operations
from polykern.conformance._case import Case
from polykern.conformance._kernels import CASES, devices
from polykern.runtime.devices import Device
from polykern.runtime.launch.preparing import compile_together
from polykern.transpiler.errors import Error, LaunchError, UnsupportedError

Check = Case | Callable[[Device], None]
Status = Literal["passed", "skipped", "FAILED"]

TOPICS = (
    "corpus",
    "dtypes",
    "floats",
    "views",
    "empty",
    "grids",
    "limits",
    "memory",
    "order",
    "graphs",
    "algorithms",
)


class Result(NamedTuple):
    topic: str
    name: str
    status: Status
    detail: str = ""


class Lacking(Exception):
    """The device says that it has not what a check needs."""


def run(device: Device, topics: Collection[str] = TOPICS) -> Iterator[Result]:
    chosen = [
        (t, check) for t, checks in _checks(device).items() if t in topics for check in checks
    ]
    _compile([check for _, check in chosen if isinstance(check, Case)], device)
    if "algorithms" in topics:
        algorithms.compile_ahead(device)
    for topic, check in chosen:
        if isinstance(check, Case):
            yield attempt(topic, check.name, partial(_check_case, check, device))
        else:
            yield attempt(topic, check.__name__, partial(check, device))


def attempt(topic: str, name: str, check: Callable[[], None]) -> Result:
    try:
        check()
    except (Lacking, UnsupportedError) as lack:
        return Result(topic, name, "skipped", str(lack).partition("\n")[0])
    except (AssertionError, Error) as fault:
        return Result(topic, name, "FAILED", f"{type(fault).__name__}: {str(fault).strip()}")
    except Exception:  # a driver under test can raise anything
        return Result(topic, name, "FAILED", traceback.format_exc(-3).strip())
    return Result(topic, name, "passed")


def _compile(cases: list[Case], device: Device) -> None:
    """Only saves time: whatever fails here fails again, under its own name, when it is run."""
    launches = []
    for case in cases:
        with contextlib.suppress(Exception):
            launches.append(case.prepare(device.name))
    with contextlib.suppress(Exception):
        compile_together(launches)


def _checks(device: Device) -> Mapping[str, list[Check]]:
    keeps_subnormals = device._context.properties.subnormals
    return {
        "corpus": [*CASES.values()],
        "dtypes": [
            *(
                Case(dtype, devices.choose, partial(devices.choosing, dtype=dtype))
                for dtype in filter(device.supports, devices.DTYPES)
            ),
            operations.dtypes_that_it_lacks,
        ],
        "floats": [
            *devices.floats,
            *(devices.subnormals if keeps_subnormals else [subnormals]),
            operations.host_keeps_subnormals,
        ],
        "views": [
            *devices.views,
            operations.launches_on_device_views,
            operations.copies_of_device_views,
            operations.overlapping_copy,
            operations.overlapping_dtypes,
        ],
        "empty": [*devices.empties],
        "grids": [*devices.grids],
        "limits": [
            *(_shared_limits(device) if device.shared_bytes else [shared_memory]),
            operations.too_large_a_group,
        ],
        "memory": [
            operations.round_trips,
            operations.zeros_in_used_memory,
            operations.host_data_changed_after_upload,
            operations.to_another_device,
            operations.pinned_copies,
            operations.dropped_while_in_use,
            operations.dropped_in_a_cycle,
            operations.out_of_memory,
        ],
        "order": [
            operations.order_in_a_stream,
            operations.events_between_streams,
            operations.elapsed_time,
        ],
        "graphs": [
            graphs.replays_in_order,
            graphs.copies_zeros_and_temporaries,
            graphs.a_fault_in_a_replay,
        ],
        "algorithms": [*algorithms.checks()],
    }


def _check_case(case: Case, device: Device) -> None:
    try:
        case.check(device.name)
    except LaunchError as error:
        if not device.shared_bytes and "shared memory" in str(error):
            shared_memory(device)
        raise


def _shared_limits(device: Device) -> list[Check]:
    return [
        _mirror("the largest group", device.max_group_size, device.max_group_size),
        _mirror("all shared memory", 8, device.shared_bytes // 4),
        operations.too_much_shared_memory,
    ]


def _mirror(name: str, items: int, words: int) -> Case:
    return Case(name, devices.mirror, partial(devices.mirroring, items=items, words=words))


def subnormals(device: Device) -> None:
    raise Lacking(f"{device} may flush float32 subnormals")


def shared_memory(device: Device) -> None:
    raise Lacking(f"{device} has no shared memory")
