"""The Python view shows the code that a GPU with subgroups of any width gets."""

from polykern.transpiler.profile import ANY_SUBGROUP_WIDTH, Profile

PROFILE = Profile("python", subgroup_widths=ANY_SUBGROUP_WIDTH)
