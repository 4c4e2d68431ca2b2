"""Whatever a user writes in a comment, a docstring or a file's name stays a comment."""

from dataclasses import replace

import pytest

from polykern import targets
from polykern.targets.rendering import mark
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from tests.support.vendors import CHECKS
from tests.targets.support import (
    GPU_CHECKS,
    GPUS,
    SPAN,
    array,
    assert_compiles,
    kernel,
    store,
    text,
)

AWKWARD = [
    "*/ broken /*",
    "a path\\",
    "a path\\  \t",
    "a trigraph ??/",
    "one\rbroken\x0bbroken\x0cbroken\x85broken\u2028broken",
    "null \0 and escape \x1b[31m",
    "reversed \u202e text \u2066",
    "half a pair \ud800",
    "{{ broken }} {% broken %} {# {0}",
    "long " * 40 + "(a + b, broken)",
    mark(SPAN._replace(line=99)),
]


def commented():
    out, body = array("out", Scalar.INT32), []
    for number, words in enumerate(AWKWARD):
        index = ir.Literal(number, Scalar.INT32)
        body.append(ir.Comment(words, span=SPAN))
        body.append(replace(store(out, index, replace(index, origin=words)), comment=words))
    built = kernel([out], body)
    span = SPAN._replace(file="/private/folder/two\nbroken\\")
    function = replace(built.function, docstring="\n".join(AWKWARD), span=span)
    return replace(built, function=function, signature="example(text='\nbroken')")


@pytest.mark.parametrize("check", [c for c in GPU_CHECKS if c.values != ("icpx",)])
def test_comments_compile(check):
    assert_compiles(check, {"comments": text(commented(), CHECKS[check].target)})


@pytest.mark.parametrize("target", GPUS)
def test_no_comment_reaches_another_line(target):
    lines = text(commented(), target).split("\n")
    assert all(line.isprintable() and not line.endswith(("\\", "??/")) for line in lines)
    assert sum(line.lstrip().startswith("out[") for line in lines) == len(AWKWARD)
    assert "// {{ broken }} {% broken %} {# {0}" in lines


@pytest.mark.parametrize("target", GPUS)
def test_no_comment_forges_a_marker_or_shows_a_folder(target):
    emitted = targets.emit(commented(), target)
    assert {origin[1] for origin in emitted.source_map if origin} == {SPAN.line}
    assert "private" not in emitted.text


def test_a_header_breaks_only_between_arguments():
    arguments = ["pair: (float32[:, :], int)", "label='a, (b'", "SHAPE=(1, 2, 3)", "n: int"] * 6
    built = replace(commented(), signature=f"example({', '.join(arguments)})")
    opening = text(built, "cuda").partition("),\n// generated")[0].removeprefix("// example(")
    lines = opening.split(",\n//     ")
    assert len(lines) > 3
    assert all(line.startswith(tuple(arguments)) for line in lines)
    assert ", ".join(lines) == ", ".join(arguments)
