"""What Metal has."""

from polykern.transpiler.profile import ANY_SUBGROUP_WIDTH, Profile

MISSING = ("cbrt", "erf", "erfc", "expm1", "hypot", "lgamma", "log1p", "remainder", "tgamma")

PROFILE = Profile(
    "metal",
    subgroup_widths=ANY_SUBGROUP_WIDTH,
    emulated=frozenset({*MISSING, "nextafter"}),  # which came only with Metal 3.1
    atomic_bits=32,
    has_float64=False,
)
