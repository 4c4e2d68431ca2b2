"""Each of the vectoriser's primitives gives what NumPy does, in each form that this machine runs.

A primitive's memory ends where an unreadable page starts, and then starts where one ends.
"""

import ctypes
import functools
import itertools
import mmap
import subprocess
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

from polykern.targets.cpu.flags import flags
from polykern.targets.cpu.printer import DIALECT, CpuPrinter
from polykern.targets.cpu.vectorise.registers import (
    DOUBLES,
    FLOATS,
    INTS,
    LONGS,
    NOWHERE,
    REGISTERS,
    UINTS,
    ULONGS,
    Register,
    action,
    primitive,
    register_for,
)
from polykern.targets.names import Names
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Pointer, Scalar, Space
from tests.end_to_end.fuzz import vectoriser
from tests.targets.cpu import harness

ROUNDS = 40


class Case(NamedTuple):
    """`check` is given a function that calls the primitive, and a `Data`."""

    check: Callable
    name: str
    result: Register | Scalar | None
    operands: tuple
    options: dict

    def __str__(self):
        return f"{self.name}({', '.join(map(str, self.operands))}) {self.result} {self.options}"


def case(check, name, result, *operands, **options):
    return Case(check, name, result, operands, options)


@functools.cache
def edges(dtype):
    if dtype.kind != "f":
        powers = [(1 << k) + d for k in range(8 * dtype.itemsize) for d in (-1, 0, 1)]
        powers += [(1 << k) + (1 << k - 24) + d for k in (25, 53, 62) for d in (-1, 0, 1)]  # ties
        return np.array([*powers, *(-p % 2**64 for p in powers)], np.uint64).astype(dtype)
    powers = np.array([2.0**k for k in (-130, -24, -1, 0, 16, 23, 31, 32, 51, 52, 63, 64)])
    values = np.array([0, 0.3, 1.5, 2.5, 65520, np.inf, np.nan, *powers]).astype(dtype)
    values = np.concatenate([values, np.nextafter(values, 0), np.nextafter(values, 2 * values)])
    return np.concatenate([values, -values])


@functools.cache
def fenced_page():
    pages = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.uint8).reshape(3, -1)
    for page in pages[::2]:
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(page.ctypes.data), page.ctypes.shape[0], 0)
            == 0
        )
    return pages[1]


class Data:
    def __init__(self, lanes, round, rng):
        self.lanes, self.round, self.rng = lanes, round, rng

    def count(self, register):
        return self.lanes * 32 // register.bits

    def values(self, type, count=None):
        """Any bits in one round, edges in another, and numbers of a usual size in a third."""
        dtype, count = getattr(type, "lane", type).dtype, count or self.count(type)
        if self.round % 3 == 0:
            return np.frombuffer(self.rng.bytes(count * dtype.itemsize), dtype)
        if self.round % 3 == 1:
            return self.rng.choice(edges(dtype), count)
        return self.rng.normal(0, 1000, count).astype(dtype)

    def active(self, register):
        """All the lanes, none, the first few, the last few, or any."""
        lanes = np.arange(self.count(register))
        first = lanes < self.rng.integers(len(lanes))
        return [lanes >= 0, lanes < 0, first, ~first, self.rng.random(len(lanes)) < 0.5][
            self.round % 5
        ]

    def memory(self, type, touched):
        """Just the elements from the least index to the greatest, and where index 0 would be."""
        least, most = (int(touched.min()), int(touched.max())) if touched.size else (0, 0)
        size, page = (most - least + 1) * type.itemsize, fenced_page()
        array = (page[-size:] if self.round % 2 else page[:size]).view(held(type).dtype)
        array[:] = self.values(held(type), len(array))
        return array, least, array.ctypes.data - least * type.itemsize


def held(type):
    return Scalar.UINT16 if type.is_half else type


def assert_same(actual, expected):
    expected = np.asarray(expected).astype(actual.dtype)
    is_same = actual.view(f"u{actual.itemsize}") == expected.view(f"u{actual.itemsize}")
    assert (is_same | (actual != actual) & (expected != expected)).all(), f"{actual} != {expected}"


# What computes


def like(function, name, result, *types, **options):
    def check(call, data):
        operands = [data.values(type) for type in types]
        assert_same(call(*operands), function(*operands))

    return case(check, name, result, *types, **options)


def truncated(dtype, *parts):
    values, limit = np.concatenate(parts), 2.0 ** (np.iinfo(dtype).bits - 1)
    return np.where(abs(values) < limit, values, -limit).astype(dtype)


def check_masks(function, register, *types):
    def check(call, data):
        active, operands = data.active(register), [data.values(type) for type in types]
        assert_same(call(-active.astype(int), *operands), function(active, *operands))

    return check


