"""Runs the kernels that its arguments name on Oclgrind, in whose environment it is started.

Oclgrind reports to the standard error stream, so each name is written there before its launch.
"""

import dataclasses
import sys

import numpy as np

import polykern as pk
from polykern.conformance._kernels import CASES
from polykern.targets.opencl.writer import OpenclWriter
from tests.end_to_end.sanitizers import faults

MARK = "\n#### "


def main(names: list[str]) -> None:
    device = next(d for d in pk.devices() if "Oclgrind" in d._context.properties.description)
    # It has only OpenCL 1.2's fence, which is enough since it runs one group at a time.
    driver = device._context.driver
    driver._features = dataclasses.replace(driver._features, fences=True)
    OpenclWriter.fence = lambda _: "mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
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
