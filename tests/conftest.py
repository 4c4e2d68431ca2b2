"""Keeps tests away from the user's settings, and skips or fails those that lack a toolchain.

A test marked `@pytest.mark.needs("nvrtc")` is skipped where that toolchain is missing, unless
`POLYKERN_REQUIRE` names it (`nvrtc,icpx`, or `all`): then it fails.
"""

import gc
import os
import tempfile
from collections import Counter

import pytest

from tests.support.toolchains import TOOLCHAINS

MISSING = "missing toolchain: "


def required_toolchains() -> set[str]:
    names = set(os.environ.get("POLYKERN_REQUIRE", "").replace(",", " ").split())
    if unknown := names - {"all", *TOOLCHAINS}:
        raise pytest.UsageError(
            f"POLYKERN_REQUIRE names {', '.join(sorted(unknown))}; "
            f"choose from all, {', '.join(TOOLCHAINS)}"
        )
    return set(TOOLCHAINS) if "all" in names else names


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked `slow`")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        slow = [item for item in items if item.get_closest_marker("slow")]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_configure(config):
    required_toolchains()
    config.addinivalue_line("markers", "needs(*toolchains): see tests/support/toolchains.py")
    config.addinivalue_line("markers", "slow: huge or exhaustive; `make test-all` runs it")
    # Not a fixture: collecting may already import modules that read the settings.
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    if not hasattr(config, "workerinput"):  # xdist's workers inherit the folder, and so share it
        cache = tempfile.TemporaryDirectory(prefix="polykern-tests-")
        config.add_cleanup(cache.cleanup)
        environment.setenv("POLYKERN_CACHE_DIR", cache.name)
    for setting in ("POLYKERN_DEVICE", "POLYKERN_CHECK"):
        environment.delenv(setting, raising=False)
    environment.setenv("OPENBLAS_NUM_THREADS", "1")  # or its threads spin in every process
    gc.set_threshold(50_000)  # translating makes many objects and few cycles


def pytest_runtest_teardown(item, nextitem):
    """What outlives a file's tests (modules, syntax trees, reports) mostly lives for the whole run,
    so the collector need not walk it again."""
    if not nextitem or nextitem.path != item.path:
        gc.collect()
        gc.freeze()


def pytest_runtest_setup(item):
    for name in (name for mark in item.iter_markers("needs") for name in mark.args):
        if TOOLCHAINS[name]:
            continue
        if name in required_toolchains():
            pytest.fail(f"{name} is required but missing: run `make toolchains`", pytrace=False)
        pytest.skip(MISSING + name)


def pytest_terminal_summary(terminalreporter):
    reasons = (report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    skipped = Counter(reason.partition(MISSING)[2] for reason in reasons if MISSING in reason)
    if skipped:
        counts = ", ".join(f"{name} ({count})" for name, count in sorted(skipped.items()))
        terminalreporter.write_line(f"Toolchains skipped (tests): {counts}", yellow=True)
        terminalreporter.write_line("`make toolchains` installs them.")
