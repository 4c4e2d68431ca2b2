"""`python -m benchmarks.first_call PACKAGE` prints the seconds that the import takes after NumPy's,
and then those that defining and calling saxpy take. It imports nothing else beforehand."""

import sys
import time

import numpy as np

x, y = np.ones((2, 256), np.float32)
start = time.perf_counter()
__import__(sys.argv[1])
imported = time.perf_counter()
__import__(f"benchmarks.first_call.with_{sys.argv[1]}", fromlist=["run"]).run(x, y)
called = time.perf_counter()
if not (y == 3).all():
    sys.exit("a wrong result")
print(imported - start, called - imported)
