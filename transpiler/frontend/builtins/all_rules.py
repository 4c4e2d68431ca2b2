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

__all__ = [
    "aggregates",
    "atomics",
    "complex_functions",
    "datatypes",
    "exchanges",
    "intrinsics",
    "mathematics",
    "number_methods",
    "printing",
    "random_numbers",
    "reductions",
    "wide_accesses",
]
