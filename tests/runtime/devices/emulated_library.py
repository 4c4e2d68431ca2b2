"""An array library shaped like CuPy, on an emulated GPU: its work waits on its own streams."""

import contextlib
import operator
from types import SimpleNamespace

import numpy as np

from polykern.runtime.memory.interop import dlpack
from polykern.runtime.memory.interop.layout import CUDA, Layout
from tests.emulators.cupy_stand_in import Stream


class Library:
    def __init__(self, device) -> None:
        self.driver = device._context.driver
        self.place = self.driver.properties.dlpack_device
        self.current = self.driver.adopt_stream(0)
        self.ndarray = Array
        self.cuda = SimpleNamespace(
            Device=contextlib.nullcontext,
            Stream=self.on_new_stream,
            get_current_stream=lambda index: self.current,
        )

    @contextlib.contextmanager
    def on_new_stream(self, non_blocking=True):
        previous, self.current = self.current, self.driver.create_stream(0)
        try:
            yield
        finally:
            self.current = previous

    def queue(self, work) -> None:
        with self.driver._current():
            runtime = self.driver._runtime
            runtime._look_up(self.current.ptr, Stream).queue.add(work)

    def RawKernel(self, code, name):
        return lambda *launch: None  # work here is always as late as it can be

    def array(self, values):
        memory = self.driver.allocate(max(values.nbytes, 1))
        layout = Layout(memory.ptr, values.shape, values.strides, values.dtype, True)
        result, values = Array(self, layout.as_numpy(memory)), values.copy()
        self.queue(lambda elements=result.elements: np.copyto(elements, values))
        return result

    def asnumpy(self, array):
        self.driver.synchronize(self.current)
        return array.elements.copy()

    def from_dlpack(self, producer):
        stream = self.current.ptr or (1 if self.place[0] == CUDA else 0)
        capsule = producer.__dlpack__(stream=stream, max_version=(1, 0))
        return Array(self, dlpack.read(capsule).as_numpy(capsule))

    def asarray(self, producer):
        """It ignores the interface's stream, as some libraries do."""
        interface = producer.__cuda_array_interface__
        return Array(self, np.asarray(SimpleNamespace(__array_interface__=interface, _=producer)))


class Array:
    def __init__(self, library: Library, elements: np.ndarray) -> None:
        self.library, self.elements, self.shape = library, elements, elements.shape
        self.device = SimpleNamespace(id=library.place[1])

    def __getitem__(self, key):
        return Array(self.library, self.elements[key])

    def swapaxes(self, *axes):
        return Array(self.library, self.elements.swapaxes(*axes))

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
