"""The generator's settings: a style for each kind of fault that tests hunt.

Statements and expressions come in *forms*, each written by the method of its name (`branch` by
`_branch`). A style makes some forms more frequent, and leaves others out.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tests.support.random_kernels.programs import LAYOUTS
from tests.support.random_kernels.promotion import NAMES

# These appear only in a style that gives them a weight.
ON_REQUEST = {"signed", "recount", "rebind", "ordered", "stash", "relay", "promise", "pass_struct"}


def plain(*ranges: tuple[int, ...]) -> list[dict]:
    return [{"ndrange": extent} for extent in ranges]


def cooperative(*sizes: tuple[int, ...], counts=(2, 3)) -> list[dict]:
    return [
        {"groups": (*[1] * (len(size) - 1), count), "group_size": size}
        for size in sizes
        for count in counts
    ]


@dataclass(frozen=True)
class Style:
    types: tuple[str, ...]  # a kernel draws two or three
    launches: list[dict]
    statements: tuple[int, ...]  # it draws how many it has, too
    weights: Mapping[str, int] = field(default_factory=dict)  # multiply the forms' frequencies
    layouts: tuple[str, ...] = ("contiguous",)
    variables: int = 3  # that a kernel starts with
    index_types: tuple[str, ...] = ("int32",) * 7 + ("int64",)
    team: str = "group"  # whose work-items keep together: the group's, or only a subgroup's
    data_tests: float = 0.55  # the chance that a test is of the data, and not of an id
    stored_results: float = 0.7  # that a result goes straight to memory, and not to a variable
    # The chances that a kernel has these:
    structs: float = 0.25
    aliases: float = 0.08
    private_arrays: float = 0.2
    writer: type | None = None  # a subclass of `Writer`, if it has forms of its own

    def weighted(self, forms: list[str]) -> list[str]:
        return [f for f in forms for _ in range(self.weights.get(f, f not in ON_REQUEST))]


def _without(forms: str) -> dict[str, int]:
    return dict.fromkeys(forms.split(), 0)


# Every dtype and layout, in short kernels, so that a wrong value reaches the results.
MIXED = Style(
    types=(*NAMES[1:], "int32", "uint32", "float32", "float32", "bool"),
    launches=plain((19,), (37,), (70,), (3, 21), (2, 3, 7)) * 4
    + cooperative((8,), (20,), (32,), (64,), (96,), (3, 17), (6, 1), (2, 32), (2, 2, 5)),
    statements=(2, 3, 3, 4, 4, 5, 6, 9),
    layouts=LAYOUTS,
)

# What the transpiler's passes get wrong: signs, jumps, and names that are bound again. It keeps to
# what the tests' interpreter of the IR can run.
INTEGERS = Style(
    types=("int32",),
    launches=plain((6,)),
    statements=(16, 20, 24),
    weights=_without("power bits rounded classify vector atomic ticket observe grid_stride")
    | {"signed": 6, "recount": 3, "rebind": 3, "jump": 2, "unpack": 3, "results": 3}
    | {"sum": 2, "division": 2, "sign": 2, "extreme": 2},
    index_types=("int32",),
    data_tests=0.9,
    stored_results=0,
    private_arrays=0,
    structs=0,
    aliases=0,
)

# What sets off the rewrites of the `cpu` target: guards on ids, strided loops, loops that each
# work-item leaves in its own time, barriers and structs.
LANES = Style(
    types=("int32",),
    launches=plain((70,), (3, 37), (2, 3, 11)) * 3
    + cooperative((20,), (32,), (96,), (3, 17), (6, 1), (2, 32), (2, 64), (2, 2, 5)),
    statements=(18, 22, 26),
    weights=_without("power rounded classify member observe call either")
    | {"branch": 2, "count": 2, "stream": 8, "orbit": 3, "jump": 4, "accumulate": 5}
    | {"rebind": 3, "ordered": 1, "stash": 3, "relay": 3, "promise": 2, "pass_struct": 6},
    data_tests=0.1,
    structs=0.5,
    private_arrays=0.5,
)

# Subgroups that go their own ways and exchange values there, which only predication can emulate.
SUBGROUPS = Style(
    types=("int32",),
    launches=cooperative((20,), (29,), (64,), (80,), (96,), (150,), counts=(3,)),
    statements=(22, 26, 30),
    weights=_without("power rounded classify observe grid_stride stream orbit visit accumulate")
    | _without("vector tuple view join atomic ticket call")
    | {"subgroup": 8, "vote": 3, "relay": 5, "branch": 3, "count": 4, "repeat": 8, "jump": 5},
    index_types=("int32",),
    team="subgroup",
    structs=0,
    aliases=0,
)