def check_product(half):
    def check(call, data):
        a, b = (data.values(half, data.count(LONGS)).astype(np.int64) for _ in range(2))
        assert_same(call(a, b), a * b)

    return check


def check_fma(register):
    def check(call, data):
        """What rounding takes from (1 + a)(1 + b) is a * b, which only a fused sum recovers."""
        epsilon = np.finfo(register.lane.dtype).eps
        a, b = data.rng.integers(1, 1000, (2, data.count(register))) * float(epsilon)
        assert_same(call(1 + a, 1 + b, -(1 + a + b)), a * b)

    return check


def check_mul_add(register):
    def check(call, data):
        """Only some processors fuse it, so these need no rounding."""
        a, b, c = data.rng.integers(1, 1000, (3, data.count(register)))
        assert_same(call(a, b, c), a * b + c)

    return check


def check_rsqrt(call, data):
    a = data.values(FLOATS)
    np.testing.assert_allclose(call(a), 1 / np.sqrt(a.astype(float)), rtol=4e-7)


def check_splat(register):
    def check(call, data):
        value = data.values(register)[0]
        assert_same(call(value), [value] * data.count(register))

    return check


def check_iota(call, data):
    numbers = call()
    assert_same(numbers, range(len(numbers)))


def computing():
    for t in REGISTERS.values():
        yield case(check_splat(t), "splat", t, t.lane)
        yield case(check_iota, "iota", t)
        yield case(check_masks(np.where, t, t, t), "select", t, t.mask, t, t)
        yield like(lambda a, b, i: np.append(a, b)[i % (2 * len(a))], "permute", t, t, t, t.mask)
        yield like(np.flip, "reverse", t, t)
        yield like(lambda a, b: np.where(a < b, a, b), "min", t, t, t)
        yield like(lambda a, b: np.where(a > b, a, b), "max", t, t, t)
    for t in (INTS, LONGS):
        yield case(check_masks(np.any, t), "any", Scalar.BOOL, t)
        bits = check_masks(lambda active: sum(1 << np.flatnonzero(active)), t)
        yield case(bits, "bits", Scalar.UINT32, t)
        yield like(np.abs, "abs", t, t)
    for t in (UINTS, ULONGS):
        yield like(lambda a: [int(x).bit_count() for x in a], "popcount", t, t)
        yield like(lambda a: [8 * a.itemsize - int(x).bit_length() for x in a], "clz", t, t)
    for t, half in ((LONGS, Scalar.INT32), (ULONGS, Scalar.UINT32)):
        yield case(check_product(half), "narrow_product", t, t, t)
        yield like(np.asarray, "convert", DOUBLES, t)
        for d in (3, 1000003, t.lane.bounds[1] - 58):
            yield like(lambda a, d=d: (a - np.fmod(a, d)) // d, "long_div", t, t, divisor=d)
            yield like(lambda a, d=d: np.fmod(a, d), "long_rem", t, t, divisor=d)
    yield like(lambda a, b: np.append(a, b) >> 32, "pack", INTS, LONGS, LONGS, upper=1)
    for t in (FLOATS, DOUBLES):
        for name in ("sqrt", "rint", "floor", "ceil", "trunc"):
            yield like(getattr(np, name), name, t, t)
        yield case(check_fma(t), "fma", t, t, t, t)
        yield case(check_mul_add(t), "mul_add", t, t, t, t)
        yield like(functools.partial(truncated, t.mask.lane.dtype), "truncate", t.mask, t)
    yield case(check_rsqrt, "rsqrt", FLOATS, FLOATS)
    yield like(functools.partial(truncated, np.int32), "truncate_pair", INTS, DOUBLES, DOUBLES)
    yield like(lambda a: a.astype(np.uint16).view(np.float16), "from_float16", FLOATS, INTS)
    yield case(check_to_float16, "to_float16", INTS, FLOATS)
    widenings = [*itertools.product((INTS, UINTS), (LONGS, DOUBLES)), (FLOATS, DOUBLES)]
    for (a, t), k in itertools.product(widenings, range(2)):
        yield like(lambda a, k=k: np.split(a, 2)[k], "widen", t, a, half=k)
    for a, t in ((LONGS, INTS), (ULONGS, UINTS), *((a, FLOATS) for a in (LONGS, ULONGS, DOUBLES))):
        yield like(np.append, "pack", t, a, a)


def check_to_float16(call, data):
    a = data.values(FLOATS)
    bits = call(a)
    assert not (bits >> 16).any()
    assert_same(bits.astype(np.uint16).view(np.float16), a)


# What loads and stores


def loading(name, type, masked, stride=1, **options):
    t = register_for(type)

    def check(call, data):
        at = np.arange(data.count(t)) * stride
        active = data.active(t) | (not masked)
        around, skew = np.arange(options.get("reach", 0) + 1), options.get("skew", 0)
        array, least, start = data.memory(type, np.add.outer(at[active], around).ravel())
        expected = np.where(active, array.take(at + skew - least, mode="clip"), 0)
        assert_same(call(start, *[-active.astype(int)] * masked), expected)

    options |= {"stride": stride} if stride > 1 else {}
    return case(check, name, t, pointer(type), *[t.mask] * masked, **options)


def storing(name, type, masked, stride=1):
    t = register_for(type)

    def check(call, data):
        active, fields = data.active(t) | (not masked), [data.values(t) for _ in range(stride)]
        at = np.flatnonzero(active.repeat(stride))
        array, least, start = data.memory(type, at)
        expected = array.copy()
        expected[at - least] = np.stack(fields, 1)[active].ravel()
        call(start, *fields, *[-active.astype(int)] * masked)
        assert_same(array, expected)

    options = {"stride": stride} if stride > 1 else {}
    return case(check, name, None, pointer(type), *[t] * stride, *[t.mask] * masked, **options)


def scattered(data, type, indices, columns=1, masked=True):
    """Gives the elements from each lane's on, and a gather's operands. Indices of 64 bits need
    them all, and those of lanes that are not active are wild."""
    t, base = register_for(type), (1 << 33) * (indices[0] is LONGS)
    active = data.active(t) | (not masked)
    at = data.rng.integers(-100, 100, (len(active), 1)) + np.arange(columns) + base
    array, least, start = data.memory(type, at[active])
    index = np.where(active, at[:, 0], data.values(indices[0], len(active)))
    found = np.where(active, array.take(at - least, mode="clip").T, 0)
    return found, (start, -active.astype(int), *np.split(index, len(indices)))


def gathering(type, *indices):
    t = register_for(type)

    def check(call, data):
        (expected,), operands = scattered(data, type, indices)
        assert_same(call(*operands), expected)

    return case(check, "gather", t, pointer(type), t.mask, *indices)


def tiling(type, *indices):
    t = register_for(type)

    def check(call, data):
        count, columns = data.count(t), data.rng.integers(1, 2 * data.count(t))
        expected, operands = scattered(data, type, indices, min(columns, count))
        room = np.zeros(4096, np.uint8)
        tile = room[-room.ctypes.data % 64 :].view(t.lane.dtype)[: count**2].reshape(count, count)
        call(tile.ctypes.data, columns, *operands)
        assert_same(tile[:columns], expected)

    return case(
        check, "load_tile", None, pointer(t), Scalar.UINT64, pointer(type), t.mask, *indices
    )


def gathering_records(type, count, masked, *indices):
    t = register_for(type)

    def check(call, data):
        expected, (start, mask, *index) = scattered(data, type, indices, count, masked)
        room = np.zeros(4096, np.uint8)
        members = room[-room.ctypes.data % 64 :].view(t.lane.dtype)[: count * data.count(t)]
        call(members.ctypes.data, start, *[mask] * masked, *index)
        assert_same(members.reshape(count, -1)[:, mask != 0], expected[:, mask != 0])

    name, operands = "gather_records" + "_masked" * masked, (*[t.mask] * masked, *indices)
    return case(check, name, None, pointer(t), pointer(type), *operands, count=count)


def looking_up(type, length):
    t = register_for(type)

    def check(call, data):
        table, _, start = data.memory(type, np.arange(length))
        index = np.where(
            data.active(t), data.rng.integers(length, size=data.count(t)), data.values(t.mask)
        )
        inside = (index >= 0) & (index < length)
        assert_same(call(start, index)[inside], table[index[inside]])

    return case(check, "look_up", t, pointer(type), t.mask, length=length)


def gathering_near(type):
    t = register_for(type)

    def check(call, data):
        """Indices that rise slowly or quickly, and some that stray from between the outer two."""
        index = np.cumsum(data.rng.integers(data.round % 6 + 1, size=data.lanes)) - 20
        index[1] += data.rng.choice([0, 0, 0, -40, 40])
        array, least, start = data.memory(type, index)
        assert_same(call(start, index), array[index - least])

    return case(check, "gather_near", t, pointer(type), INTS)


def loading_spaced(type):
    t = register_for(type)

    def check(call, data):
        stride = data.round % 3 + 2
        index = np.arange(data.lanes * 32 // t.bits) * stride
        array, _, start = data.memory(type, index)
        assert_same(call(start, np.int32(stride)), array[index])

    return case(check, "load_spaced", t, pointer(type), Scalar.INT32)


def streaming(type):
    t = register_for(type)

    def check(call, data):
        """It bypasses the caches only where it is aligned."""
        offset, value = data.round % 3, data.values(t)
        array, _, _ = data.memory(type, np.arange(3 * len(value)))
        expected = array.copy()
        expected[offset:][: len(value)] = value
        call(array[offset:].ctypes.data, value, data.round % 5 > 0)
        assert_same(array, expected)

    return case(check, "stream", None, pointer(type), t, Scalar.BOOL)


def pointer(type):
    return Pointer(type, Space.GLOBAL, True)


def moving(types, strides, lengths):
    for type in map(Scalar, types):
        for masked in (False, True):
            yield loading("load", type, masked)
            yield storing("store", type, masked)
        for indices in [(INTS,), (LONGS, LONGS)] if type.bits < 64 else [(LONGS,)]:
            yield gathering(type, *indices)
            counts = range(2, 128 // type.bits + 1) if type.bits >= 32 else ()
            for count, masked in itertools.product(counts, (False, True)):
                yield gathering_records(type, count, masked, *indices)
            yield from [tiling(type, *indices)] * bool(lengths and (strides[1:] or not indices[1:]))
        for stride, masked in itertools.product(strides, (False, True)):
            for skew, reach in [(0, 0), (1, stride - 1), *[(0, 1)] * bool(strides[1:])]:
                yield loading("load_strided", type, masked, stride, skew=skew, reach=reach)
            yield storing("store_records", type, masked, stride)
        yield from (looking_up(type, length) for length in lengths)


USUAL = [
    *computing(),
    *moving(["float32", "float64"], [3], [5, 20]),
    *moving(["uint8", "int16"], [3], []),
    storing("store_records", Scalar.UINT8, False, 4),
    *(streaming(Scalar(type)) for type in ("float32", "int64")),
    *(gathering_near(Scalar(type)) for type in ("float32", "uint8")),
    *(loading_spaced(Scalar(type)) for type in ("float32", "float64", "uint8")),
]
TYPES = ["int8", "uint8", "int16", "uint16", "float16", "uint32", "float32", "int64", "float64"]


def source(cases):
    """Each case has a function that takes the addresses of its operands, and then its result's."""
    printer = CpuPrinter(
        Names(root := ir.Function("root", (), (), (), NOWHERE), DIALECT.reserved), root
    )
    functions = []
    for number, (_, name, result, types, options) in enumerate(cases):
        operands = [
            printer.verbatim(f"UNALIGNED({printer.type(type)}, at[{k}])", type)
            for k, type in enumerate(types)
        ]
        if result:
            value = printer.text(primitive(name, result, *operands, **options))
            text = f"UNALIGNED({printer.type(result)}, at[{len(types)}]) = {value}"
        else:
            function = action(name, NOWHERE, *operands, **options).function
            text = printer.spelling.call(function, tuple(operands)).text
        functions.append(f"void case{number}(void** at) {{ {text}; }}")
    parts = *printer.definitions.values(), *printer.support.values(), *functions
    return "\n".join(["#include <stdbool.h>", *parts, "const int lanes = LANES;\n"])


def caller(function, case, data):
    def dtype(type):
        return np.int64 if isinstance(type, Pointer) else getattr(type, "lane", type).dtype

    def call(*operands):
        arrays = [
            np.array(o).astype(dtype(t)) for o, t in zip(operands, case.operands, strict=True)
        ]
        count = data.count(case.result) if isinstance(case.result, Register) else 1
        arrays.append(np.zeros(count, dtype(case.result or Scalar.BOOL)))
        function(np.array([array.ctypes.data for array in arrays]).ctypes)
        return arrays[-1]

    return call


def check_all(cases, command, folder):
    (folder / "source.c").write_text(source(cases))
    command = [
        *command,
        *harness.WARNINGS,
        "-fPIC",
        "-shared",
        "source.c",
        "-o",
        "library.so",
        "-lm",
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    library, rng = ctypes.CDLL(str(folder / "library.so")), np.random.default_rng(0)
    lanes = ctypes.c_int.in_dll(library, "lanes").value
    for (number, case), round in itertools.product(enumerate(cases), range(ROUNDS)):
        data = Data(lanes, round, rng)
        try:
            with np.errstate(all="ignore"):
                case.check(caller(library[f"case{number}"], case, data), data)
        except AssertionError as error:
            raise AssertionError(f"{case}: {error}") from None


def command_of(name):
    build = vectoriser.BUILDS[name]
    return [*harness.COMMANDS[build.compiler], *flags(fast_math=False), *build.options]


BUILDS = [
    pytest.param(name, marks=pytest.mark.needs(vectoriser.BUILDS[name].compiler))
    for name in vectoriser.available()
    if "sanitized" not in name
]


@pytest.mark.parametrize("build", BUILDS)
def test_each_primitive(build, tmp_path):
    check_all(USUAL, command_of(build), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("type", TYPES)
def test_each_type_in_memory(type, build, tmp_path):
    cases = list(moving([type], [2, 3, 4, 5, 7, 8, 9, 16], [1, 3, 8, 16, 17, 32]))
    check_all(cases, command_of(build), tmp_path)
