"""Each construct's syntax, span and comments; what is refused; the limits."""

import sys

import pytest

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.source import syntax
from polykern.transpiler.source.refusals import REFUSALS
from polykern.transpiler.source.texts import function_syntax
from tests.transpiler.source.support import load, parse_body, show, underlined, walk

EXPRESSIONS = {
    "(1_000, 0XFF, 0b11, 0o17, 00, 1e3, .5)": "Tuple([1000, 0xff, 3, 15, 0, 1000.0, 0.5])",
    "(True, None, 'a' r'\\n')": r"Tuple([True, None, 'a\\n'])",
    "-x ** ~y": "Unary('-', Binary('**', x, Unary('~', y)))",
    "x - y - 1": "Binary('-', Binary('-', x, y), 1)",
    "(x  # why\n // \\\n y)": "Binary('//', x, y)",
    "not x or y and 1": "Logical('or', Unary('not', x), Logical('and', y, 1))",
    "x < y is  not None not in x": "Compare(['<', 'is not', 'not in'], [x, y, None, x])",
    "[x, *y]": "List([x, Starred(y)])",
    "1 if x else 2": "Conditional(x, 1, 2)",
    "x.a[1][2,]": "Subscript(Subscript(Attribute(x, 'a'), 1), Tuple([2]))",
    "x[1:, ::2]": "Subscript(x, Tuple([Slice(1, None, None), Slice(None, None, 2)]))",
    "x[*y]": "Subscript(x, Tuple([Starred(y)]))",
    "x(1, *y, k=(*y, 2))": "Call(x, [1, Starred(y)], [['k', Tuple([Starred(y), 2])]])",
    "x(a for [a, b] in y if a if b)": "Call(x, "
    "[Generator(a, [Clause(Tuple([a, b]), y, [a, b])])], [])",
    "lambda a=1: a": "Function('lambda', [Parameter('a', 'positional', None, 1)], None, None, "
    "[Return(a)])",
    "\N{MICRO SIGN}.\N{LATIN SMALL LIGATURE FI}": "Attribute(\N{GREEK SMALL LETTER MU}, 'fi')",
}
STATEMENTS = {
    "x = [y, *z] = 1, 2": "[Assign([x, Tuple([y, Starred(z)])], Tuple([1, 2]))]",
    "x >>= 1; y **= 2;": "[AugmentedAssign(x, '>>', 1), AugmentedAssign(y, '**', 2)]",
    "z: ' a.b ' = 1": "[AnnotatedAssign(z, Attribute(a, 'b'), 1)]",
    "z: a": "[AnnotatedAssign(z, a, None)]",
    "pass\n...\n'text'\nx": "[Pass(), Pass(), Pass(), Evaluate(x)]",
    "while x: break": "[While(x, [Break()], [])]",
    "for a in y:\n  continue\nreturn": "[For(a, y, [Continue()], []), Return(None)]",
    "if x: pass\nelif y: return 1\nelse: ...": "[If(x, [Pass()], [If(y, [Return(1)], [Pass()])])]",
    "assert x, 'so'\nassert y, x.a": "[Assert(x, 'so', None), Assert(y, 'y', None)]",
    "assert (x or\n  y)": "[Assert(Logical('or', x, y), 'x or y', None)]",
    "raise x('so')\nraise x.a": "[Raise('x', 'so', None), Raise('x.a', '', None)]",
    "def g() -> x:\n  'Doc.'": "[Assign([g], Function('g', [], x, 'Doc.', []))]",
}
# Source, what is underlined, and the message.
REFUSED = [
    ("x = {}", "{}", "cannot make dicts"),
    ("x = {1}", "{1}", "kernels have no sets"),
    ("x = {a for a in y}", "{a for a in y}", "no set comprehensions"),
    ("x = {a: 1 for a in y}", "{a: 1 for a in y}", "no dict comprehensions"),
    ("x(a async for a in y)", "a async for a in y", "`async` code"),
    ("async def g(): pass", "async def g(): pass", "`async` code"),
    ("def g(): yield 1", "yield 1", "cannot `yield`"),
    ("x(await a for a in y)", "await a", "cannot `await`"),
    ("x = 'a' f'{y!r}'", "{y!r}", "conversion"),
    ("x = b'a'", "b'a'", "no bytes"),
    ("y = (..., 0)", "...", "not a value"),
    ("x(**y)", "**y", "unpack arguments with `**`"),
    ("x = lambda **k: 1", "k", "`**` parameters"),
    ("z: 'a b' = 1", "'a b'", "quoted annotation"),
    ("try:  # risky\n  pass\nfinally: pass", "try:", "catch exceptions"),
    ("try:\n  pass\nexcept* x: pass", "try:", "catch exceptions"),
    ("with x:\n  pass", "with x:", "no `with`"),
    ("import math", "import math", "cannot import"),
    ("from math import pi", "from math import pi", "cannot import"),
    ("global z", "global z", "`global`"),
    ("def g(): nonlocal x", "nonlocal x", "`nonlocal`"),
    ("del x", "del x", "no `del`"),
    ("match x:\n  case y(): pass", "y()", "class pattern"),
    ("match x:\n  case {}: pass", "{}", "mapping pattern"),
    ("class C: pass", "class C: pass", "define classes"),
    ("@x\ndef g(): pass", "@x", "cannot have a decorator"),
]
if sys.version_info >= (3, 12):
    REFUSED.append(("type t = x", "type t = x", "no `type`"))
