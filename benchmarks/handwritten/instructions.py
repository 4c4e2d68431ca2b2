"""Counts what one compiler makes of polykern's text, and of the hand-written one."""

import re
import statistics
from typing import NamedTuple

import numpy as np

from benchmarks.handwritten import CLASSICS, PAIRS, by_hand
from polykern.runtime.tools import compiled

GOAL = 1.1  # the geometric mean of our instructions over theirs
ARCHITECTURES = ("sm_80", "sm_90", "gfx942", "gfx1100")

_PADDING = ("NOP", "s_nop", "s_code_end")
_MNEMONIC = {
    "cuda": re.compile(r"^\s*/\*[0-9a-f]{4}\*/\s+(?:@!?U?P\w+\s+)?([A-Z][\w.]*)", re.MULTILINE),
    "hip": re.compile(r"\b((?:[sv]|ds|global|flat|buffer|scratch)_\w+).*"),
}
# Neither vendor divides integers in hardware: both start from a reciprocal, or call a routine.
_DIVISION = re.compile(r"MUFU\.RCP|CALL|v_rcp|s_swappc")

# An address is a 64-bit sum anyway. SASS splits the rest into halves, so they are sought in PTX.
_WIDE = re.compile(r"\b(?:mul|mad|setp)\.(?!wide)\w+\.[su]64|_mul_hi_|_cmpx?_[lg][te]_[iu]64")


class Counts(NamedTuple):
    instructions: int
    registers: int
    spill_bytes: int
    divisions: int
    wide_operations: int  # products and comparisons of 64-bit integers

    @staticmethod
    def of(kernel: compiled.Compiled) -> "Counts":
        names = _MNEMONIC[kernel.target].findall(kernel.assembly)
        names = [name for name in names if name not in _PADDING]
        divisions = sum(bool(_DIVISION.match(name)) for name in names)
        wide = len(_WIDE.findall(kernel.ptx or kernel.assembly))
        return Counts(len(names), kernel.registers, kernel.spill_bytes, divisions, wide)


def compile_both(name: str, arch: str) -> tuple[compiled.Compiled, compiled.Compiled]:
    """Ours, and the hand-written one."""
    pair, target = PAIRS[name], "hip" if arch.startswith("gfx") else "cuda"
    arrays = [np.zeros((64,) * rank, np.float32) for rank in pair.ranks]
    ours = pair.kernel.compile(target, *pair.scalars, *arrays, arch=arch, **pair.launch(*arrays))
    return ours, compiled.compile(by_hand(name), target, arch)


def compare(arch: str) -> dict[str, tuple[Counts, Counts]]:
    return {name: tuple(map(Counts.of, compile_both(name, arch))) for name in PAIRS}


def mean_ratio(counts: dict[str, tuple[Counts, Counts]]) -> float:
    pairs = (counts[name] for name in CLASSICS)
    return statistics.geometric_mean(a.instructions / b.instructions for a, b in pairs)
