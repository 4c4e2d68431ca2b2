"""`print` shows what Python would."""

import numpy as np

from tests.transpiler.frontend.harness import load


def test_print_is_pythons(tmp_path, capfd):
    module = load(
        tmp_path,
        r"""
        from typing import NamedTuple

        class Cell(NamedTuple):
            row: int
            full: bool

        NAME, SIZE = "100%d \\ \"é\"", 12

        def report(v):
            print("v", v, sep="=", end=";\n")
            return v

        @pk.kernel
        def k(x, n):
            print()
            print(n, n > 2, -n, NAME, SIZE, 0.1, None, x.dtype, x.shape, np.float32, flush=True)
            print(f"{NAME}: {n + 1} {{of}} {SIZE}, {n=}", (n, ("a", False), ()), Cell(n, n < 2))
            print(report(n), report(n + 1), sep=f"<{n}>", end="")
        """,
    )
    module.k.__wrapped__(np.zeros(5, np.uint8), 3)
    expected = capfd.readouterr().out
    module.k(np.zeros(5, np.uint8), 3, ndrange=1)
    assert capfd.readouterr().out == expected


def test_complex_numbers_can_be_read_back(tmp_path, capfd):
    module = load(tmp_path, "@pk.kernel\ndef k(z): print(z[0], z[1], z[2], z[3], z[0])")
    z = np.array([1.5 + 2j, -1 - 0.25j, 3, -4j], np.complex64)
    module.k(z, ndrange=1)
    assert list(map(complex, capfd.readouterr().out.split())) == [*z, z[0]]


def test_a_value_is_read_before_a_later_argument_changes_it(tmp_path, capfd):
    text = "@pk.kernel\ndef k(x): print(f'{x[0]}', pk.atomic_add(x, 0, 5), x[0])"
    load(tmp_path, text).k(np.ones(1, np.int32), ndrange=1)
    assert capfd.readouterr().out == "1 1 6\n"
