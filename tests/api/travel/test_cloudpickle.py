"""Functions go by value, with their source, to a process that has no copy of their file."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import textwrap
import weakref

import cloudpickle
import numpy as np
import pytest

import polykern as pk
from polykern.runtime.compile import compilations
from polykern.runtime.launch import warm
from polykern.transpiler.source import texts
from tests.support.helpers import load_module

SCRIPT = """\
from __future__ import annotations
import dataclasses, decimal, enum, functools, pickle, sys, threading
from typing import NamedTuple
import numpy as np
from numpy.typing import NDArray
import polykern as pk
import cloudpickle

PASSWORD = "swordfish"
byte, real, half, Row = np.uint8, np.float64, np.float16, pk.Array1D[np.int16]
TABLE = np.array([10, 20, 30])

class Point(NamedTuple):
    x: real
    y: pk.int8
    def total(self):
        return self.x + self.y

class Mode(enum.Enum):
    UP = 1
    DOWN = 2

@dataclasses.dataclass
class Scaler:
    factor: int
    @pk.kernel
    def apply(self, x: NDArray):
        x[pk.global_id()] *= self.__twice()
    def __twice(self):
        return 2 * self.factor

class Locked:
    lock = threading.Lock()

def rounded(v: half):
    return v

@pk.native(cpu="{v} + 100")
def raised(v: pk.int32) -> pk.int32:
    return v + 100

@pk.kernel(group_size=2)
def fill(x, offset=1, *, mode=Mode.UP):
    low: byte = x[0] + 257
    x[1], x[2], x[3] = low, rounded(2049.0), raised(TABLE[1])
    x[4] = offset if mode is Mode.UP else -offset

@pk.autotune(STEP=[3, 3], group_size=lambda c: c.STEP)
@pk.kernel
def tuned(x: Row, STEP: pk.constexpr):
    x[pk.global_id()] = STEP

@pk.fuse
def dot(x, y):
    return pk.sum(x * y)

@pk.kernel
def totals(points, out):
    out[0] = points[0].total() - 2**24

def adder(amount):
    @pk.kernel
    def add(x):
        x[0] += amount
    return add

def launch(kernel, x, *others, **options):
    kernel(*others, x, ndrange=1, **options)
    return x.tolist()

def made_on_the_worker():
    @pk.kernel
    def inner(x):
        low: byte = x[0] + 258
        x[0] = low
    return launch(pickle.loads(cloudpickle.dumps(inner)), np.zeros(1, int))

def faulty():
    @pk.kernel
    def beyond(x):
        x[x[0] + 5] = 1  # far
    try:
        launch(beyond, np.zeros(1, int))
    except pk.KernelError as error:
        return str(pickle.loads(pickle.dumps(error)))

def unrelated(held: Locked = None) -> decimal.Decimal:
    return 7

X, P = np.arange(3), functools.partial
first, second = (lambda v: v + 1), (lambda v: v - 1)
text = pk.kernel_from_source("def seven(x): x[0] = 7", "seven")
TASKS = {
    "kernel": P(launch, fill, np.zeros(5, int)),
    "tuned": P(launch, tuned, np.zeros(1, np.int16)),
    "fused": lambda: int(dot(X, X)),
    "closures": lambda adders=(adder(1), adder(5)): [launch(k, np.zeros(1)) for k in adders],
    "method": P(launch, Scaler(3).apply, np.ones(1)),
    "struct": lambda: launch(totals, np.zeros(1), records()),
    "lambdas": lambda: [pk.map(f, X).tolist() for f in (first, second, lambda v: v * v)],
    "from text": P(launch, text, np.zeros(1)),
    "made there": made_on_the_worker,
    "fault": faulty,
    "page": lambda: launch(fill, np.zeros(5, int)) and fill._repr_html_(),
    "unrelated": unrelated,
}
def records():
    return np.array([(2**24 + 1, 0)], pk.dtype(Point))
