"""What SYCL has."""

from polykern.transpiler.profile import ANY_SUBGROUP_WIDTH, Profile

PROFILE = Profile("sycl", subgroup_widths=ANY_SUBGROUP_WIDTH)