if sys.version_info >= (3, 14):
    REFUSED.append(("x = t'{y}'", "t'{y}'", "no template strings"))


@pytest.fixture
def deep_stack():
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)
    yield
    sys.setrecursionlimit(limit)


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_expression(tmp_path, text):
    assert show(parse_body(tmp_path, f"return {text}").body[-1].value) == EXPRESSIONS[text]


@pytest.mark.parametrize("text", STATEMENTS)
def test_statement(tmp_path, text):
    assert show(parse_body(tmp_path, text).body) == STATEMENTS[text]


def test_parameters(tmp_path):
    module = load(tmp_path / "m.py", "def f(a, /, b: int = 1, *c, d=2): pass")
    assert show(function_syntax(module.f).parameters) == (
        "[Parameter('a', 'positional_only', None, None), Parameter('b', 'positional', int, 1), "
        "Parameter('c', 'variadic', None, None), Parameter('d', 'keyword_only', None, 2)]"
    )


def test_private_names_in_a_class_are_pythons(tmp_path):
    module = load(tmp_path / "m.py", "class _C:\n def f(__a): __a.__b(__c__, __d=__e)")
    assert show(function_syntax(module._C.f).body) == (
        "[Evaluate(Call(Attribute(_C__a, '_C__b'), [__c__], [['__d', _C__e]]))]"
    )


def test_spans(tmp_path):
    function = parse_body(tmp_path, "for é in (x):  # ü\n\tif é > 'ß': y[é, 1] = g(é,  # a\n 2)")
    assert [(node.span.line, underlined(node.span)) for node in walk(function)] == [
        *[(1, text) for text in ("def f", "x", "y")],
        *[(2, text) for text in ("for é in (x", "é", "x")],
        *[(3, text) for text in ("if é > 'ß'", "é > 'ß'", "é", "'ß'", "y[é, 1] = g(é,")],
        *[(3, text) for text in ("y[é, 1]", "y", "é, 1", "é", "1", "g(é,", "g", "é")],
        (4, "2"),
    ]


COMMENTED = '''\
# not this function's
def f(x,  # first
      y):  # header
    # before the docstring
    """Summary.

    More. */ \\\\"""  # beside it

    #tight
    #   indented
    #
    x = 1  # trailing


    y = (x,  # one
         # two
         2)  # three
    if x:  # if
        pass
        # footer
    # above elif
    elif y:  # elif
        pass
    # above else
    else:  # else
        pass
# at the margin
    while x: pass  # while

    # last

# nor this
    # nor this
'''


def test_comments(tmp_path):
    function = function_syntax(load(tmp_path / "m.py", COMMENTED).f)
    assert function.docstring == "Summary.\n\nMore. */ \\"
    assert [show(statement) for statement in function.body] == [
        *(f"Comment({text!r})" for text in ("first", "header", "before the docstring")),
        "Comment('beside it')",
        "Blank()",
        *(f"Comment({text!r})" for text in ("tight", "  indented", "")),
        "Assign([x], 1) # trailing",
        "Blank()",
        *(f"Comment({text!r})" for text in ("one", "two", "three")),
        "Assign([y], Tuple([x, 2]))",
        "If(x, [Pass(), Comment('footer')], [If(y, [Comment('above elif'), Pass()], "
        "[Comment('above else'), Comment('else'), Pass()]) # elif]) # if",
        "Comment('at the margin')",
        "While(x, [Pass()], []) # while",
        "Blank()",
        "Comment('last')",
    ]


