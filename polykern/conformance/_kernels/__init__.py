"""The corpus. The kernels are written as a user would write them, so most have no annotations."""

import importlib
import pkgutil

from polykern.conformance._case import Case

_TOPICS = [importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)]

CASES: dict[str, Case] = {
    case.name: case for topic in _TOPICS for case in getattr(topic, "cases", ())
}
