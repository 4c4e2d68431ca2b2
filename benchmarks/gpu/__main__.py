"""Usage: python -m benchmarks.gpu [WORKLOAD...]; see --help."""

import sys

from scripts import wheels

wheels.provide()

from benchmarks.gpu.run import main  # noqa: E402

sys.exit(main(sys.argv[1:]))
