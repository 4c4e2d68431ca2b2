"""The environment variables. An empty one counts as unset."""

from __future__ import annotations

import contextlib
import math
import os
import re
from pathlib import Path

from polykern.transpiler.errors import DeviceError

DEVICE = "POLYKERN_DEVICE"
CHECK = "POLYKERN_CHECK"
MAX_THREADS = 1024


def device() -> str:
    return os.environ.get(DEVICE, "")


def check() -> str:
    return os.environ.get(CHECK, "")


def prints_tuning() -> bool:
    name = "POLYKERN_PRINT_TUNING"
    return is_on(name, os.environ.get(name, ""))


def pins_threads() -> bool:
    name = "POLYKERN_PIN_THREADS"
    return is_on(name, os.environ.get(name, ""))


def checks_all(text: str) -> bool | None:
    """True to test everything, False to test nothing, and None to leave it to each kernel."""
    return is_on(CHECK, text) if text.strip() else None


def is_on(name: str, text: str) -> bool:
    word = text.strip().lower()
    if word not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise DeviceError(f"{name} must be 1 or 0, not {text!r}")
    return word in ("1", "true", "yes", "on")


def cache_folder() -> Path:
    if chosen := os.environ.get("POLYKERN_CACHE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()
    import platformdirs

    return platformdirs.user_cache_path("polykern")


def cache_limit() -> int:
    """In bytes."""
    text = os.environ.get("POLYKERN_CACHE_SIZE") or "128M"
    found = re.fullmatch(r"([0-9]{1,18}) ?(?:([KMG])I?)?B?", text.strip().upper())
    if not found:
        raise DeviceError(
            f"POLYKERN_CACHE_SIZE must be a size such as 500000, 64M or 2G, not {text!r}"
        )
    return int(found[1]) << 10 * " KMG".index(found[2] or " ")


def num_threads() -> int:
    text = os.environ.get("POLYKERN_NUM_THREADS", "").strip()
    if not text:
        return min(_usable_cores(), MAX_THREADS)
    if not re.fullmatch("[0-9]{1,9}", text) or not 1 <= int(text) <= MAX_THREADS:
        raise DeviceError(
            f"POLYKERN_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}, not {text!r}"
        )
    return int(text)


def _usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)  # macOS has none
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # no container's quota, or one of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores
