"""The stand-ins have nothing that the real bindings lack, and take the same arguments."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import pytest

from tests.emulators import cupy_stand_in, metal_stand_in
from tests.emulators.hardware import Gpu
from tests.support.toolchains import TOOLCHAINS


def public(thing) -> dict:
    return {name: getattr(thing, name) for name in dir(thing) if not name.startswith("_")}


def parameters(function) -> list[str]:
    """Each with its default. Cython gives a signature only as the docstring's first line."""
    try:
        listed = [str(p) for p in inspect.signature(function).parameters.values()]
    except ValueError:
        listed = re.match(r"[\w.]+\((.*)\)", function.__doc__)[1].split(",")
        listed = [text.split()[-1] for text in listed if text]
        constants = vars(cupy_stand_in.Runtime)  # a default may be the name of one
        listed = [re.sub(r"(?<==)\w+", lambda m: str(constants.get(m[0], m[0])), t) for t in listed]
    return [text for text in listed if text != "self"]


@pytest.mark.needs("cupy")
def test_cupy():
    real, ours = (
        importlib.import_module("cupy").cuda,
        cupy_stand_in.stand_in([Gpu(0, 32)], False).cuda,
    )
    pairs = [(ours.runtime, real.runtime), (ours.driver, real.driver), (ours, real)]
    for stand_in, module in [*pairs, (cupy_stand_in.Module, real.Module)]:
        for name, value in public(stand_in).items():
            counterpart = getattr(module, name)
            if isinstance(value, int):
                assert value == counterpart, name
            elif name.endswith("Error"):
                assert issubclass(counterpart, RuntimeError)
            elif callable(value):
                assert parameters(value) == parameters(counterpart), name
    assert real.runtime.CUDARuntimeError(2).status == 2
    for name in ("Memory", "Function"):
        assert hasattr(getattr(real, name), "ptr")


@pytest.fixture(scope="module")
def metadata() -> str:
    return Path(TOOLCHAINS["pyobjc"]).read_text(encoding="utf-8")


@pytest.mark.needs("pyobjc")
def test_metal_constants_and_functions(metadata):
    for name, value in metal_stand_in.CONSTANTS.items():
        assert f"${name}@{value}$" in metadata
    for name in ("MTLCopyAllDevices", "MTLCreateSystemDefaultDevice"):
        assert re.search(rf'"{name}": \(\s*b"@",', metadata)  # an object, from no arguments
    fields = str(list(metal_stand_in.MTLSize._fields)).replace("'", '"')
    assert f'"Metal.MTLSize", b"{{MTLSize=QQQ}}", {fields}' in metadata


@pytest.mark.needs("pyobjc")
def test_metal_selectors(metadata):
    """The metadata lists every method of a protocol, but few of a class such as the options."""
    registered = {
        node.args[1].value.decode(): node.args[2]
        for node in ast.walk(ast.parse(metadata))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "r"
    }
    protocols = (
        "Device Buffer Library Pipeline CommandQueue CommandBuffer BlitEncoder ComputeEncoder"
    )
    for protocol in protocols.split():
        for name, method in public(getattr(metal_stand_in, protocol)).items():
            if not inspect.isfunction(method):
                continue
            details, taken = ast.literal_eval(registered[name.replace("_", ":")]), parameters(
                method
            )
            arguments = details.get("arguments", {})
            assert len(arguments) == len(taken) == name.count("_"), name
            # An output is passed as None, and comes back beside the result.
            outputs = [taken[k - 2] for k, a in arguments.items() if a.get("type_modifier") == b"o"]
            assert outputs == (["error"] if name.endswith("_error_") else []), name
