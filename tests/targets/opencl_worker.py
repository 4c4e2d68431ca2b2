"""Runs OpenCL kernels in a process of its own, whose driver loads before NumPy's libstdc++ does."""

import ctypes
import functools
import os
import warnings
from pathlib import Path


@functools.cache
def _open():
    for driver in Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors")).glob("*.icd"):
        ctypes.CDLL(driver.read_text().strip())
    import pyopencl

    warnings.simplefilter("ignore", pyopencl.CompilerWarning)
    context = pyopencl.create_some_context(interactive=False)
    return context, pyopencl.CommandQueue(context)


def run(text, entry, buffers, arguments, global_size, local_size):
    """An argument is a scalar's bytes, or a buffer's number and an offset. Gives the buffers."""
    context, queue = _open()
    import pyopencl

    memory = [pyopencl.fsvm_empty(context, len(b) + 1, "u1", alignment=64) for b in buffers]
    for array, contents in zip(memory, buffers, strict=True):
        memoryview(array)[:-1] = contents
    try:
        program = pyopencl.Program(context, text).build(["-cl-std=CL1.2"], cache_dir=False)
    except pyopencl.Error as error:  # which does not pickle
        raise RuntimeError(str(error)) from None
    kernel = pyopencl.Kernel(program, entry)
    for position, argument in enumerate(arguments):
        if isinstance(argument, tuple):
            argument = pyopencl.SVM(memory[argument[0]][argument[1] :])
        kernel.set_arg(position, argument)
    pyopencl.enqueue_nd_range_kernel(queue, kernel, global_size, local_size).wait()
    return [array[:-1].tobytes() for array in memory]
