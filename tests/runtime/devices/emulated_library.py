"""An array library shaped like CuPy, on an emulated GPU: its work waits on its own streams."""

import contextlib
import operator
from types import SimpleNamespace

import numpy as np

from polykern.runtime.memory.interop import dlpack
from polykern.runtime.memory.interop.layout import CUDA, Layout
from tests.emulators.cupy_stand_in import Stream

_NEVER_DESTROYED = set()  # as PyTorch's streams are


class LibraryStream:
    """It captures in PyTorch's mode, which forbids more than CuPy's does."""

    def __init__(self, library, handle=None, keeper=None) -> None:
        self._library, self._keeper, self._runtime = library, keeper, library.driver._runtime
        if handle is None:
            self._keeper = library.driver.create_stream(0)
        self.ptr = self._keeper.ptr if handle is None else handle

    def __cuda_stream__(self):
        return 0, self.ptr

    def __enter__(self):
        self._previous, self._library.current = self._library.current, self
        return self

    def __exit__(self, *raised):
        self._library.current, self._previous = self._previous, None

    @property
    def done(self) -> bool:
        with self._library.driver._current():
            last = self._runtime._look_up(self.ptr, Stream).queue.last
        return not last or bool(last.ended)

    def begin_capture(self) -> None:
        with self._library.driver._current():
            self._runtime.streamBeginCapture(self.ptr, 0)

    def end_capture(self):
        current, runtime = self._library.driver._current, self._runtime
        with current():
            graph = runtime.graphInstantiate(runtime.streamEndCapture(self.ptr))

        def launch(stream):
            with current():
                runtime.graphLaunch(graph, stream.ptr)

        return SimpleNamespace(launch=launch)


class Library:
    def __init__(self, device) -> None:
        self.driver = device._context.driver
        self.place = self.driver.properties.dlpack_device
        self.current = LibraryStream(self, 0)
        self.ndarray = type("ndarray", (Array,), {})  # so that no route serves two libraries

        def new_stream(non_blocking=True):
            return LibraryStream(self)

        new_stream.from_external = lambda s: LibraryStream(self, s.__cuda_stream__()[1], s)
        self.on_new_stream = new_stream
        self.cuda = SimpleNamespace(
            Device=contextlib.nullcontext,
            Stream=new_stream,
            get_current_stream=lambda index: self.current,
        )

    def queue(self, work) -> None:
        with self.driver._current():
            self.driver._runtime._look_up(self.current.ptr, Stream).add(work)

    def RawKernel(self, code, name):
        return lambda *launch: None  # work here is always as late as it can be

    def array(self, values):
        memory = self.driver.allocate(max(values.nbytes, 1))
        layout = Layout(memory.ptr, values.shape, values.strides, values.dtype, True)
        result, values = self.ndarray(self, layout.as_numpy(memory)), values.copy()
        self.queue(lambda elements=result.elements: np.copyto(elements, values))
        return result

    def asnumpy(self, array):
        self.driver.synchronize(self.current)
        return array.elements.copy()

    def from_dlpack(self, producer):
        stream = self.current.ptr or (1 if self.place[0] == CUDA else 0)
        capsule = producer.__dlpack__(stream=stream, max_version=(1, 0))
        return self.ndarray(self, dlpack.read(capsule).as_numpy(capsule))

    def asarray(self, producer):
        """It ignores the interface's stream, as some libraries do."""
        interface = producer.__cuda_array_interface__
        return self.ndarray(
            self, np.asarray(SimpleNamespace(__array_interface__=interface, _=producer))
        )


class Array:
    def __init__(self, library: Library, elements: np.ndarray) -> None:
        self.library, self.elements, self.shape = library, elements, elements.shape
        self.device = SimpleNamespace(id=library.place[1])
        self.data = SimpleNamespace(ptr=elements.ctypes.data, device_id=self.device.id)
        self.dtype, self.strides = elements.dtype, elements.strides

    def __getitem__(self, key):
        return type(self)(self.library, self.elements[key])

    def swapaxes(self, *axes):
        return type(self)(self.library, self.elements.swapaxes(*axes))

    def __iadd__(self, number):
        self.library.queue(lambda: operator.iadd(self.elements, number))
        return self

    def __imul__(self, number):
        self.library.queue(lambda: operator.imul(self.elements, number))
        return self

    def __dlpack_device__(self):
        return self.library.place

    def __dlpack__(self, *, stream=None, max_version=None):
        driver, elements = self.library.driver, self.elements
        if stream != -1:
            driver.wait(driver.adopt_stream(stream or 0), driver.record(self.library.current))
        layout = Layout(elements.ctypes.data, self.shape, elements.strides, elements.dtype, True)
        return dlpack.make(layout, self.library.place, elements, max_version)


def as_cuda_tensors(torch, library: Library, monkeypatch):
    """Gives a function from one of the library's arrays to a real tensor over its memory, which
    says that it is on that GPU. PyTorch's current stream is then the library's."""

    class OnGpu(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl
        is_cpu, is_cuda = False, True

        def get_device(self):
            return self.lent.device.id

        def detach(self):
            return self.lent

        def __dlpack_device__(self):
            return self.lent.__dlpack_device__()

    def tensor_of(array: Array):
        tensor = torch.from_numpy(array.elements).as_subclass(OnGpu)
        tensor.lent = array
        return tensor

    def current_stream(index):
        _NEVER_DESTROYED.add(library.current)
        return library.current.ptr

    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", current_stream, raising=False)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_of", contextlib.nullcontext)
    return tensor_of
