"""A generated kernel with its launch and its data.

Its text marks each conversion that the language implies as `implied_int8(v)`. Without the marks it
is a kernel that relies on promotion. With casts in their place it is explicitly typed, and means
the same in Python.
"""

import ast
import functools
import json
import math
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any
from unittest import mock

import numpy as np

import polykern as pk
from polykern import targets
from polykern.transpiler.analysis.integers.proofs import FAILED, Assumptions
from tests.support.random_kernels.promotion import Kind, dtype

Memory = dict[int, np.ndarray]  # by position, the whole of the memory that each array views

PREAMBLE = "import functools, itertools, math, operator, typing\n"
PREAMBLE += "import numpy as np\nimport polykern as pk\n"
LAYOUTS = ("contiguous", "contiguous", "strided", "reversed", "transposed", "padded")
# The magnitudes that data and variables keep to, in the types that must not overflow.
ROOM = {"int32": 1 << 20, "int64": 1 << 44}
_SPECIAL_FLOATS = (0.0, -0.0, math.inf, -math.inf, math.nan, 0.5, -2.5, 1e-7, 1e-40, 65504, 3e38)


def spelled(name: str) -> str:
    return {"bool": "np.bool_", "bfloat16": "pk.bfloat16"}.get(name, f"np.{name}")


@dataclass(frozen=True)
class Program:
    """Each argument is a Python number, or a dict of `type`, `shape` and `layout` (an array),
    of `type` and perhaps `value` (a NumPy scalar), or of `same_as` and another's position. An array
    of indices also has the kind of its `values`, and an alias may have the slice it `cuts`."""

    text: str
    arguments: list[Any]
    launch: dict[str, list[int]]
    explicit: bool = False  # whether the compiler, too, is given the casts
    seed: int = 0  # of the data
    earlier: tuple[dict, ...] = ()  # launches that came first: their `arguments`, `launch`, `seed`

    def launches(self) -> list["Program"]:
        return [replace(self, earlier=(), **each) for each in (*self.earlier, {})]

    def after(self, others: list["Program"]) -> "Program":
        fields = ("arguments", "launch", "seed")
        return replace(self, earlier=tuple({k: getattr(p, k) for k in fields} for p in others))

    @property
    def names(self) -> list[str]:
        return re.findall(r"\w+", re.search(r"def kernel\((.*)\)", self.text)[1])

    @property
    def is_plain(self) -> bool:
        return "ndrange" in self.launch

    def source(self, explicit: bool | None = None) -> str:
        def cast(mark: re.Match) -> str:
            return "Pair(*" if mark[1] == "Pair" else f"{spelled(mark[1])}("

        explicit = self.explicit if explicit is None else explicit
        text = re.sub(r"implied_(\w+)\(", cast if explicit else "(", self.text)
        return PREAMBLE + ast.unparse(ast.parse(text)) + "\n"

    def keywords(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(sizes) for name, sizes in self.launch.items()}

    def kernel(self) -> pk.Kernel:
        return pk.kernel_from_source(self.source(), "kernel")

    def translated(self):
        """Its normalised IR for `cpu`, with no conditions, so that it takes any data."""
        with mock.patch.object(Assumptions, "assume", return_value=FAILED):
            return self.kernel()._translate(
                targets.profile("cpu"), tuple(self.data()[0]), self.keywords()
            )

    def named_data(self) -> dict[str, Any]:
        return dict(zip(self.names, self.data()[0], strict=True))

    def data(self, copy: Callable = np.ndarray.copy) -> tuple[list[Any], Memory]:
        """Fresh arguments, and their memory. `copy` decides where that is."""
        generator = functools.cache(lambda: np.random.default_rng(self.seed))
        values, memory = [], {}
        for position, argument in enumerate(self.arguments):
            match argument:
                case {"same_as": other}:
                    values.append(values[other][slice(*argument.get("cuts", [None]))])
                case {"type": type, "shape": shape, "layout": layout}:
                    whole = _whole(shape, layout)
                    if (kind := argument.get("values")) == "shuffled":
                        numbers = generator().permutation(*whole).astype(type)
                    elif kind:
                        numbers = _indices(self.seed % 16, position, type, kind)
                        numbers = numbers.take(range(math.prod(whole)), mode="wrap").reshape(whole)
                    else:
                        numbers = _elements(generator(), type, whole)
                    memory[position] = copy(numbers)
                    values.append(_view(memory[position], shape, layout))
                case {"type": type, "value": value}:
                    values.append(dtype(type).type(value))
                case {"type": type}:
                    values.append(_numbers(generator(), type, (1,))[0])
                case _:
                    values.append(argument)
        return values, memory

    def dumps(self, note: str = "") -> str:
        header = json.dumps({k: v for k, v in asdict(self).items() if k != "text"})
        comments = "".join(f"# {line}\n" for line in note.splitlines())
        return f"# {header}\n{comments}{self.text}"

    @staticmethod
    def loads(saved: str) -> "Program":
        header, _, text = saved.partition("\n")
        return Program(re.sub(r"\A(#.*\n)*", "", text), **json.loads(header[1:]))


