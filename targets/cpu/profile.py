"""What the `cpu` target has."""

from polykern.transpiler.profile import Profile

PROFILE = Profile("cpu", serial_subgroup_width=32, braced_returns=False)
