"""Chooses what `make test` runs of the corpus, where `make test-all` runs all of it.

The *cover* for a target is a few cases that between them have every feature that the whole corpus
has. Features are read from the snapshots, so a case that brings something new joins by itself.
"""

import ast
import re
from collections.abc import Mapping
from functools import cache

import pytest

from polykern.conformance._kernels import CASES
from polykern.targets import EXTENSIONS
from tests.support.helpers import ROOT

_PRIMITIVE = re.compile(r"(\w+?)_(v?u?(int|long|float|double)|bfloat|\d+$)\w*")


def features(name: str, target: str) -> set[str]:
    """The kinds of statement, operators, functions and dtypes of a case's normalised form, and
    the functions and templates that the target's text adds to that form's."""
    normalised, found = _snapshot(name, "python"), set()
    for node in ast.walk(ast.parse(normalised)):
        found.add(type(node).__name__)
        match node:
            case ast.Attribute(ast.Name("pk" | "np" | "math"), word) | ast.alias(word):
                found.add(word)
    added = _called(_snapshot(name, target)) - _called(normalised)
    return found | {word for word in added if not word.startswith(CASES[name].kernel.__name__)}


def _snapshot(name: str, target: str) -> str:
    """Empty until `make snapshots` has written it."""
    path = ROOT / "snapshots" / target / (name + EXTENSIONS[target])
    return path.read_text("utf-8") if path.exists() else ""


def _called(text: str) -> set[str]:
    """A vector primitive of `cpu` counts once, for all its types."""
    names = re.findall(r"(\w+)[(<]", text)
    return {_PRIMITIVE.sub(r"\1", name) for name in names} if "LANES" in text else set(names)


def greedy_cover(offers: Mapping[str, set[str]]) -> list[str]:
    """Takes the one that adds most, until none adds anything."""
    missing, chosen = set().union(*offers.values()), []
    while missing:
        chosen.append(max(offers, key=lambda name: len(offers[name] & missing)))
        missing -= offers[chosen[-1]]
    return chosen


def accepted(target: str) -> list[str]:
    return [name for name, case in CASES.items() if target not in case.refused_by]


@cache
def cover(target: str) -> list[str]:
    return sorted(greedy_cover({name: features(name, target) for name in accepted(target)}))


def rest(target: str) -> list[str]:
    return [name for name in accepted(target) if name not in cover(target)]


def cases(target: str) -> list:
    """The whole corpus for `parametrize`, with what is outside the cover marked slow."""
    quick = cover(target)
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in CASES]


# For `parametrize`: each gives a part of the corpus for a target.
PARTS = [cover, pytest.param(rest, marks=pytest.mark.slow)]


def conformance_script(names: list[str], library: slice = slice(None)) -> str:
    """`python -m polykern.conformance`, on only these cases and some of the library's checks."""
    return f"""if True:
        import runpy
        from polykern.conformance import _algorithms, _suite
        checks = _algorithms._gathered()[{library}]
        _algorithms._gathered = lambda: checks
        _suite.CASES = {{name: _suite.CASES[name] for name in {names}}}
        runpy.run_module("polykern.conformance")"""
