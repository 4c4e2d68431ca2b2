"""`cuda-ptx` gives each instruction the meaning that NVIDIA's PTX ISA does, above all at edges."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from tests.emulators.backends import PtxEmulator
from tests.emulators.support import get, load, put, run, source

pytestmark = [
    pytest.mark.needs("clang", "nvrtc"),
    pytest.mark.filterwarnings("ignore:NVRTC warns"),  # of the variables that a body does not use
]

H, B, F, D = np.float16, ml_dtypes.bfloat16, np.float32, np.float64
NAN, INF, TINY = np.nan, np.inf, 2.0**-149
LARGEST = float(np.finfo(F).max)


def short(value):
    return np.uint16(value % 2**16)


def wide(value):
    return np.uint64(value % 2**64)


def pair(type, low, high):
    return np.array([low, high], type).view(np.uint32)[0]


# An opcode or whole statements, then the sources `a`, `b`, `c` and `e`, and last the result `d`.
# A plain int has 32 bits, and a bool is a predicate.
ROWS = [
    ("add.s32", 2**31 - 1, 1, -(2**31)),
    ("add.sat.s32", 2**31 - 1, 1, 2**31 - 1),
    ("sub.sat.s32", -(2**31), 1, -(2**31)),
    ("add.cc.u32 d, a, b; addc.u32 d, 0, 0", -1, 1, 1),
    ("add.cc.u64 d, a, b; addc.cc.u64 d, a, 0; addc.u64 d, d, 6", wide(-1), wide(1), wide(7)),
    ("sub.cc.u32 d, a, b; subc.u32 d, 9, 2", 1, 2, 6),
    ("mad.lo.cc.u32 d, a, a, a; madc.hi.u32 d, a, a, 0", -1, -1),
    ("mul.hi.s32", -2, 3, -1),
    ("mul.hi.u32", -2, 3, 2),
    ("mul.hi.u64", wide(-2), wide(3), wide(2)),
    ("mul.wide.s16", short(-2), short(3), -6),
    ("mad.wide.u32", -1, 2, wide(3), wide(2**33 + 1)),
    ("mul24.lo.s32", 0x1FFFFFF, 3, -3),
    ("mul24.hi.u32", 0xFF800000, 0x400, 0x20000),
    ("div.s32", -7, 2, -3),
    ("rem.s32", -7, 2, -1),
    ("div.u32", -7, -1, 0),
    ("div.s64", wide(-(2**63)), wide(-1), wide(-(2**63))),
    ("rem.s32", -(2**31), -1, 0),
    ("div.u32 d, a, b; and.b32 d, d, 0", 7, 0, 0),
    ("min.u32", -1, 1, 1),
    ("min.s16", short(-1), short(1), short(-1)),
    ("abs.s32", -(2**31), -(2**31)),
    ("sad.s32", -3, 4, 10, 17),
    ("dp4a.s32.u32", 0x01FF0002, 0x03FF0904, 1, -243),
    ("dp2a.hi.s32.s32", 0xFFFF0102, 0xFD020909, 1, 520),
    ("cnot.b32", 8, 0),
    ("not.pred", True, False),
    ("shl.b32", 1, 32, 0),
    ("shl.b64", wide(1), 2**31, wide(0)),
    ("shr.s32", -8, 33, -1),
    ("shr.u16", short(-8), 16, short(0)),
    ("shr.s16", short(-8), 1, short(-4)),
    ("shf.l.wrap.b32", 0x80000000, 1, 33, 3),
    ("shf.r.clamp.b32", 5, 7, 33, 7),
    ("popc.b64", wide(-1), 64),
    ("clz.b32", 0, 32),
    ("clz.b64", wide(5), 61),
    ("brev.b32", 6, 0x60000000),
    ("bfind.s32", -5, 2),
    ("bfind.u32", 0, -1),
    ("bfind.shiftamt.u64", wide(5), 61),
    ("bfe.u32", 0xABCD, 4, 8, 0xBC),
    ("bfe.s32", 0xABCD, 4, 8, 0xBC - 256),
    ("bfe.s32", -(2**31), 30, 8, -2),
    ("bfe.s64", wide(-1), 200, 1, wide(-1)),
    ("bfe.s32", -1, 3, 0, 0),
    ("bfi.b32", 0x1FF, 0x10000, 4, 8, 0x10FF0),
    ("bfi.b64", wide(-1), wide(1), 62, 9, wide(3 << 62 | 1)),
    ("prmt.b32", 0x33221180, 0x77665544, 0x7481, 0x7744FF11),
    ("lop3.b32 d, a, b, c, 0xCA", 0xFF00, 0x1234, 0x5678, 0x1278),
    ("mov.b64 d, {a, b}", 1, -2, wide(1 - 2**33)),
    ("mov.b32 {_, d}, a", 0xABCD1234, short(0xABCD)),
    ("add.rn.f32", F(1), F(2**-24), F(1)),
    ("add.rp.f32", F(1), F(2**-30), F(1 + 2**-23)),
    ("sub.rm.f64", D(1), D(1), D(-0.0)),
    ("mul.rz.f32", F(LARGEST), F(2), F(LARGEST)),
    ("add.f32 d, a, 0d3FF0000000000000; add.f32 d, d, 1.5", F(1), F(3.5)),
    ("add.f32", F(TINY), F(TINY), F(2 * TINY)),
    ("add.ftz.f32", F(TINY), F(2**-126), F(2**-126)),
    ("mul.ftz.f32", F(-(2**-126)), F(0.5), F(-0.0)),
    ("add.sat.f32", F(NAN), F(1), F(0)),
    ("mul.sat.f32", F(3), F(0.5), F(1)),
    ("sub.f32", F(INF), F(INF), 0x7FFFFFFF),
    ("fma.rn.f32", F(1 + 2**-12), F(1 + 2**-12), F(-1), F(2**-11 + 2**-24)),
    ("mul.rn.f32 d, a, a; add.rn.f32 d, d, b", F(1 + 2**-12), F(-1), F(2**-11)),
    ("fma.rm.f64", D(2**-60), D(-1), D(1), D(1 - 2**-53)),
    ("div.rz.f32", F(1), F(3), 0x3EAAAAAA),
    ("sqrt.rp.f32", F(2), 0x3FB504F4),
    ("div.full.f32", F(2**127), F(2**127), F(1)),
    ("div.approx.f32", F(2**127), F(-(2**127)), F(-0.0)),
    ("rcp.approx.ftz.f32", F(-TINY), F(-INF)),
    ("rcp.approx.ftz.f64", D(3), wide(0x3FD55555 << 32)),
    ("rsqrt.approx.ftz.f64", D(-1), wide(0x7FFFFFFF << 32)),
    ("ex2.approx.f32", F(-149), F(TINY)),
    ("ex2.approx.ftz.f32", F(-149), F(0)),
    ("lg2.approx.f32", F(8), F(3)),
    ("min.f32", F(NAN), F(2), F(2)),
    ("max.NaN.f32", F(2), F(NAN), 0x7FFFFFFF),
    ("min.f64", D(0.0), D(-0.0), D(-0.0)),
    ("max.f32", F(-0.0), F(0.0), F(0.0)),
    ("max.f32", F(1), F(NAN), F(3), F(3)),
    ("copysign.f32", F(-1), F(3), F(-3)),
    ("abs.f64", wide(-1), wide(-1)),
    ("neg.f16x2", pair(H, 0, -2), pair(H, -0.0, 2)),
    ("add.f16", H(2048), H(3), H(2052)),
    ("mul.f16", H(256), H(256), H(INF)),
    ("add.ftz.f16", H(2**-24), H(2**-14), H(2**-14)),
    ("mul.bf16x2", pair(B, 3, 2.0**-130), pair(B, 5, 0.5), pair(B, 15, 2.0**-131)),
    ("fma.rn.bf16", B(7), B(37), B(-(2.0**-100)), B(258)),
    ("fma.rn.relu.f16", H(1), H(-3), H(1), H(0)),
    ("sub.f16", H(INF), H(INF), short(0x7FFF)),
    ("setp.ne.f32", F(NAN), F(1), False),
    ("setp.neu.f32", F(NAN), F(1), True),
    ("setp.ltu.f64", D(NAN), D(1), True),
    ("setp.equ.f32", F(2), F(1), False),
    ("setp.nan.bf16", B(1), B(NAN), True),
    ("setp.eq.ftz.f32", F(TINY), F(0), True),
    ("setp.lt.s16", short(-1), short(0), True),
    ("setp.lo.u32", -1, 0, False),
    ("setp.lt.and.s32 d, a, b, !c", 1, 2, True, False),
    ("setp.lt.s32 p|d, a, b", 1, 2, False),
    ("setp.lt.f16x2 p|d, a, b", pair(H, 5, 1), pair(H, 2, 2), True),
    ("set.gt.u32.f32", F(2), F(1), -1),
    ("set.gt.f16x2.f16x2", pair(H, 5, 1), pair(H, 2, 2), pair(H, 1, 0)),
    ("set.gt.u32.bf16x2", pair(B, 1, 5), pair(B, 2, 2), 0xFFFF0000),
    ("testp.subnormal.f32", F(TINY), True),
    ("testp.normal.f64", D(0), True),
    ("slct.b32.f32", 1, 2, F(-0.0), 1),
    ("cvt.s32.s8", 0x180, -128),
    ("cvt.u8.s32", -1, 255),
    ("cvt.u64.s32", -1, wide(-1)),
    ("cvt.sat.u16.s32", -1, short(0)),
    ("cvt.sat.s32.u64", wide(-1), 2**31 - 1),
    ("cvt.rni.s32.f32", F(-2.5), -2),
    ("cvt.rmi.s32.f32", F(-TINY), -1),
    ("cvt.rmi.ftz.s32.f32", F(-TINY), 0),
    ("cvt.rzi.s32.f32", F(3e9), 2**31 - 1),
    ("cvt.rzi.u32.f32", F(-1), 0),
    ("cvt.rzi.s16.f16", H(-INF), short(-(2**15))),
    ("cvt.rzi.u64.f64", D(2**63 + 2**11), wide(2**63 + 2**11)),
    ("cvt.rzi.s64.f64", D(2**63), wide(2**63 - 1)),
    ("cvt.rzi.s32.f32", F(NAN), 0),
    ("cvt.rzi.s32.f64", D(NAN), -(2**31)),
    ("cvt.rzi.u64.f32", F(NAN), wide(2**63)),
    ("cvt.rpi.f32.f32", F(-0.5), F(-0.0)),
    ("cvt.sat.f32.f32", F(-3), F(0)),
    ("cvt.rn.f32.u64", wide(2**63 + 2**39 + 1), F(2**63 + 2**40)),
    ("cvt.rz.f64.s64", wide(2**63 - 1), D(2**63 - 2**10)),
    ("cvt.rn.bf16.s64", wide(2**60 + 2**52 + 1), B(2.0**60 + 2.0**53)),
    ("cvt.rn.f16.f64", D(1 + 2**-11 + 2**-40), H(1 + 2**-10)),
    ("cvt.rn.f16.f32", F(65520), H(INF)),
    ("cvt.rz.f16.f32", F(1e9), H(65504)),
    ("cvt.rp.f16.f32", F(-1e9), H(-65504)),
    ("cvt.rm.f32.f64", D(-1e-300), F(-TINY)),
    ("cvt.rn.ftz.f32.f64", D(TINY), F(0)),
    ("cvt.rn.relu.bf16x2.f32", F(3), F(-1), pair(B, 0, 3)),
    ("st.shared.b32 [s], a; ld.shared.s8 d, [s+1]", 0x8000, -128),
    ("st.shared.v2.b32 [s], {a, b}; ld.shared.b64 d, [s]", 1, 2, wide(2**33 + 1)),
    ("st.shared.b32 [s], a; red.shared.inc.u32 [s], b; ld.shared.b32 d, [s]", 7, 7, 0),
    ("st.shared.b32 [s], a; red.shared.dec.u32 [s], b; ld.shared.b32 d, [s]", 0, 7, 7),
    ("st.shared.b32 [s], a; red.shared.max.s32 [s], b; ld.shared.b32 d, [s]", -1, 7, 7),
    ("st.b32 [%0], a; atom.cas.b32 d, [%0], a, b; atom.exch.b32 d, [%0], a", -1, 7, 7),
    ("st.shared.b32 [s], a; red.shared.add.f32 [s], a; ld.shared.b32 d, [s]", F(TINY), F(2 * TINY)),
    ("st.b32 [%0], a; red.global.add.f32 [%0], a; ld.b32 d, [%0]", F(TINY), F(0)),
    ("st.b16 [%0], a; red.add.noftz.f16 [%0], a; ld.b16 d, [%0]", H(2**-24), H(2**-23)),
    ("cvta.shared.u64 a, s; isspacep.shared d, a", wide(0), True),
    ("mov.u64 a, %%clock64; setp.ne.u64 d, a, 0", wide(0), True),
    ("isspacep.global d, %0", True),
    ("mov.b32 d, 1; T: .branchtargets X, Y; brx.idx a, T; X: mov.b32 d, 2; Y: not.b32 d, d", 1, -2),
]


def bits(value) -> tuple[int, int]:
    """Its width, which is 1 for a predicate, and its pattern."""
    if isinstance(value, bool):
        return 1, int(value)
    if isinstance(value, int):
        return 32, value % 2**32
    return 8 * value.itemsize, int.from_bytes(np.array(value).tobytes(), "little")


def inline(text: str, address: str, *values) -> str:
    """Leaves `d` at the address, in 64 bits."""
    *sources, (width, _) = map(bits, values)
    names = "abce"[: len(sources)]
    lines = [".reg .pred p", ".reg .b64 out", ".shared .align 8 .b8 s[8]"]
    for name, (size, pattern) in zip(f"{names}d", [*sources, (width, 0)], strict=True):
        type = "pred" if size == 1 else f"b{size}"
        lines += [f".reg .{type} {name}", f"mov.{type} {name}, {pattern}U"]
    lines.append(text if " " in text else f"{text} {', '.join('d' + names)}")
    lines += ["selp.b64 out, 1, 0, d" if width == 1 else f"cvt.u64.u{width} out, d"]
    return f'asm volatile("{{ {"; ".join(lines)}; st.b64 [%0], out; }}" :: "l"({address}));'


@pytest.fixture(scope="module")
def driver():
    return PtxEmulator().open(1)


def outcome(driver, body, data, dtype, **launch):
    address, stream = put(driver, data, dtype), driver.create_stream(0)
    run(*load(driver, source("cuda", body)), address, stream, **launch)
    return get(driver, address, len(data), stream, dtype)


def test_each_instruction_at_its_edges(driver):
    lines = [inline(text, f"a + {2 * k}", *values) for k, (text, *values) in enumerate(ROWS)]
    results = outcome(driver, "\n".join(lines), [0] * len(ROWS), np.uint64)
    pairs = zip(ROWS, results, strict=True)
    assert [(row, hex(got)) for row, got in pairs if got != bits(row[-1])[1]] == []


def nearest(exact: Fraction, type):
    """To a number that is well within the type's range."""
    guess = bits(type(float(exact)))[1]
    near = np.array([guess - 1, guess, guess + 1], np.uint16).view(type)
    return min(near, key=lambda x: (abs(Fraction(float(x)) - exact), bits(x)[1] % 2))


