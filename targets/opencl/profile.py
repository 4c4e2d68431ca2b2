"""What OpenCL C has. Subgroups are an extension, so a group's reductions do without them."""

from polykern.transpiler.profile import Profile

PROFILE = Profile("opencl", braced_returns=False)
