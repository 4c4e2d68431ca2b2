"""Imports every module that adds rules to `rule_table`."""

from polykern.transpiler.frontend.builtins import (
    aggregates,
    atomics,
    complex_functions,
    datatypes,
    exchanges,
    intrinsics,
    mathematics,
    number_methods,
    printing,
    random_numbers,
    reductions,
    wide_accesses,
)
from polykern.transpiler.frontend.containers import products, sorting
from polykern.transpiler.frontend.structs import inheritance

__all__ = [
    "aggregates",
    "atomics",
    "complex_functions",
    "datatypes",
    "exchanges",
    "inheritance",
    "intrinsics",
    "mathematics",
    "number_methods",
    "printing",
    "products",
    "random_numbers",
    "reductions",
    "sorting",
    "wide_accesses",
]