@pytest.mark.parametrize(("type", "name"), [(H, "f16"), (B, "bf16")])
def test_halves_convert_as_in_numpy(driver, type, name):
    """Every half, the tie above it, and a float on each side of that."""
    body = f"""float* x = (float*)a + group * 256 + i;
        asm("{{ .reg .b16 h; cvt.rn.{name}.f32 h, %0; cvt.f32.{name} %0, h; }}" : "+f"(*x));"""
    with np.errstate(all="ignore"):
        every = np.arange(2**16, dtype=np.uint16).view(type).astype(D)
        ties = ((every + np.roll(every, 1)) / 2).astype(F)
        x = np.hstack(
            [every.astype(F), ties, np.nextafter(ties, F(0)), np.nextafter(ties, 2 * ties)]
        )
        got, expected = F(outcome(driver, body, x, F, items=256, groups=1024)), F(x.astype(type))
    is_number = ~np.isnan(x)
    assert np.isnan(got[~is_number]).all()
    assert got[is_number].tobytes() == expected[is_number].tobytes()


@pytest.mark.parametrize(("type", "name"), [(H, "f16"), (B, "bf16")])
def test_a_fused_product_of_halves_is_rounded_once(driver, type, name):
    body = f"""short* x = (short*)a + 3 * i;
        asm("fma.rn.{name} %0, %0, %1, %2;" : "+h"(x[0]) : "h"(x[1]), "h"(x[2]));"""
    random = np.random.default_rng(0)
    rows = random.integers(33, 100, (512, 3)).astype(D)  # many of whose products are ties
    rows[:, 2] *= random.choice([-1, 1], 512) * ml_dtypes.finfo(type).smallest_subnormal
    rows = rows.astype(type)
    got = outcome(driver, body, rows.view(np.uint16).ravel(), np.uint16, items=512)[::3]
    exact = (a * b + c for a, b, c in (map(Fraction, row) for row in rows.astype(D).tolist()))
    assert got == [bits(nearest(value, type))[1] for value in exact]


