"""Imports the modules that only add rules to `library`, so that nothing else would load them."""

from polykern.transpiler.frontend import atomics, exchanges, printing, reductions, wide_accesses

__all__ = ["atomics", "exchanges", "printing", "reductions", "wide_accesses"]
