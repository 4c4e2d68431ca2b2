"""The count of lines takes in what it says."""

from benchmarks.lines import cuda_lines, python_lines, python_sources
from polykern.conformance._kernels import CASES


def test_comments_and_gaps_count_only_among_all_lines():
    assert cuda_lines("// A header.\n\nvoid f()\n{\n    g();  // why\n}\n") == (6, 4)
    source = '@kernel\ndef f():\n    """One,\n    two."""\n\n    # why\n    g()  # so\n'
    assert python_lines([source]) == (7, 3)


def test_the_python_is_the_kernel_and_the_helpers_that_it_reaches():
    defined = {
        source.partition("def ")[2].partition("(")[0] for source in python_sources(CASES["resize"])
    }
    assert defined == {"resize", "split", "clamp", "lerp"}
