"""What HIP has. A wavefront has 32 or 64 lanes, by the architecture."""

from polykern.transpiler.profile import Profile

PROFILE = Profile("hip", subgroup_widths=(32, 64))
