"""Operations that C lacks, written once in the kernel language.

Those on real numbers are also plain Python, which is how their constant operands are folded. The
operands of each share one type, unless it says otherwise.
"""

from polykern.transpiler.library.prelude.integers import floor_div, floor_mod

__all__ = ["floor_div", "floor_mod"]  # the passes ask for these by name
