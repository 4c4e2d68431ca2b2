"""`print` becomes a `printf` in which the user's text stays text."""

import numpy as np
import pytest

import polykern as pk
from polykern.targets import printing

AWKWARD = '100% "sure" \\n, ??/ ??? größe\t7, a + b, // not /* a comment \0 at all, and long, too'


@pk.kernel
def report(small, big, unsigned, real, half):
    print('100% "sure" \\n, ??/ ??? größe\t7, a + b, // not /* a comment \0 at all, and long, too')
    print(small[0], small[0] < 0, small[0] > 0, big[0], np.uint32(big[0]), unsigned[0])
    print(f"{real[0]}|{np.float64(1) / 10}|{half[0]}", end="!\n")


def test_text_and_every_kind_of_number(capfd):
    values = np.int8(-5), np.int64(-(2**40) - 1), np.uint64(2**64 - 1), np.float32(0.1)
    report(*(np.array([v]) for v in (*values, np.float16(1.5))), ndrange=1)
    assert capfd.readouterr().out.split("\n") == [
        AWKWARD,
        f"-5 True False {-(2**40) - 1} {2**32 - 1} {2**64 - 1}",
        "0.1|0.1|1.5!",
        "",
    ]


@pytest.mark.parametrize(("count", "sizes"), [(0, []), (32, [32]), (33, [32, 1])])
def test_a_line_is_split_only_past_the_vendors_limit(count, sizes):
    calls = list(printing.calls([("%d", ["x"])] * count, 32))
    assert calls == [(f'"{"%d" * size}"', ["x"] * size) for size in sizes]
