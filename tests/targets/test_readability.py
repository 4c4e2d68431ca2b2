"""The corpus reads as if written by hand, on every GPU target."""

import ast
import inspect
import io
import re
import textwrap
import tokenize
from functools import cache

import pytest

from polykern.conformance._kernels import CASES
from polykern.targets.wrapping import WIDTH
from tests.end_to_end.corpus.sources import sources
from tests.targets.support import GPUS

pytestmark = pytest.mark.parametrize("target", GPUS)

TYPE = r"(?:bool|u?char|u?short|u?int[23]?|unsigned|u?long|float|double|void)"
# A dtype's struct needs each member for its layout. Metal's struct of arguments does not.
LAYOUT = re.compile(r"(?m)^(typedef struct|struct \w+(?<!_args)) \{\n(    .*\n)+\}.*\n")
DECLARATION = re.compile(
    rf"\b{TYPE}[*&]?(?: (?:__)?restrict(?:__)?)? (?!{TYPE}\b)(\w+)|enum {{ (\w+)"
)


@cache
def python(name):
    return textwrap.dedent(inspect.getsource(CASES[name].kernel.__wrapped__))


def code(text):
    return re.sub(r"//.*|/\*.*?\*/|(?m:^#.*)", "", text)


def python_lines(name):
    """Those of the body, with no docstring or comments. Unpacking counts once for each target."""
    function = ast.parse(python(name)).body[0]
    body = function.body[bool(ast.get_docstring(function)) :]
    lines = python(name).splitlines()[body[0].lineno - 1 :]
    tuples = [node for node in ast.walk(function) if isinstance(node, ast.Tuple)]
    unpacked = sum(len(node.elts) - 1 for node in tuples if isinstance(node.ctx, ast.Store))
    written = sum(bool(line.partition("#")[0].strip()) for line in lines)
    return written + unpacked + sum(repeats(name, node) for node in ast.walk(function))


def repeats(name, node):
    """A wide load counts once for each element, and an unrolled body once for each round."""
    names = CASES[name].kernel.__wrapped__.__globals__
    match node:
        case ast.Call(ast.Attribute(attr="load_vec"), [_, _, ast.Constant(count)]):
            return count - 1
        case ast.For(iter=ast.Call(ast.Attribute(attr="unroll"), [rounds])):
            return (len(eval(ast.unparse(rounds), names)) - 1) * (node.end_lineno - node.lineno)
    return 0


def body_lines(text):
    """Those of the kernel's body before wrapping, with no comments or lone braces."""
    lines = [line.rstrip() for line in code(text).rpartition("\n{\n")[2].splitlines()]
    return sum(line.endswith((";", "{")) and line.strip() != "});" for line in lines)


def variables(name):
    """Those that exist at run time, unlike a generator's counter or a name for a tuple."""
    nodes = list(ast.walk(ast.parse(python(name))))
    folded = {node.target for node in nodes if isinstance(node, ast.comprehension)}
    assignments = (node for node in nodes if isinstance(node, ast.Assign))
    folded |= {node.targets[0] for node in assignments if isinstance(node.value, ast.Tuple)}
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in folded]
    assigned = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return assigned & {node.id for node in names if isinstance(node.ctx, ast.Load)}


def test_variables_keep_their_names(target):
    lost = {}
    for name, text in sources(target).items():
        # A tuple is spread over variables that start with its name, and ASCII stands for the rest.
        for variable in variables(name):
            if not re.search(rf"\b{variable}(\b|_)", code(text) if variable.isascii() else text):
                lost.setdefault(name, []).append(variable)
    assert lost == {}


def test_comments_and_docstrings_survive(target):
    lost = {}
    for name, text in sources(target).items():
        tokens = tokenize.generate_tokens(io.StringIO(python(name)).readline)
        written = [token.string[1:] for token in tokens if token.type == tokenize.COMMENT]
        written += (inspect.getdoc(CASES[name].kernel) or "").splitlines()
        for words in written:
            if words.strip().replace("??/", "?? /") not in text:
                lost.setdefault(name, []).append(words)
    assert lost == {}


def test_nothing_declared_is_unused(target):
    unused = {}
    for name, text in sources(target).items():
        entry = CASES[name].kernel.__name__
        *helpers, kernel = re.split(r"(?m)(?<=^\}\n)(?=\n)", LAYOUT.sub("", code(text)))
        for function in (*helpers, kernel):
            for found in DECLARATION.finditer(function):
                declared = found[1] or found[2]
                line = function[function.rfind("\n", 0, found.start()) + 1 : found.end() + 1]
                file_scope = not line.startswith(" ") and "(" not in line[:-1]
                uses = re.findall(rf"\b{declared}\b", code(text) if file_scope else function)
                if len(uses) < 2 and declared not in (entry, "__launch_bounds__", "__attribute__"):
                    unused.setdefault(name, []).append(declared)
    assert unused == {}


def implied_loops(name):
    """A store to a long row, or a reduction of one, counts as the `for` that C must write."""
    case = CASES[name]
    parameters = inspect.signature(case.kernel.__wrapped__).parameters
    arguments = dict(zip(parameters, case.launch().arguments, strict=False))

    def is_long_row(node):
        match node:
            case ast.Subscript(ast.Name(array), ast.Tuple(indices) | indices):
                shape = getattr(arguments.get(array), "shape", ())
                indices = indices if isinstance(indices, list) else [indices]
                fixed = sum(not isinstance(index, ast.Slice) for index in indices)
                return max(shape[fixed:], default=0) > 4  # a shorter one is a vector
        return False

    def is_loop(node):
        match node:
            case (
                ast.Assign([row])
                | ast.AugAssign(row)
                | ast.comprehension(iter=row)
                | ast.Call(ast.Attribute(row, "sum" | "mean"))
                | ast.Call(ast.Attribute(attr="dot"), [row, _])
            ):
                return is_long_row(row)
        return False

    return sum(map(is_loop, ast.walk(ast.parse(python(name)))))


def test_a_body_is_at_most_about_twice_the_pythons(target):
    slack = 5 if target == "sycl" else 3  # for the guard, its id, and SYCL's submission
    long = {
        name: (python_lines(name), body_lines(text))
        for name, text in sources(target).items()
        if body_lines(text) > 2 * (python_lines(name) + implied_loops(name)) + slack
    }
    assert long == {}


def test_lines_of_code_fit(target):
    lines = (line for text in sources(target).values() for line in text.splitlines())
    assert [line for line in lines if len(line) > WIDTH and "//" not in line] == []


def test_no_double_appears_unasked(target):
    for name, text in sources(target).items():
        if not re.search("float64|complex128", text.partition("generated by")[0] + python(name)):
            assert not re.search(r"\bdouble\b|\d\.\d+(e[-+]\d+)?\b(?!f)", code(text)), name
