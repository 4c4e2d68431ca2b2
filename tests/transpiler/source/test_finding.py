"""A function's source is found wherever Python got it, and is never another's."""

import functools
import gc
import importlib
import os
import subprocess
import sys
import warnings
import weakref
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from polykern.transpiler.errors import CompileError
from polykern.transpiler.source import syntax
from polykern.transpiler.source.texts import file_text, function_syntax, remember
from tests.transpiler.source.support import load, numbers, show, underlined, walk

IMPORT = "from polykern.transpiler.source.texts import function_syntax\n"
SAVED = '''\
# A plate's diffusion
# decoding: nothing
class Plate:
    def f(größe):  # déjà
        """One.

Two."""
# margin
        return größe + \\
    7
'''.replace("# decoding: nothing\n", "\n\n# decoding: nothing\n")
LATIN = "#!/usr/bin/python\n# coding: latin-1, café" + SAVED[SAVED.index("\n\n") + 1 :]
FORMS = {
    "plain": SAVED.encode(),
    "crlf": SAVED.replace("\n", "\r\n").encode(),
    "cr": SAVED.replace("\n", "\r").encode(),
    "bom": SAVED.encode("utf-8-sig"),
    "tabs": SAVED.replace("    ", "\t").encode(),
    "no final newline": SAVED.rstrip().encode(),
    "form feeds": SAVED.replace("\n\n", "\n\f\n", 1).replace("\n    ", "\n\f    ").encode(),
    "separators": SAVED.replace("plate's", "\u2028\x85\f\x1c").encode(),
    "coding line": LATIN.encode("latin-1"),
    "coding line, cr": LATIN.replace("\n", "\r").encode("latin-1"),
}


def python(*arguments, cwd):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_cells(cells, folder):
    script = (
        f"import os; os.environ['IPYTHONDIR'] = {str(folder)!r}\n"
        "from IPython.core.interactiveshell import InteractiveShell\n"
        f"for cell in {cells!r}: InteractiveShell.instance().run_cell(cell, True).raise_error()"
    )
    return python("-c", script, cwd=folder)


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(tmp_path, form):
    path = tmp_path / "mon modèle.py"
    function = function_syntax(load(path, FORMS[form]).Plate.f)
    assert function.docstring == "One.\n\nTwo."
    assert show(function.body) == (
        "[Comment('déjà'), Comment('margin'), Return(Binary('+', größe, 7))]"
    )
    leaves = [n.span for n in walk(function) if isinstance(n, syntax.Name | syntax.Literal)]
    assert [(s.file, s.line, underlined(s)) for s in leaves] == [
        (str(path), 11, "größe"),
        (str(path), 12, "7"),
    ]


def test_lambdas_on_one_line():
    first, second, third = (lambda é: é + 1), (lambda é: é + 1.0), (lambda é=lambda: 4: lambda: 3)
    assert [repr(numbers(f)) for f in (first, second)] == ["[1]", "[1.0]"]
    assert [numbers(f) for f in (third, third(), third.__defaults__[0])] == [[4, 3], [3], [4]]
    assert underlined(function_syntax(second).span) == "lambda é: é + 1.0"


def test_equal_lambdas_keep_their_own_places():
    first, second = lambda x: x, lambda x: x
    assert function_syntax(first).span.column < function_syntax(second).span.column


def test_lambdas_over_several_lines(tmp_path):
    text = (
        "g = dict(a=lambda x: x + 1, b=lambda x: True and\n x +\n 2, c=[lambda: k for k in (5,)])"
    )
    found = load(tmp_path / "m.py", text).g
    assert [numbers(f) for f in (found["a"], found["b"], found["c"][0])] == [[1], [True, 2], []]


def test_decorated_and_wrapped():
    def wrap(function):
        @functools.wraps(function)
        def wrapper():
            return function() + 1

        return wrapper

    @wrap
    # between
    @(lambda function: function)
    def inner():
        return 2

    assert (numbers(inner), numbers(inner.__wrapped__)) == ([1], [2])


def test_definitions_of_one_name(tmp_path):
    text = """\
try:
    import math
except ImportError:
    pass
def f(): return math.sin(1)
old = f
if old:
    def f(k=2):
        class C:
            @classmethod
            def f(cls): return super().f(k, 3)
        return C.f.__func__
"""
    module = load(tmp_path / "m.py", text)
    assert [numbers(f) for f in (module.old, module.f, module.f())] == [[1], [2], [3]]


def test_postponed_annotations(tmp_path):
    text = "from __future__ import annotations\ndef f():\n def g(a: nowhere): return 1e999 - 1e999"
    assert numbers(load(tmp_path / "m.py", text).f) == [float("inf")] * 2


def test_equal_code_from_two_files(tmp_path):
    one, two = (load(tmp_path / f"m{n}.py", f"def f():\n x: {n} = 0").f for n in (1, 2))
    assert one.__code__ == two.__code__
    assert (numbers(one), numbers(two)) == ([1, 0], [2, 0])


