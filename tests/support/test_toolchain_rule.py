"""A missing toolchain skips its tests and says so, unless it is required."""

import os
import subprocess
import sys

import pytest

from tests.support.helpers import ROOT


@pytest.mark.parametrize(
    ("required", "status", "words"),
    [
        ("icpx", 0, "Toolchains skipped (tests): nvrtc (1)"),
        ("icpx,nvrtc", 1, "nvrtc is required but missing"),
        ("all", 1, "nvrtc is required but missing"),
        ("rustc", 4, "POLYKERN_REQUIRE names rustc"),
    ],
)
def test_missing_toolchain(required, status, words):
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "no:cacheprovider",
            "tests/support/vendors",
            "-k",
            "nvrtc",
        ],
        cwd=ROOT,
        env=os.environ | {"CUDA_PATH": "", "POLYKERN_REQUIRE": required},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status
    assert words in done.stdout + done.stderr
