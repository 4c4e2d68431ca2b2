"""Usage: python -m tests.gpu_check [DEVICE...]; by default, every GPU."""

import sys

try:
    from tests.gpu_check.jobs import main
except ModuleNotFoundError as error:
    sys.exit(f"{sys.executable} lacks {error.name}: run `pip install '.[cuda]'`, or another extra.")

sys.exit(main(sys.argv[1:]))
