"""An exported launcher for the cpu gives each of its threads a copy of an array of totals."""

import subprocess
from pathlib import Path

import pytest

KERNEL = """
import polykern as pk

@pk.kernel
def tally(counts, most, halves):
    i = pk.global_id()
    halves[0] += 1
    counts[i % 3] += 2
    pk.atomic_max(most, 0, i)
"""
MAIN = """
#include <stdio.h>
#include "out/tally.h"

int main(void)
{
    static int32_t counts[1 << 20] = {1, 2, 3};
    float most = -1;
    uint16_t half = 0;
    // The second array is too long for a copy to pay.
    if (tally_launch(counts, 3, &most, 1, &half, 1, 90000)) return 1;
    if (tally_launch(counts, 1 << 20, &most, 1, &half, 1, 9000)) return 1;
    printf("%d %d %d %g %x", counts[0], counts[1], counts[2], most, half);
}
"""


@pytest.mark.needs("gcc")
@pytest.mark.parametrize("threads", ["-fopenmp", "-fno-openmp"])
def test_no_update_is_lost(polykern, threads):
    Path("tally.py").write_text(KERNEL)
    Path("main.c").write_text(MAIN)
    polykern("export tally.py --args 'int32[:], float32[:], float16[:]' -t cpu -o out")
    options = ["-O1", "-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas", threads]
    subprocess.run(["gcc", *options, "main.c", "out/tally.c", "out/tally_launch.c"], check=True)
    said = subprocess.check_output("./a.out", env={"OMP_NUM_THREADS": "3"}, text=True)
    assert said == "66001 66002 66003 89999 6800"