def test_comment_inside_a_lambda(tmp_path):
    module = load(tmp_path / "m.py", "f = (lambda x:  # why\n  x)")
    assert show(function_syntax(module.f).body) == "[Return(x) # why]"


@pytest.mark.parametrize(("text", "marked", "message"), REFUSED)
def test_refused(tmp_path, text, marked, message):
    [node] = [n for n in walk(parse_body(tmp_path, text)) if isinstance(n, syntax.Unsupported)]
    assert message in node.message
    assert underlined(node.span) == marked
    assert node.hint


def test_every_refusal_is_tested():
    untested = {m for m, _ in REFUSALS.values() if not any(row[2] in m for row in REFUSED)}
    assert untested <= {REFUSALS["TypeAlias"][0], REFUSALS["TemplatedString"][0]}  # newer Python


@pytest.mark.parametrize(
    ("text", "marked", "message"),
    [
        ("async def f(): pass", "async def f(): pass", "`f` is an async function"),
        ("async def f():\n yield", "async def f():", "`f` is an async function"),
        ("def f():\n if 0: yield 1", "yield 1", "`f` is a generator"),
        ("def f(**options): pass", "options", "cannot take `**` parameters"),
        ("def f():\n (x): int = 0", "def f():", "libcst, the parser, cannot read"),
    ],
)
def test_refused_at_once(tmp_path, text, marked, message):
    with pytest.raises(CompileError) as caught:
        function_syntax(load(tmp_path / "m.py", text).f)
    assert message in caught.value.message
    assert underlined(caught.value.span) == marked


@pytest.mark.parametrize("link", ["x ** ", "-", "1 if x else ", "lambda: "])
def test_expression_depth(tmp_path, deep_stack, link):
    function = parse_body(tmp_path, f"return {link * limits.EXPRESSION_DEPTH}y")
    assert [n.name for n in walk(function.body) if isinstance(n, syntax.Name)][-1] == "y"
    with pytest.raises(CompileError, match="more than 200 operations deep") as caught:
        parse_body(tmp_path, f"return {link * (limits.EXPRESSION_DEPTH + 1)}y")
    assert caught.value.span.line == 2


@pytest.mark.parametrize("link", ["x + ", "x and "])
def test_chain_length(tmp_path, deep_stack, link):
    function = parse_body(tmp_path, f"return {link * limits.CHAIN_LENGTH}y")
    assert function.body[-1].value.right.name == "y"
    with pytest.raises(CompileError, match="chains more than 4096 operators") as caught:
        parse_body(tmp_path, f"return {link * (limits.CHAIN_LENGTH + 1)}y")
    assert caught.value.span.line == 2


def test_depth_of_a_quoted_annotation(tmp_path):
    with pytest.raises(CompileError, match="operations deep"):
        parse_body(tmp_path, f"z: '{'x**' * 500}x' = 1")


def test_block_depth(tmp_path, deep_stack):
    chain = "if x: pass\n" + "elif x: pass\n" * (limits.BLOCK_DEPTH - 1)
    assert sum(isinstance(n, syntax.If) for n in walk(parse_body(tmp_path, chain))) == 100
    with pytest.raises(CompileError, match="nested more than 100 deep") as caught:
        parse_body(tmp_path, chain + "elif x: pass\n" * 500)
    assert caught.value.span.line == 102


def test_length_is_not_depth(tmp_path):
    function = parse_body(tmp_path, "x = y\n" * 2000 + "return " + "1, " * 1000)
    assert len(function.body) == 2001
    assert len(function.body[-1].value.items) == 1000


def test_f_strings_are_text_and_expressions(tmp_path):
    body = r"""return 'a' f"{{\t{x = }\"" rf'\{y}', f'plain', 2j"""
    formatted, plain, imaginary = parse_body(tmp_path, body).body[-1].value.items
    parts = [getattr(part, "value", None) or f"<{part.name}>" for part in formatted.parts]
    assert "".join(parts) == 'a{\tx = <x>"\\<y>'
    assert (plain.value, imaginary.value) == ("plain", 2j)