fill(np.zeros(5, int), ndrange=1, device="sim")  # what has been launched goes too
assert pickle.loads(pickle.dumps(fill)) is fill
sys.stdout.buffer.write(cloudpickle.dumps(TASKS))
"""
WORKER = """\
import pickle, sys
real = byte = half = "another script's"
tasks = pickle.load(sys.stdin.buffer)
results = {name: task() for name, task in tasks.items()}
pickle.dump((results, "libcst" in sys.modules), sys.stdout.buffer)
"""


def python(*arguments, given=None, **options):
    done = subprocess.run([sys.executable, *arguments], input=given, capture_output=True, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def work(parcel, **options):
    return pickle.loads(python("-c", WORKER, given=parcel, **options))


@pytest.fixture(scope="module")
def parcel(tmp_path_factory):
    script = tmp_path_factory.mktemp("sender") / "script.py"
    script.write_text(SCRIPT)
    sent = python(script)
    script.write_text(SCRIPT.replace("np.uint8", "np.int64").replace("low: byte", "low: real"))
    return sent


def test_a_scripts_functions_run_where_another_file_has_its_path(parcel):
    results, _ = work(parcel)
    line = SCRIPT.splitlines().index("        x[x[0] + 5] = 1  # far") + 1
    fault, page = results.pop("fault"), results.pop("page")
    assert f"script.py:{line}" in fault and "# far" in fault
    assert "rounded" in page and "script.py" in page
    assert results == {
        "kernel": [0, 1, 2048, 120, 1],
        "tuned": [3],
        "fused": 5,
        "closures": [[1], [5]],
        "method": [6],
        "struct": [1],
        "lambdas": [[1, 2, 3], [-1, 0, 1], [0, 1, 4]],
        "from text": [7],
        "made there": [2],
        "unrelated": 7,
    }
    assert b"swordfish" not in parcel and b"\x07decimal\x94" not in parcel


def test_a_later_worker_finds_them_in_its_cache(parcel):
    tasks = pickle.loads(parcel)
    onward = cloudpickle.dumps({name: tasks[name] for name in ("kernel", "fused", "tuned")})
    results, _ = work(onward)
    assert work(onward) == (results, False)


def test_a_function_without_polykern_needs_none_to_load():
    program = (
        "import pickle, sys; print(pickle.load(sys.stdin.buffer)(), 'polykern' in sys.modules)"
    )
    assert python("-c", program, given=cloudpickle.dumps(lambda: 3)).split() == [b"3", b"False"]


def test_what_arrives_again_is_not_translated_or_kept(monkeypatch):
    table = np.arange(4.0)

    @pk.kernel
    def add(x):
        x[pk.global_id()] += table[1]

    tuned = pk.autotune(group_size=[1, 2])(add)
    parcel = cloudpickle.dumps((add, tuned, pk.fuse(lambda x: x + table), lambda v: v * 3))

    def arrive():
        add, tuned, fused, triple = arrived = pickle.loads(parcel)
        x = np.zeros(4)
        for kernel in (add, add, tuned):
            kernel(x, ndrange=4)
        assert pk.map(triple, fused(x)).tolist() == [9, 12, 15, 18]
        return [
            weakref.ref(each) for each in (*arrived, add.__wrapped__.__closure__[0].cell_contents)
        ]

    def sizes():
        gc.collect()
        return len(texts._known), len(compilations._loaded._order)

    for limit in ("MAX_KEYS", "MAX_ALIKE"):  # of the routes of pk.map's own kernel, which hold code
        monkeypatch.setattr(warm, limit, 1)
    arrive(), arrive()
    before = sizes()
    monkeypatch.setattr(texts, "function_syntax", None)
    references = [reference for _ in range(20) for reference in arrive()]
    assert all(np.less_equal(sizes(), before))
    assert not any(reference() is not None for reference in references)


def test_what_a_worker_can_import_goes_by_name(tmp_path):
    module = load_module(tmp_path, "import polykern as pk\n@pk.kernel\ndef one(x): x[0] = 1")
    assert pickle.loads(cloudpickle.dumps(module.one)) is copy.deepcopy(module.one) is module.one
    cloudpickle.register_pickle_by_value(module)
    try:
        arrived = pickle.loads(cloudpickle.dumps(module.one))
    finally:
        cloudpickle.unregister_pickle_by_value(module)
    assert arrived is not module.one
    arrived(x := np.zeros(1), ndrange=1, device="sim")
    assert x[0] == 1


def test_an_edit_before_sending_is_an_error_on_the_worker(tmp_path):
    module = load_module(tmp_path, "functions = [lambda v: v + 1]")
    with open(module.__file__, "w") as file:
        file.write("functions = [lambda v: v + 2]")
    (arrived,) = pickle.loads(cloudpickle.dumps(module.functions))
    assert arrived(1) == 2
    with pytest.raises(pk.CompileError, match="has changed since it was imported"):
        pk.map(arrived, np.ones(1))


CELLS = [
    "import cloudpickle\n%time import numpy as np, polykern as pk; x = np.arange(3)",
    "%time  a = pk.map(lambda v:  v + 1, x)",
    "b = %time pk.map(lambda v: v + 2, x)",
    "seen = []\n%timeit -n1 -r2 seen.append(pk.map(lambda v: v + 3, x))",
    "%%timeit -n1 -r1 k = 4\nseen.append(pk.map(lambda v: v + k, x))",
    "%%time\ndef later(v):\n    t: np.int16 = v + 256\n    return t",
    "%%time\ndef later(v):\n    t: np.uint8 = v + 256\n    return t",
    "%%time\n@pk.kernel\ndef timed(x):\n    x[0] = later(x[0]) + 5",
    "@pk.fuse\ndef plain(x):\n    return x * 2",
    """\
    def task():
        timed(y := np.ones(1, int), ndrange=1)
        return [y[0], plain(y)[0], pk.map(lambda v: -v, y)[0]]
    assert [a[0], b[0], *(each[0] for each in seen)] == [1, 2, 3, 3, 4]
    open("parcel", "wb").write(cloudpickle.dumps({"task": task}))
    """,
]


def test_a_notebook_times_its_functions_and_sends_them(tmp_path):
    cells = list(map(textwrap.dedent, CELLS))
    script = (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        f"for cell in {cells!r}: InteractiveShell.instance().run_cell(cell, True).raise_error()"
    )
    python("-c", script, cwd=tmp_path, env=os.environ | {"IPYTHONDIR": str(tmp_path)})
    assert work((tmp_path / "parcel").read_bytes())[0] == {"task": [6, 12, -6]}


def test_joblib(tmp_path):
    (tmp_path / "jobs.py").write_text("""\
import os, joblib, numpy as np, polykern as pk
@pk.kernel
def add(x, amount):
    x[pk.global_id()] += amount
def job(amount):
    add(x := np.zeros(2), amount, ndrange=2)
    return pk.map(lambda v: v * v, x).tolist(), os.getpid()
os.remove(__file__)
results, workers = zip(*joblib.Parallel(2)(map(joblib.delayed(job), range(4))))
assert os.getpid() not in workers
print(*results)
""")
    assert python("jobs.py", cwd=tmp_path) == b"[0.0, 0.0] [1.0, 1.0] [4.0, 4.0] [9.0, 9.0]\n"
