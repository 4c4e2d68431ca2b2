"""Compiles polykern's text and a hand-written one with the same compiler. It needs no GPU."""

import argparse

import polykern as pk
from benchmarks.handwritten import CLASSICS
from benchmarks.handwritten.instructions import ARCHITECTURES, GOAL, compare, mean_ratio

COLUMNS = ("instructions", "registers", "spills", "divisions", "64-bit", "ratio")


def row(title: str, *cells: object) -> None:
    print(f"{title:<16}{''.join(f'{cell:>13}' for cell in cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.handwritten", description=__doc__)
    parser.add_argument("architectures", nargs="*", default=ARCHITECTURES, metavar="ARCH")
    architectures = parser.parse_args().architectures
    print("Each cell is polykern / hand-written.")
    for arch in architectures:
        try:
            counts = compare(arch)
        except pk.DeviceError as error:
            print(f"\n{arch}: {error}")
            continue
        print()
        row(arch, *COLUMNS)
        for name, (ours, theirs) in counts.items():
            cells = (f"{a} / {b}" for a, b in zip(ours, theirs, strict=True))
            row(name, *cells, f"{ours.instructions / theirs.instructions:.2f}")
        mean = mean_ratio(counts)
        verdict = "met" if mean <= GOAL else "MISSED"
        print(f"geometric mean of the first {len(CLASSICS)}: {mean:.3f}, goal {GOAL}: {verdict}")


if __name__ == "__main__":
    main()
