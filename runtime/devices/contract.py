"""What a device's driver gives polykern. Public, as `polykern.backend`.

A driver is thin. polykern checks launches against `Properties`, maps them to the grid, skips empty
ones, pools memory, and keeps alive whatever queued work uses. Buffers, streams and events are the
driver's own objects. Any thread may call any method; a failure is a `DeviceError`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from polykern.targets.emitted import Emitted, Features, LaunchPlan
from polykern.targets.registry import CONTRACT_VERSION as CONTRACT_VERSION
from polykern.transpiler.frozen import Frozen

if TYPE_CHECKING:
    from polykern.targets.gpu.launches import Preferences

Bytes = np.ndarray[Any, np.dtype[np.uint8]]  # contiguous, with one axis, and never empty
Dimensions = tuple[int, int, int]  # x, y and z; x is the fastest


class Properties(Frozen, kw_only=True):
    description: str
    max_group_size: int
    max_group_shape: Dimensions
    max_groups: Dimensions
    max_items: int = (1 << 63) - 1  # work-items in one of the vendor's launches
    subgroup_size: int
    shared_bytes: int
    argument_bytes: int
    dtypes: frozenset[str]  # NumPy's names
    is_gpu: bool = True
    subnormals: bool = True  # if not, float32 ones may be flushed to zero
    pointer_offsets: bool = True  # if not, a kernel is passed only the starts of buffers
    dlpack_device: tuple[int, int] | None = None  # if given, the driver is `Interoperable`
    multiprocessors: int = 0  # or compute units: what runs whole groups. 0 if it is not known


class Address(NamedTuple):
    buffer: Any
    offset: int = 0  # in bytes


class Compiler(Protocol):
    @property
    def identity(self) -> str | None:
        """Everything about the compiler and the hardware that can change a binary.

        With None, nothing is kept on disk, and a binary may be any object that `load` takes.
        """

    def compile(self, sources: Sequence[Emitted]) -> list[bytes]:
        """A binary for each source. Rejected source is an `InternalError` that keeps the log."""


class Program(Protocol):
    """A loaded kernel.

    It may also have two ints that guide the choice of a plain kernel's group:
    `preferred_group_size`, its best for a large range, and `preferred_multiple`.
    """

    @property
    def max_group_size(self) -> int:
        """At most the device's; less if the kernel needs many registers."""

    def launch(
        self,
        arguments: Sequence[Address | np.generic],
        groups: Dimensions,
        group_size: Dimensions,
        stream: Any,
    ) -> None:
        """Queues the kernel, with one argument of the planned type for each parameter."""


class Driver(Protocol):
    """One device. What takes a stream is queued in order on it, and may return at once.

    It may also have any of these, and polykern does without each that it lacks:

    - `record_untimed(stream)`: as `record`, for an event that `elapsed` is never given.
    - `clear(target, size, stream)`: sets bytes to zero, in place of a kernel.
    - `copy_strided(target, source, shape, strides, stream)`: copies an array of bytes, in place of
      a kernel. `strides` has the target's and the source's, and the two do not overlap.
    - `capture(work)`: for a graph. `work(stream)` queues only launches and `copy`s, the same each
      time. The result is called in its place, and does as much at less cost.
    - `preparing()`: a context around the translating and compiling of each kernel, in which the
      driver may get on with slow work of its own.
    """

    @property
    def target(self) -> str: ...

    @property
    def compiler(self) -> Compiler: ...

    @property
    def properties(self) -> Properties: ...

    def load(self, binary: bytes, plan: LaunchPlan) -> Program: ...

    def allocate(self, size: int) -> Any:
        """A buffer of at least one byte, freed when it is collected. May raise `MemoryError`."""

    def allocate_pinned(self, size: int) -> Bytes:
        """Host memory that copies quickly, freed when it is collected."""

    def upload(self, target: Address, source: Bytes, stream: Any) -> None: ...

    def download(self, target: Bytes, source: Address, stream: Any) -> None: ...

    def copy(self, target: Address, source: Address, size: int, stream: Any) -> None:
        """Between two ranges on this device that do not overlap."""

    def create_stream(self, priority: int) -> Any:
        """A stream that waits for no other. A lower priority is more urgent, and 0 is usual."""

    def synchronize(self, stream: Any) -> None: ...

    def record(self, stream: Any) -> Any:
        """An event that happens when what is now queued has finished."""

    def wait(self, stream: Any, event: Any) -> None:
        """Holds back what is queued later until the event has happened."""

    def has_happened(self, event: Any) -> bool: ...

    def wait_for(self, event: Any) -> None:
        """Holds back the calling thread."""

    def elapsed(self, start: Any, end: Any) -> float:
        """The seconds between two events that have happened."""


def features(driver: Driver) -> Features:
    """No part of the contract: only polykern's own SYCL and OpenCL drivers choose."""
    return getattr(driver, "_features", Features())


def preferences(program: Program | None, given: tuple[int, ...] | None) -> Preferences:
    """No part of the contract: a program's optional members, and the user's `group_size`."""
    from polykern.targets.gpu.launches import USUAL_GROUP, Preferences  # `cpu` does without

    size = getattr(program, "preferred_group_size", USUAL_GROUP)
    return Preferences(size, getattr(program, "preferred_multiple", 1), given)


class Interoperable(Protocol):
    """A driver whose memory and streams other libraries can use.

    It may also have `is_capturing(stream)`: whether a graph is being made of an adopted stream.
    """

    def address_of(self, buffer: Any) -> int: ...

    def index_of(self, address: int) -> int:
        """Which of the vendor's devices has this address; negative if none has."""

    def adopt(self, address: int, size: int, owner: object) -> Any:
        """A buffer over another library's memory, which keeps `owner` alive."""

    def handle_of(self, stream: Any) -> int: ...

    def adopt_stream(self, handle: int) -> Any:
        """The vendor's stream with this handle; 0 is its default stream."""


class Backend(Protocol):
    """A kind of device. An entry point in `polykern.devices` names one."""

    @property
    def contract_version(self) -> int: ...

    def count(self) -> int:
        """How many devices there are. With none, a `DeviceError` says what to install."""

    def open(self, index: int) -> Driver: ...
