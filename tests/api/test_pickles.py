"""Pickles name public things by their public names, and those of version 0.1 still open."""

import operator
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import polykern as pk
import polykern.backend

# Written by version 0.1: every public function and class under its name, and some values.
STORED = Path(__file__).with_name("version-0.1.pickle")


@pytest.fixture(scope="module")
def stored():
    return pickle.loads(STORED.read_bytes())


def test_each_stored_name_is_todays(stored):
    assert {"sum", "Stream", "random.normal", "backend.Address"} <= stored["names"].keys()
    for name, value in stored["names"].items():
        assert value == operator.attrgetter(name)(pk), name


def test_stored_values_are_whole(stored):
    values = stored["values"]
    a, b = values["array"], values["on sim"]
    assert (type(a), a.dtype, a.device.name, a.tolist()) == (pk.Array, np.int16, "cpu", [1, 2, 3])
    assert (b.device, b.tolist()) == (pk.device("sim"), [4])
    assert values["annotation"] == pk.Array2D[pk.float32]
    assert values["records"] == pk.Array1D[np.dtype([("a", "f4"), ("b", "i4")])]
    assert values["event"].record().query()
    assert str(values["report"]) == values["text of report"]
    assert str(values["error"]) == values["text of error"]


def test_a_stored_name_may_be_the_first_import():
    # Protocol 0's way to name `pk.sum`, as version 0.1 did.
    program = (
        "import pickle; print(pickle.loads(b'cpolykern._arrays.reduction.functions\\nsum\\n.'))"
    )
    assert b"<function sum" in subprocess.check_output([sys.executable, "-c", program])


def test_a_new_pickle_has_only_public_paths():
    public = [getattr(module, name) for module in (pk, pk.random) for name in dir(module)]
    things = [each for each in public if getattr(each, "__qualname__", "_")[0] != "_"]
    things = [each for each in things if each not in (pk.__getattr__, pk.__dir__)]
    data = pickle.dumps([*things, pk.zeros(2), pk.zeros(2, device="sim")[0]], protocol=2)
    named = {text for code, text, _ in pickletools.genops(data) if code.name == "GLOBAL"}
    assert {"polykern sum", "polykern Stream", "polykern.random normal"} <= named
    modules = {text.split()[0] for text in named}
    assert {name for name in modules if "polykern" in name} == {"polykern", "polykern.random"}
