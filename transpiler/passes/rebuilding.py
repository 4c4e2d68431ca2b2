"""Moved to `ir.rebuilding`."""

from polykern.transpiler.ir.rebuilding import map_functions, map_statements

__all__ = ["map_functions", "map_statements"]
