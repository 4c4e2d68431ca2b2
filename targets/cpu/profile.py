"""What the `cpu` target has."""

from polykern.transpiler.profile import Profile

SUBGROUP = 32
PROFILE = Profile(
    "cpu",
    serial_subgroup_width=SUBGROUP,
    braced_returns=False,
    copies=128,
    short_rows=16,
    unwinds=True,
    scalar_mathematics=True,
)
