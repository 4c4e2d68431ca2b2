"""Usage: python -m tests.gpu_check [DEVICE...]; by default, every GPU."""

import sys

from scripts import wheels

wheels.provide()

from tests.gpu_check.jobs import main  # noqa: E402

sys.exit(main(sys.argv[1:]))
