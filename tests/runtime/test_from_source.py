"""`pk.kernel_from_source`."""

import subprocess
import sys

import numpy as np
import pytest

import polykern as pk

TEXT = """
    SCALE = 3

    def scaled(x):
        return SCALE * x

    def plain(a):
        a[pk.global_id()] = scaled(math.sqrt(np.float32(4)))  # größer

    @pk.kernel(group_size=2)
    def decorated(a):
        a[pk.global_id()] = pk.local_id()
"""


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n"), TEXT.rstrip()])
def test_functions_with_and_without_a_decorator(text):
    a = np.zeros(4, np.float32)
    plain = pk.kernel_from_source(text, "plain")
    plain(a, ndrange=4)
    assert a.tolist() == [6] * 4 and "// größer" in plain.source("cuda", a)
    pk.kernel_from_source(text, "decorated")(a, groups=2)
    assert a.tolist() == [0, 1, 0, 1]


def test_another_text_is_another_kernel():
    a = np.zeros(1)
    for scale in (3, 5):
        pk.kernel_from_source(TEXT.replace("3\n", f"{scale}\n"), "plain")(a, ndrange=1)
        assert a[0] == 2 * scale


def test_where_python_keeps_no_source():
    program = (
        "import numpy, polykern as pk; a = numpy.zeros(1); "
        "pk.kernel_from_source('def f(a): a[0] = 7', 'f')(a, ndrange=1); print(a)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[7.]\n"


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (TEXT, "missing", "defines no function `missing`\nhint: it has scaled, plain, decorated"),
        ("def f(a:\n", "f", r"(?s)the text is not Python: '\(' was never closed.*:1:6"),
        ("def f(a):\n  a[0] = {1}", "f", r"<source \w+>:2:10\n    a\[0\] = \{1\}"),
        (b"def f(): pass", "f", "takes two strings"),
    ],
)
def test_errors(text, name, message):
    with pytest.raises(pk.CompileError, match=message):
        pk.kernel_from_source(text, name).source("cuda", np.zeros(1))
