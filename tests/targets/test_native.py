"""The user's own code reaches the compiler as it was written."""

import numpy as np
import pytest

import polykern as pk

FLOATS = pk.Array1D[pk.float32]
LONG = " + ".join(["0"] * 40)


@pk.native(cpu="tenfold({exp}) + exp({exp} * 0) // ends in a comment", includes=["<math.h>"])
def blend(exp: pk.float32) -> pk.float32:
    return 0


@pk.native(
    cpu=f"""
        #define tenfold(v) \\
            (10 * (v))
        const float x = {{x}} + {LONG};
        return tenfold(x);
    """,
    includes=["<math.h>"],
)
def tenfold(x: pk.float32) -> pk.float32:
    return 0


def test_no_name_of_ours_hides_one_of_its_own():
    @pk.kernel
    def apply(x):
        x[0] = tenfold(x[0])
        x[1] = blend(x[1])

    x = np.array([2, 3], np.float32)
    apply(x, ndrange=1)
    assert x.tolist() == [20, 31]
    text = apply.source("cpu", FLOATS)
    assert text.count("#include <math.h>") == 1
    assert f" + {LONG};\n" in text


def test_a_half_that_is_only_bits_comes_as_a_float():
    @pk.native(cpu="{x} * 2")
    def twice(x: pk.float16) -> pk.float16:
        return 0

    @pk.native(cpu="return {x} * 2;")
    def twice_by_statement(x: pk.float16) -> pk.float16:
        return 0

    @pk.kernel
    def apply(x, f):
        x[0] = f(x[0])

    x = np.array([1.5], np.float16)
    apply(x, twice, ndrange=1)
    assert x[0] == 3
    with pytest.raises(pk.UnsupportedError, match="no float16 type for the statements of twice_by"):
        apply(x, twice_by_statement, ndrange=1)


SOUND, FAULTY = (
    dict.fromkeys(("cpu", "cuda", "opencl"), code) for code in ("abs({n})", "nonsuch({n})")
)


@pk.native(**SOUND)
def sound(n: pk.int32) -> pk.int32:
    return abs(n)


@pk.native(**FAULTY)
def faulty(n: pk.int32) -> pk.int32:
    return n


@pytest.mark.parametrize(
    "target",
    [
        "cpu",
        pytest.param("cuda", marks=pytest.mark.needs("nvrtc")),
        pytest.param("opencl", marks=pytest.mark.needs("opencl")),
    ],
)
def test_rejected_vendor_code_is_the_users_error(target, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    @pk.kernel
    def call(a):
        a[0] = faulty(sound(a[0]))

    a = np.zeros(1, np.int32)
    attempts = [lambda: call.compile(target, a), lambda: call(a, ndrange=1, device=target)]
    for attempt in attempts[: 1 if target == "cuda" else 2]:
        with pytest.raises(pk.CompileError, match=r"(?s)code of `faulty`.*nonsuch") as caught:
            attempt()
        assert "def faulty" in caught.value.span.text and not caught.value.related


@pytest.mark.needs("nvrtc")
def test_vendor_code_sees_an_array_of_bools_as_bools():
    @pk.native(cuda="const bool* flags = {mask}; return flags[1];")
    def second(mask: pk.Array1D[pk.bool]) -> pk.int32: ...

    @pk.kernel
    def pick(mask, out):
        out[0] = second(mask)

    assert pick.compile("cuda", np.ones(2, bool), np.zeros(1, np.int32)).binary
