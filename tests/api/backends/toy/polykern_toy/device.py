"""A device that does everything at once, in the calling thread."""

import ctypes
import hashlib
import math
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from polykern.backend import Address, InternalError, Properties

HERE = Path(__file__).parent
FLAGS = ["-shared", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-w"]
STACK_BYTES = 256 * 1024  # as in toy.c
RUNNING = threading.Lock()  # the ids and the shared arrays are globals


class Compiler:
    def __init__(self):
        version = subprocess.run(["cc", "--version"], capture_output=True, check=True).stdout
        runtime = b"".join((HERE / name).read_bytes() for name in ("toy.h", "toy.c"))
        self.identity = hashlib.sha256(repr((version, FLAGS, runtime)).encode()).hexdigest()

    def compile(self, sources):
        return [self._library(source.text) for source in sources]

    def _library(self, text):
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "kernel.so")
            inputs = ["-I", HERE, HERE / "toy.c", "-x", "c", "-", "-lm"]
            command = ["cc", *FLAGS, *inputs, "-o", output]
            done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
            if done.returncode:
                raise InternalError(f"cc rejected this:\n{text}\n{done.stderr}")
            return output.read_bytes()


class Program:
    max_group_size = 1024

    def __init__(self, binary, plan):
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            Path(file.name).write_bytes(binary)
            self._launch = ctypes.CDLL(file.name).toy_launch
        self._cooperative = plan.group_size is not None

    def launch(self, arguments, groups, group_size, stream):
        values = [
            np.array(a.buffer.ctypes.data + a.offset if isinstance(a, Address) else a)
            for a in arguments
        ]
        addresses = np.array([value.ctypes.data for value in values], np.uintp)
        groups, size = np.array([groups, group_size], np.int64)
        stacks = None
        if self._cooperative:
            stacks = np.empty(math.prod(group_size) * STACK_BYTES, np.uint8).ctypes
        with RUNNING:
            self._launch(addresses.ctypes, groups.ctypes, size.ctypes, stacks)


def _bytes(address, size):
    return address.buffer[address.offset : address.offset + size]


class Driver:
    """A buffer is a NumPy array, and an event is the time at which it happened."""

    target = "toy"
    properties = Properties(
        description="one work-item at a time",
        max_group_size=1024,
        max_group_shape=(1024, 1024, 1024),
        max_groups=(4096, 4096, 4096),
        subgroup_size=16,  # as in toy.h
        shared_bytes=64 * 1024,
        argument_bytes=4096,
        dtypes=frozenset(
            ["bool", "float32", "float64"]
            + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
        ),
    )

    def __init__(self):
        self.compiler = Compiler()

    def load(self, binary, plan):
        return Program(binary, plan)

    def allocate(self, size):
        return np.empty(size, np.uint8)

    allocate_pinned = allocate

    def upload(self, target, source, stream):
        _bytes(target, source.size)[:] = source

    def download(self, target, source, stream):
        target[:] = _bytes(source, target.size)

    def copy(self, target, source, size, stream):
        _bytes(target, size)[:] = _bytes(source, size)

    def create_stream(self, priority):
        return object()

    def synchronize(self, stream):
        pass

    def record(self, stream):
        return time.perf_counter()

    def wait(self, stream, event):
        pass

    def has_happened(self, event):
        return True

    def wait_for(self, event):
        pass

    def elapsed(self, start, end):
        return end - start


class Backend:
    contract_version = 1

    def count(self):
        return 1

    def open(self, index):
        return Driver()


BACKEND = Backend()
