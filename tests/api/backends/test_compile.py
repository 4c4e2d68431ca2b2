"""`polykern compile` for a target that a package adds."""

import shutil

from tests.runtime.drivers import compiled_kernels

COMPILE = ("-m", "polykern", "compile", "strain.py", "-k", "saxpy", "-t", "toy")


def test_the_compiler_is_that_of_the_device_with_the_targets_name(site, tmp_path):
    shutil.copy(compiled_kernels.__file__, tmp_path / "strain.py")
    assert site.python(*COMPILE, "-o", "saxpy.bin").startswith("saxpy for toy\n")
    assert b"saxpy" in (tmp_path / "saxpy.bin").read_bytes()
    site.edit(
        "*.dist-info/entry_points.txt", "toy = polykern_toy.device", "x = polykern_toy.device"
    )
    assert "there is no compiler for toy" in site.python(*COMPILE, status=1)
