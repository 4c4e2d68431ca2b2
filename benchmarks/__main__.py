"""Times each contender in a process of its own, in turns, and reports the least times."""

import argparse
import importlib.metadata
import os
import sys
from pathlib import Path

from benchmarks import library, report, tables, wide
from benchmarks.processes import ROOT, Contest
from benchmarks.workloads import INDIRECT, KERNELS, LAUNCHES, RANDOM, REPLAYS, WORKLOADS
from polykern.runtime import settings

# Each table's name, function and workloads.
USUAL = {
    "kernels": (tables.kernels, [*WORKLOADS, *RANDOM, *LAUNCHES]),
    "checks": (tables.checks, [*KERNELS, *INDIRECT]),
    "graphs": (tables.graphs, list(REPLAYS)),
    "torch": (tables.in_pytorch, list(tables.ON_TENSORS)),
    "jax": (tables.in_jax, ["jitted-call"]),
    "start-up": (tables.start_up, ["first-call"]),
    "library": (tables.algorithms, list(library.WORKLOADS)),
    "scratch": (tables.scratch, list(library.SCRATCH_GOALS)),
    "growth": (tables.growth, list(library.GROWING)),
}
MODES = {
    "respellings": (tables.respellings, list(KERNELS)),
    "clang": (tables.with_clang, list(KERNELS)),
}
WIDE = {
    "wide": (tables.wide_set, list(wide.OPEN)),
    "held-out": (tables.wide_set, list(wide.HELD_OUT)),
}
# With their distributions. pyopencl stands for Intel's runtime.
PEERS = {name: name for name in ("numba", "taichi", "torch", "jax", "pyopencl")}
PEERS["warp"] = "warp-lang"
USUAL_PEERS, WIDE_PEERS = ["numba", "taichi", "warp", "torch", "jax"], ["numba", "pyopencl"]


def command_line() -> argparse.ArgumentParser:
    known = [*USUAL, *(name for _, names in USUAL.values() for name in names)]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="TABLE|WORKLOAD", help=", ".join(dict.fromkeys(known)))
    add("--respellings", action="store_true", help="time four other spellings of each kernel")
    add("--clang", action="store_true", help="the same, compiled by clang")
    add("--wide", action="store_true", help="time ordinary kernels beside numba and Intel's OpenCL")
    add("--held-out", action="store_true", help="the same, for those that nobody may tune for")
    add("--rounds", type=int, help="turns for each contender (default: 5, or 3 for the wide set)")
    add("--quick", action="store_true", help="one round at small sizes, to see that all works")
    add("--without", action="append", default=[], choices=PEERS, help="leave out this peer")
    add(
        "--output",
        type=Path,
        default=ROOT / "out" / "bench",
        help=f"the folder for {report.PAGE} and its chart (default: out/bench)",
    )
    return parser


def conditions(contest: Contest, load: float) -> str:
    packages = ["numpy", *(PEERS[name] for name in PEERS if name in contest.packages)]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    return (
        f"{settings.num_threads()} threads of {report.processor()}, at a load of {load:.1f} "
        f"beforehand; the least of {contest.rounds} rounds.\n{report.compiler()}, {versions}."
    )


def main() -> None:
    parser = command_line()
    options = parser.parse_args()
    modes = (MODES | WIDE).items()
    offered = {name: mode for name, mode in modes if vars(options)[name.replace("-", "_")]} or USUAL
    is_wide = options.wide or options.held_out
    known = [*offered, *(name for _, names in offered.values() for name in names)]
    if unknown := set(options.names) - set(known):
        choices = ", ".join(dict.fromkeys(known))
        parser.error(f"no workload is called {unknown.pop()!r}: choose from {choices}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.clang and not tables.find_clang():
        parser.error("there is no clang: install it, or run `make toolchains`")

    peers = WIDE_PEERS if is_wide else USUAL_PEERS if offered is USUAL else []
    contest = Contest(
        options.rounds or (1 if options.quick else 3 if is_wide else 5),
        options.quick,
        settings.num_threads(),
        ["numpy", *(peer for peer in peers if peer not in options.without)],
    )
    if is_wide and not options.quick and "numba" not in contest.packages:
        parser.error("the wide set needs numba to check its results: install it, or add --quick")
    wanted, page = set(options.names or offered), report.Page(options.output)
    print(machine := conditions(contest, os.getloadavg()[0]))
    for title, (measure, workloads) in offered.items():
        if names := [name for name in workloads if {title, name} & wanted]:
            table = measure(contest, names)
            table.notes += [f"{problem}." for problem in contest.problems]
            contest.problems.clear()
            for note in table.notes:
                print(note.replace("**", ""))
            if title in ("kernels", *WIDE):
                table.notes.append(f"Measured on {machine}")
            page.put(title, table)
    print(f"\nThe tables are in {options.output / report.PAGE}")
    sys.exit(0 if contest.sound else "polykern failed: see above")


if __name__ == "__main__":
    main()