def _whole(shape, layout: str) -> tuple[int, ...]:
    """The shape of the memory that an array views."""
    *rows, last = shape
    whole = {"strided": (*rows, 2 * last), "padded": (*rows, last + 3), "transposed": shape[::-1]}
    return (1,) if layout == "broadcast" else tuple(whole.get(layout, shape))


def _view(memory: np.ndarray, shape, layout: str) -> np.ndarray:
    if layout == "broadcast":
        return np.broadcast_to(memory, shape, subok=True)
    part = {"strided": np.s_[1::2], "reversed": np.s_[::-1], "padded": np.s_[1:-2]}
    return memory.T if layout == "transposed" else memory[..., part.get(layout, np.s_[:])]


def _elements(generator, type, shape) -> np.ndarray:
    if isinstance(type, str):
        return _numbers(generator, type, shape)
    fields = [(name, dtype(member)) for name, member in type["fields"].items()]
    memory = np.zeros(shape, np.dtype(fields, align=type["aligned"])).view(np.recarray)
    for name, member in type["fields"].items():
        memory[name] = _numbers(generator, member, shape)
    return memory


@functools.cache
def _indices(seed: int, position: int, type: str, kind: str) -> np.ndarray:
    """Those that are "tame" fit most arrays, those "near" lie around the ends of one, and some
    that are "wild" are far outside, or inside only if they lose their high bits."""
    generator, count = np.random.default_rng([seed, position]), 97
    low = 0 if kind == "tame" or type.startswith("u") else -3
    numbers = generator.integers(low, 4 if kind == "tame" else 10, count)
    if kind == "wild":
        edges = [n + d for bits in (7, 8, 31, 32) for n in (1 << bits, -1 << bits) for d in (-1, 1)]
        edges += [-1, -20, 20, -1 << 31, -1 << 63, (1 << 63) - 1]
        numbers = np.where(generator.random(count) < 0.2, generator.choice(edges, count), numbers)
    return numbers.astype(type)


def _numbers(generator, name: str, shape) -> np.ndarray:
    """Mostly small, so that comparisons go both ways, with the type's edges among them."""
    family, choice = Kind(name).family, generator.random(shape)
    small = generator.integers(-12, 13, shape)
    if family == "bool":
        return small > 0
    if family == "complex":
        part = "float32" if name == "complex64" else "float64"
        return _numbers(generator, part, (*shape, 2)).view(name)[..., 0]
    if family == "float":
        usual = np.where(choice < 0.3, small / 2, generator.normal(0, 20, shape))
        with np.errstate(all="ignore"):
            special = generator.choice(_SPECIAL_FLOATS, shape)
            return np.where(choice > 0.93, special, usual).astype(dtype(name))
    low, high = np.iinfo(name).min, np.iinfo(name).max
    low, high = (-ROOM[name], ROOM[name]) if name in ROOM else (low, high)
    anywhere = generator.integers(low, high, shape, name, endpoint=True)
    edges = generator.choice(np.array([low, high, high // 2 + 1], name), shape)
    return np.where(choice < 0.5, small.astype(name), np.where(choice < 0.9, anywhere, edges))
