"""Each way in which `cuda-ptx` shows up a fault."""

import dataclasses

import pytest

from polykern.conformance._kernels import CASES
from polykern.runtime.devices import backends
from polykern.transpiler.errors import DeviceError
from tests.emulators.backends import PtxEmulator
from tests.emulators.support import emitted, get, load, put, run, source
from tests.runtime.devices.variants import forget_afterwards

pytestmark = [
    pytest.mark.needs("clang", "nvrtc"),
    pytest.mark.filterwarnings("ignore:NVRTC warns"),  # of the variables that a body does not use
]

POISON = 0x7FF77FF7
SHARED = "__shared__ int t[64];"
# Each is sound with the first `n`, and has this fault with the second.
TRAPS = {
    "*(int4*)&a[n] = make_int4(i, 2, 3, 4);": (4, 2, "misaligned"),
    "a[i] = *(long long*)&a[n] >> i;": (2, 1, "misaligned"),
    "atomicAdd((int*)((char*)a + n), 1);": (4, 2, "misaligned"),
    f"{SHARED} t[i] = i; a[i] = *(short*)((char*)t + n);": (2, 1, "misaligned"),
    "a[n] = 1;": (63, 64, "illegal memory access"),
    f"{SHARED} t[i + n] = i; a[i] = t[i];": (32, 33, "illegal memory access"),
    f"{SHARED} t[i] = i; a[i] = t[n];": (0, -1, "illegal memory access"),
    "if (i == n) __syncthreads(); else __syncwarp();": (32, 3, "the same subgroup operation"),
    "a[i] = i < n ? __ballot_sync(~0u, 1) : __shfl_sync(~0u, i, 0);": (0, 3, "the same subgroup"),
    "__syncwarp(i < n ? 7 : ~0u); __syncthreads();": (0, 2, "the same subgroup operation"),
    "if (i == n) return; __syncthreads(); a[i] = 1;": (32, 3, "the same barrier"),
    "a[i] = __shfl_sync(~n, i, 1);": (0, 4, "not in its own mask"),
    "if (n) __trap();": (0, 1, "trapped"),
    "assert(i != n);": (32, 5, "trapped"),
}
WRONG_RESULTS = {
    "unwritten": f"{SHARED} a[i] = t[i]; t[i ^ n] = 1;",
    "unwritten local": "int own[8]; own[n] = 1; a[i] = own[i % 8];",
    "absent lane": "if (i < 16) a[i] = __shfl_sync(0xffff, i, 20);",
    "racy": f"{SHARED} t[i] = 1; if (n) __syncwarp(); a[group * 2 + i] = t[i ^ 1];",
}


@pytest.fixture(scope="module")
def driver():
    return PtxEmulator().open(0)


@pytest.fixture(scope="module")
def results(driver):
    bodies = {body: body for body in TRAPS} | WRONG_RESULTS
    sources = [source("cuda", body) for body in bodies.values()]
    programs = dict(zip(bodies, load(driver, *sources), strict=True))

    def results(name, n=0, items=32, groups=1):
        address, stream = put(driver, [0] * 64), driver.create_stream(0)
        run(programs[name], address, stream, n, items, groups)
        return get(driver, address, items * groups, stream)

    return results


@pytest.mark.parametrize("body", TRAPS)
def test_a_trap_is_an_error_and_the_device_goes_on(results, body):
    sound, faulty, words = TRAPS[body]
    with pytest.raises(DeviceError, match=words):
        results(body, faulty)
    results(body, sound)


def test_a_failed_assert_says_where(results, capfd):
    with pytest.raises(DeviceError):
        results("assert(i != n);", 5)
    assert "thread: [5,0,0] Assertion `i != n` failed." in capfd.readouterr().err


def test_what_was_never_written_is_poison(results):
    assert results("unwritten", items=4) == [POISON] * 4
    assert results("unwritten local", 2, items=4) == [POISON, POISON, 1, POISON]
    assert results("absent lane") == [POISON] * 16 + [0] * 16


def test_lanes_run_apart_and_in_either_order(results):
    assert results("racy", 0, items=2, groups=2) == [1, POISON, POISON, 1]
    assert results("racy", 1, items=2, groups=2) == [1] * 4


@pytest.mark.parametrize(
    "instruction",
    [
        "fns.b32 %0, %0, 0, 1;",  # its name
        "prmt.b32.rc8 %0, %0, 1, 2;",  # a modifier
        "add.s16x2 %0, %0, %0;",  # its type
        "bar.sync 1, 32;",  # one more operand
        "mov.u32 %0, %%smid;",  # a special register
    ],
)
def test_an_unknown_instruction_is_refused(driver, instruction):
    opcode = instruction.split()[0]
    with pytest.raises(DeviceError, match=f"cuda-ptx has no translation for `{opcode} "):
        load(driver, source("cuda", f'asm volatile("{instruction}" : "+r"(a[0]));'))


def test_a_warning_of_nvrtc_is_passed_on(driver):
    with pytest.warns(UserWarning, match="(?s)^NVRTC warns.*never referenced"):
        load(driver, source("cuda", "int idle;"))


def test_an_argument_of_the_wrong_type_is_refused(driver):
    parts = ("pointer", "int32"), ("value", "float32")
    with pytest.raises(TypeError, match="arguments are"):
        load(driver, emitted(source("cuda", "a[i] = n;").text, parts))


@pytest.mark.parametrize(
    ("case", "sound", "faulty"),
    [
        ("saxpy", "] + y[", "] - y["),
        ("matmul", "__syncthreads();", ""),
        ("round_to_halves-float32", "__float2half(", "__float2half_rz("),
    ],
)
def test_a_fault_in_emitted_text_gives_a_wrong_result(case, sound, faulty, monkeypatch):
    class Planting(PtxEmulator):
        def open(self, index):
            driver = super().open(index)
            compile = driver.compiler.compile
            driver.compiler.identity += f" with {faulty} for {sound}"
            driver.compiler.compile = lambda sources: compile(
                [dataclasses.replace(s, text=s.text.replace(sound, faulty)) for s in sources]
            )
            return driver

    monkeypatch.setitem(backends._registered, "planted", Planting())
    forget_afterwards(monkeypatch)
    with pytest.raises(AssertionError, match=case):
        CASES[case].check("planted")
