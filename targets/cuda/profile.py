"""What CUDA has."""

from polykern.transpiler.profile import Profile

PROFILE = Profile("cuda", subgroup_widths=(32, 32))