def test_syntax_is_kept_as_long_as_the_code(tmp_path):
    function = load(tmp_path / "m.py", "def f(): pass").f
    kept = weakref.ref(function_syntax(function))
    gc.collect()
    assert function_syntax(function) is kept()
    del function
    gc.collect()
    assert kept() is None


def test_pythons_warnings_are_not_repeated(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        module = load(tmp_path / "m.py", "def f(x):\n '\\d'\n return x is 1")
    with warnings.catch_warnings(action="error"):
        assert function_syntax(module.f).docstring == "\\d"


def test_threads(tmp_path):
    functions = load(tmp_path / "m.py", f"g = {', '.join(f'lambda: {n}' for n in range(8))}").g
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(numbers, functions)) == [[n] for n in range(8)]
    assert gc.isenabled()


def test_zip_import(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "kernels.zip", "w") as archive:
        archive.writestr("zipped_kernels.py", FORMS["form feeds"].replace(b"\n", b"\r\n"))
    monkeypatch.syspath_prepend(tmp_path / "kernels.zip")
    assert numbers(importlib.import_module("zipped_kernels").Plate.f) == [7]


def test_optimised_script_without_columns(tmp_path):
    (tmp_path / "script.py").write_text(IMPORT + """\
import os
os.chdir("/")
def f(x):
    "Doc."
    assert x
one, two = lambda: 1, lambda: lambda: 2
print(function_syntax(f).docstring, function_syntax(f).body[0].message)
print([function_syntax(g).body[0].value.value for g in (one, two())])
""")
    assert python("-OO", "-X", "no_debug_ranges", "script.py", cwd=tmp_path) == "Doc. x\n[1, 2]\n"


def test_notebook_cells(tmp_path):
    cells = [
        IMPORT + "%cd -q .\nimport math, asyncio\nawait asyncio.sleep(0)\n"
        "def f(): return math.sin(1)\nold = f",
        "def f(): return math.sin(2)",
        "print([function_syntax(g).body[0].value.arguments[0].value "
        "for g in (old, f, lambda: f(3))])",
    ]
    assert run_cells(cells, tmp_path) == "[1, 2, 3]\n"


def test_autoreload(tmp_path):
    text = "import math\n\ndef f():\n    return math.sin(1)  # kept\n"
    (tmp_path / "edited.py").write_text(text)
    cells = [
        IMPORT + "%load_ext autoreload\n%autoreload 2\nimport edited, os, pathlib",
        f"pathlib.Path('edited.py').write_text({text.replace('1', '22')!r})\n"
        "os.utime('edited.py', (0, 2**31))",
        "[line] = function_syntax(edited.f).body\n"
        "print(line.span.line, line.value.arguments[0].value, line.comment)",
    ]
    assert run_cells(cells, tmp_path) == "4 22 kept\n"


RELOADED = """\
from typing import NamedTuple
import polykern as pk
class Pair(NamedTuple):
    a: int
    def scaled(self):
        return self.a * {n}
def helper(v):
    t: pk.{dtype} = v
    return t
@pk.native(cpu="{{v}} + {n}")
def raised(v: pk.int32) -> pk.int32: ...
@pk.kernel
def fill(x):
    x[0] = {n}
@pk.autotune(group_size=[32])
@pk.kernel
def tuned(x):
    x[1] = {n}
@pk.fuse
def times(x):
    return x * {n}
class Model:
    @pk.kernel
    def step(self, x):
        x[2] = {n}
"""
USES = """\
x = np.zeros(7, np.int32)
for k in (fill, tuned, model.step, mine): k(x, ndrange=1)
x[6] = times(np.ones(1, np.int32))[0]
print(x.tolist())
"""
MINE = """\
import os, pathlib, numpy as np, polykern as pk
from edited import *
model = Model()
@pk.kernel
def mine(x):
    x[3], x[4], x[5] = Pair(1).scaled(), helper(x[0] + 256), raised(0)
"""


def edit_cell(text, time):
    return f"pathlib.Path('edited.py').write_text({text!r}); os.utime('edited.py', (0, {time}))"


@pytest.mark.parametrize("mode", ["2", "2 --full"])
def test_autoreload_leaves_nothing_stale(tmp_path, mode):
    (tmp_path / "edited.py").write_text(first := RELOADED.format(n=1, dtype="int32"))
    helpers = first.replace("self.a * 1", "self.a * 3").replace("t: pk.int32", "t: pk.uint8")
    helpers = helpers.replace("return t", "return same(t)") + "def same(v): return v\n"
    cells = [f"%load_ext autoreload\n%autoreload {mode}", MINE, USES]
    cells += [edit_cell(helpers, 2**31), USES]
    cells += [edit_cell(RELOADED.format(n=2, dtype="int16"), 2**31 + 9), USES]
    assert run_cells(cells, tmp_path).splitlines() == [
        "[1, 1, 1, 1, 257, 1, 1]",
        "[1, 1, 1, 3, 1, 1, 1]",
        "[2, 2, 2, 2, 258, 2, 2]",
    ]


