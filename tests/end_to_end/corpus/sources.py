"""The corpus's emitted text, made once for all the tests that read it."""

from functools import cache

from polykern.conformance._kernels import CASES


@cache
def source(name: str, target: str) -> str:
    return CASES[name].source(target)


def sources(target: str) -> dict[str, str]:
    return {
        name: source(name, target) for name, case in CASES.items() if target not in case.refused_by
    }