LANES = range(32)
WARPS = {
    "__shfl_sync(~0u, i, 37)": [5] * 32,
    "__shfl_sync(~0u, i, 1, 8)": [i // 8 * 8 + 1 for i in LANES],
    "__shfl_up_sync(~0u, i, 3, 16)": [i - 3 * (i % 16 >= 3) for i in LANES],
    "__shfl_down_sync(~0u, i, 33)": [*range(1, 32), 31],
    "__shfl_xor_sync(~0u, i, 4, 4)": [i & ~4 for i in LANES],
    "__ballot_sync(i < 16 ? 0xffff : 0xffff0000, i % 16 == 1)": [2] * 16 + [2 << 16] * 16,
    "__all_sync(~0u, i != 3) + 2 * __any_sync(~0u, i == 3) + 4 * __uni_sync(~0u, n)": [6] * 32,
    "__match_any_sync(~0u, (long long)(i / 8) << 40)": [255 << i // 8 * 8 for i in LANES],
    "__match_all_sync(~0u, i / 31, &p) + p": [0] * 32,
    "__match_all_sync(i < 8 ? 255 : ~255, 7, &p) ^ p": [254] * 8 + [2**32 - 255] * 24,
    "__reduce_add_sync(~0u, i)": [496] * 32,
    "__reduce_min_sync(~0u, i - 1)": [2**32 - 1] * 32,
    "__reduce_min_sync(~0u, i - 1u)": [0] * 32,
    "__syncthreads_count(i % 3)": [21] * 32,
    "__syncthreads_and(i) + 2 * __syncthreads_or(i)": [2] * 32,
    "i % 2 ? __shfl_sync(~0u, 7, 0) : 1 + __shfl_sync(~0u, 9, 1)": [8, 9] * 16,
}


def test_lanes_exchange_values(driver):
    lines = [f"{{ const int v = {text}; a[{32 * k} + i] = v; }}" for k, text in enumerate(WARPS)]
    got = outcome(driver, "\n".join(["int p;", *lines]), [0] * 32 * len(WARPS), np.uint32, items=32)
    assert dict(zip(WARPS, np.reshape(got, (-1, 32)).tolist(), strict=True)) == WARPS


def test_lanes_do_not_wait_for_those_that_have_exited(driver):
    body = "if (i % 2) return; a[i] = __ballot_sync(~0u, true);"
    assert outcome(driver, body, [0] * 8, np.int32, items=8) == [0x55, 0] * 4


def test_a_thread_may_wait_for_another_in_a_loop(driver):
    body = "while (*(volatile int*)a != (i ^ 1)) {} a[1 + i] = atomicAdd(a, 1);"
    assert outcome(driver, body, [0] * 5, np.int32, items=4) == [4, 1, 0, 3, 2]


def test_a_call_passes_structs_and_pointers_into_any_memory(driver):
    body = """struct Both { int count; double half; };
        struct Helper {
            static __device__ __noinline__ Both add(Both both, const int* p) {
                return {both.count + *p, both.half + *p / 2.0};
            }
        };
        __shared__ int near[1];
        int own[2] = {30, 400};
        near[0] = 5000;
        const Both both = Helper::add(Helper::add(Helper::add({}, a), own + n), near);
        a[0] = both.count, a[1] = both.half;"""
    assert outcome(driver, body, [2, 0], np.int32, n=1) == [5402, 2701]


def test_printf_reads_its_packed_arguments(driver, capfd):
    body = r"""printf("%d%% %lld %c|%5s|%.2f %#x\n", n, -1ll << 40, 'k', "ab", 0.5f, 255u);"""
    outcome(driver, body, [0], np.int32, n=-3)
    assert capfd.readouterr().out == "-3% -1099511627776 k|   ab|0.50 0xff\n"
