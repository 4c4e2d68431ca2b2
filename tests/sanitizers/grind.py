"""Runs kernels on Oclgrind: `python -m tests.sanitizers.grind NAME...`, in its environment.

Oclgrind reports to the standard error stream, so each name is written there before its launch.
"""

import sys

import numpy as np

import polykern as pk
from polykern.conformance._kernels import CASES
from tests.sanitizers import faults

MARK = "\n#### "


def main(names: list[str]) -> None:
    device = next(d for d in pk.devices() if "Oclgrind" in d._context.properties.description)
    for name in names:
        print(MARK + name, file=sys.stderr, flush=True)
        try:
            if name in CASES:
                CASES[name].check(device.name)
            else:
                x = np.arange(256, dtype=np.int32)
                getattr(faults, name)(x, np.zeros_like(x), ndrange=256, device=device)
        except (AssertionError, pk.Error) as error:
            print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
