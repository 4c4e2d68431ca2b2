"""How many lines of CUDA a line of Python becomes, over the corpus. It needs no compiler.

The CUDA is the whole file. The Python is the kernel, with its decorator, and each function or class
of its module that it names or is passed, however indirectly. Module-level constants are left out,
and so is what polykern supplies, such as a reduction, whose text still counts on the other side.
Each is counted twice: every line, and only the lines with code on them, even a lone brace.
"""

import argparse
import ast
import inspect
import re
import statistics
import textwrap
from collections.abc import Iterable
from typing import NamedTuple

from polykern.conformance._case import Case
from polykern.conformance._kernels import CASES


class Lines(NamedTuple):
    every: int
    code: int


def cuda_lines(text: str) -> Lines:
    lines = text.splitlines()
    return Lines(len(lines), sum(bool(line.partition("//")[0].strip()) for line in lines))


def python_lines(sources: Iterable[str]) -> Lines:
    every = code = 0
    for source in map(textwrap.dedent, sources):
        docstrings = {
            number
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            for number in range(node.lineno, (node.end_lineno or 0) + 1)
        }
        for number, line in enumerate(source.splitlines(), 1):
            every += 1
            code += number not in docstrings and bool(line.partition("#")[0].strip())
    return Lines(every, code)


def python_sources(case: Case) -> list[str]:
    kernel = inspect.unwrap(case.kernel)
    sources: dict[object, str] = {}
    pending: list[object] = [kernel, *case.launch().arguments]
    while pending:
        thing = pending.pop()
        if not (callable(thing) and getattr(thing, "__module__", None) == kernel.__module__):
            continue
        thing = inspect.unwrap(thing)
        if thing in sources or getattr(thing, "__name__", "") == "<lambda>":
            continue
        try:
            sources[thing] = inspect.getsource(thing)
        except (OSError, TypeError):  # a class that `namedtuple` made, or an instance
            continue
        pending += map(kernel.__globals__.get, re.findall(r"\w+", sources[thing]))
    return list(sources.values())


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.lines", description=__doc__)
    parser.add_argument("--each", action="store_true", help="also list every case")
    each = parser.parse_args().each
    ratios = []
    for name, case in CASES.items():
        cuda, python = cuda_lines(case.source("cuda")), python_lines(python_sources(case))
        ratios.append((cuda.every / python.every, cuda.code / python.code))
        if each:
            print(f"{name:<28}{cuda.every:>4} /{python.every:>3}{cuda.code:>8} /{python.code:>3}")
    every, code = map(statistics.median, zip(*ratios, strict=True))
    print(f"Median of {len(ratios)} cases: {every:.2f} by every line, {code:.2f} by lines of code")


if __name__ == "__main__":
    main()
