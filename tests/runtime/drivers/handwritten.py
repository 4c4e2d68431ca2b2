"""Kernels written in a vendor's language, to test its driver with nothing in between."""

import subprocess
import sys

import numpy as np

import polykern as pk
from polykern.runtime.devices.contract import Address
from polykern.targets.emitted import Emitted, LaunchPlan, PlannedParameter
from polykern.transpiler.ir.types import Scalar

ONE = (1, 1, 1)
EXTREMES = [
    np.bool_(True),
    np.int8(-128),
    np.uint16(65535),
    np.float32(-1.5),
    np.int64(-(2**53)),
    np.float64(0.1),
    np.uint32(2**32 - 1),
]


def source(text, parameters, rank=1, fast_math=False):
    """A kernel called `kernel_`. Drivers take the parameters' types from the text."""
    planned = (PlannedParameter("", "value", Scalar.INT32, None),) * parameters
    return Emitted(
        text, (), LaunchPlan("kernel_", planned, rank, None, Scalar.INT32, 0, (), fast_math)
    )


def run(driver, program, array, *scalars, groups=ONE, group_size=ONE):
    """What the kernel makes of a copy of the array, which is its first argument."""
    result, stream = array.copy(), driver.create_stream(0)
    address, contents = Address(driver.allocate(array.nbytes)), result.reshape(-1).view(np.uint8)
    driver.upload(address, contents, stream)
    program.launch([address, *scalars], groups, group_size, stream)
    driver.download(contents, address, stream)
    driver.synchronize(stream)
    return result


def output_of(script, environment=None):
    """From a new process, which must end well and print no warning."""
    command = [sys.executable, "-W", "error", "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def check_copies(driver):
    stream, pinned = driver.create_stream(0), driver.allocate_pinned(10)
    first, second = driver.allocate(20), driver.allocate(30)
    pinned[:] = range(10)
    driver.upload(Address(first, 3), pinned, stream)
    driver.copy(Address(second, 17), Address(first, 5), 6, stream)
    result = np.zeros(4, np.uint8)
    driver.download(result, Address(second, 18), stream)
    driver.synchronize(stream)
    assert result.tolist() == [3, 4, 5, 6]


def check_order_across_streams(driver, slow_program):
    """The program must spend a while, and then store 1 in its one int32."""
    urgent, idle = driver.create_stream(-5), driver.create_stream(5)
    address, result = Address(driver.allocate(4)), np.zeros(4, np.uint8)
    driver.upload(address, result, urgent)
    start = driver.record(urgent)
    slow_program.launch([address], ONE, ONE, urgent)
    end = driver.record(urgent)
    driver.wait(idle, end)
    driver.download(result, address, idle)
    copied = driver.record(idle)
    driver.wait_for(copied)
    assert result.view(np.int32).tolist() == [1]
    assert all(map(driver.has_happened, (start, end, copied)))
    assert 0 < driver.elapsed(start, end) <= driver.elapsed(start, copied)


def check_correct_rounding(driver, program):
    """The program must set each `a[i]` to `sqrt(a[i]) / b`."""
    values = np.random.default_rng(0).uniform(0, 100, 4096).astype(np.float32)
    values[:3] = np.nan, np.inf, 1e-40
    divisor = np.float32(3.7)
    result = run(driver, program, values, divisor, groups=(64, 1, 1), group_size=(64, 1, 1))
    np.testing.assert_array_equal(result, np.sqrt(values) / divisor)


@pk.kernel
def mark_tail(out, n):
    """Like __kernel void k() { or [=](sycl::nd_item<1> item) { in a comment."""
    i = pk.global_id()  # [=](sycl::nd_item<1> item)
    if n - i <= 4:
        out[i] = 1


def check_opening_test_of_an_id(device):
    """Intel's CPU runtime miscompiles this, unless the driver protects it."""
    out = np.zeros(256, np.int32)
    mark_tail(out, 256, ndrange=256, device=device)
    assert np.flatnonzero(out).tolist() == [252, 253, 254, 255]