@pytest.mark.parametrize("first", ["import polykern", "", "import edited, polykern"])
def test_an_imported_helper_runs_as_imported(tmp_path, first):
    """Whether polykern comes before its module, with it or after it."""
    text = "import numpy as np\ndef f(v):\n    t: np.float32 = v\n    return t + 1\n"
    (tmp_path / "edited.py").write_text(text + ("" if first else "import polykern"))
    (tmp_path / "main.py").write_text(f"""{first}
import edited, pathlib, numpy as np
pathlib.Path("edited.py").write_text({text.replace("32", "16")!r})
import polykern as pk
@pk.kernel
def k(x):
    x[0] = edited.f(x[0])
k(x := np.array([2049.0]), ndrange=1, device="sim")
print(x[0])
""")
    assert python("main.py", cwd=tmp_path) == "2050.0\n"


def test_no_source():
    names = {}
    exec("def f(): pass", names)
    remember(names["f"])
    assert file_text(names["f"]) == ""
    with pytest.raises(CompileError, match=r"kept no source for `f`.*\n.*notebook cell"):
        function_syntax(names["f"])


ORIGINAL = "def f(x, y):\n\n    g = lambda: 0.0\n    return x.a * 2 < y\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2", "3"),
        ("2", "2.0"),
        ("0.0", "-0.0"),
        ("<", "<="),
        (".a", ".b"),
        ("x, y", "y, x"),
        ("def f", "def h"),
        ("def f", "\ndef f"),
        ("):", ")"),
        ("x.a", "\0"),
    ],
)
def test_an_edited_file_is_an_error(tmp_path, old, new):
    module = load(tmp_path / "m.py", ORIGINAL)
    (tmp_path / "m.py").write_text(ORIGINAL.replace(old, new))
    with pytest.raises(CompileError, match=r"`f` at .*m\.py:1 has changed since it was imported"):
        function_syntax(module.f)


def test_an_edit_elsewhere_is_harmless(tmp_path):
    module = load(tmp_path / "m.py", ORIGINAL)
    (tmp_path / "m.py").write_text(ORIGINAL + "more = 1\n")
    assert numbers(module.f) == [0.0, 2]


def test_swapped_lambdas_run_as_imported(tmp_path):
    module = load(tmp_path / "m.py", "f, g = lambda: 1, lambda: 2")
    (tmp_path / "m.py").write_text("f, g = lambda: 2, lambda: 1")
    assert (numbers(module.f), numbers(module.g)) == ([1], [2])


def test_remembered_functions_run_as_imported(tmp_path, monkeypatch):
    """Bytecode holds nothing of a local's annotation."""
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "remembered_library.py").write_text("def far():\n x: 32 = 0")
    text = """\
import remembered_library as library
from polykern.transpiler.source.texts import remember
def f():
    x: 32 = later() + library.far()
remember(f)
def later():
    x: 32
"""
    module = load(tmp_path / "m.py", text)
    (tmp_path / "m.py").write_text(text.replace("32", "64"))
    os.remove(tmp_path / "remembered_library.py")
    assert [numbers(f)[0] for f in (module.f, module.later, module.library.far)] == [32] * 3
    assert file_text(module.f) == text


def test_a_reloaded_file_gives_the_new_text(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    old = load(tmp_path / "m.py", "def f():\n x: 32").f
    remember(old)
    new = load(tmp_path / "m.py", "def f():\n x: 64").f
    assert (numbers(old), numbers(new)) == ([32], [64])


def test_pytests_rewriting_is_no_edit():
    def checked(x):
        assert 0 < abs(x) < 5 or not x, "range"

        def inner():
            assert x

    assert "@pytest_ar" in checked.__code__.co_names
    assert numbers(checked) == [0, 5]


@pytest.mark.parametrize("hook", ["true", "false"])
def test_an_edit_under_pytest_is_one(tmp_path, hook):
    (tmp_path / "test_edit.py").write_text(IMPORT + """\
import pathlib, pytest
def edited(x):
    assert x < 1
def untouched(x):
    assert x < 2
def test_edit():
    path = pathlib.Path(__file__)
    path.write_text(path.read_text().replace("x < 1", "x > 1", 1))
    assert function_syntax(untouched).body[0].message == "x < 2"
    with pytest.raises(Exception, match="has changed"):
        function_syntax(edited)
""")
    options = ["--disable-plugin-autoload", "-o", f"enable_assertion_pass_hook={hook}"]
    options += ["-p", "polykern"]  # its own kernels would keep the text of a module importing it
    assert "1 passed" in python("-m", "pytest", *options, cwd=tmp_path)
