"""The public names that are imported on first use, which keeps `import polykern` quick."""

import importlib
import sys
from typing import Any

from polykern import _dynamo, _pickles
from polykern.runtime.locks import COMPILING
from polykern.transpiler.ir.types import Scalar

_NAMES = {
    "_arrays.allocation": "empty zeros",
    "_arrays.array": "Array",
    "_arrays.conversion": "asarray",
    "_arrays.algorithms.counting": "bincount",
    "_arrays.creation": "arange empty_like flip full full_like linspace ones ones_like zeros_like",
    "_arrays.elementwise.mapping": "foreach map",
    "_arrays.elementwise.functions": "abs divmod pow",
    "_arrays.elementwise.fusion": "fuse",
    "_arrays.algorithms.matmul": "matmul",
    "_arrays.algorithms.reduction.functions": (
        "all any argmax argmin count_nonzero mapreduce mean prod reduce max min sum"
    ),
    "_arrays.algorithms.scans": "cumprod cumsum scan",
    "_arrays.algorithms.searching": "searchsorted",
    "_arrays.algorithms.selection": "compress",
    "_arrays.algorithms.sorting": "argsort sort sort_by_key",
    "_operators.operators": "Operator op",
    "runtime.from_source": "kernel_from_source",
    "runtime.graphs.graph": "Graph capture",
    "runtime.native": "native",
    "runtime.tools.profiling": "profile",
    "runtime.tools.tuning.tuned": "autotune",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
_OF_ML_DTYPES = [scalar.value for scalar in Scalar if scalar.is_from_ml_dtypes]
_USUAL_HOME = "_arrays.elementwise.functions"  # of whatever else is in `__all__`


def find(name: str) -> Any:
    package = sys.modules["polykern"]
    if name not in names():
        raise AttributeError(f"module 'polykern' has no attribute {name!r}", name=name, obj=package)
    if name in _OF_ML_DTYPES:
        value: Any = Scalar(name).dtype.type
    elif name == "random":
        value = load(name)
    else:
        value = getattr(load(_HOMES.get(name, _USUAL_HOME)), name)
    _pickles.publish("polykern", [(name, value)])
    setattr(package, name, value)
    return value


def names() -> list[str]:
    package = sys.modules["polykern"]
    return sorted({*vars(package), *package.__all__, *_HOMES, *_OF_ML_DTYPES, "random"})


def load(module: str) -> Any:
    with COMPILING:  # so that no fork comes in the middle
        loaded = importlib.import_module(f"polykern.{module}")
    _dynamo.hide_new_modules()
    return loaded
