"""Times each contender in a process of its own, in turns, and prints the least times."""

import argparse
import importlib.metadata
import importlib.util
import os

from benchmarks import library, tables
from benchmarks.workloads import WORKLOADS

# Each table's name, function and workloads.
TABLES = {
    "kernels": (tables.kernels, [*WORKLOADS, tables.FIRST]),
    "library": (tables.algorithms, list(library.WORKLOADS)),
    "growth": (tables.growth, list(library.GROWING)),
    "scratch": (tables.scratch, list(library.SCRATCH_GOALS)),
}


def main() -> None:
    known = [*TABLES, *WORKLOADS, tables.FIRST, *library.WORKLOADS]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TABLE|WORKLOAD", help=", ".join(known))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--checked", action="store_true", help="time the kernels with POLYKERN_CHECK=1 and without"
    )
    options = parser.parse_args()
    offered = {"kernels": (tables.checked, list(WORKLOADS))} if options.checked else TABLES
    known = ["kernels", *WORKLOADS] if options.checked else known
    if unknown := set(options.names) - set(known):
        parser.error(f"no workload is called {unknown.pop()!r}: choose from {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    wanted = set(options.names or offered)
    chosen = {
        table: names
        for title, (table, workloads) in offered.items()
        if (names := [name for name in workloads if {title, name} & wanted])
    }
    packages = ["numpy", "numba"] if tables.kernels in chosen else ["numpy"]
    if not all(map(importlib.util.find_spec, packages)):
        parser.error("numba is not installed: run `make bench`, or `pip install numba`")

    versions = (f"{name} {importlib.metadata.version(name)}" for name in packages)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; {', '.join(versions)}")
    print(f"The least of {options.rounds} rounds; numba's best of fast math or not.")
    for table, names in chosen.items():
        table(names, options.rounds)


if __name__ == "__main__":
    main()
