"""The corpus. The kernels are written as a user would write them, so most have no annotations."""

from polykern.conformance._case import Case
from polykern.conformance._kernels import (
    arithmetic,
    arrays,
    atomics,
    control_flow,
    cooperative,
    functions,
    mathematics,
    names,
)

_TOPICS = (arrays, control_flow, functions, arithmetic, mathematics, atomics, cooperative, names)

CASES: dict[str, Case] = {case.name: case for topic in _TOPICS for case in topic.cases}
