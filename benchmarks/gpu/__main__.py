"""Usage: python -m benchmarks.gpu [WORKLOAD...]; see --help."""

import sys

try:
    from benchmarks.gpu.run import main
except ModuleNotFoundError as error:
    sys.exit(f"{sys.executable} lacks {error.name}: run `pip install '.[cuda]'`, or another extra.")

sys.exit(main(sys.argv[1:]))
