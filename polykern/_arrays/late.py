"""The library's functions, as `pk.Array`'s methods call them.

Those functions are written with `pk.Array`, so its module cannot import them. This is the one place
where the library looks upwards. Each is loaded at its first call, which also keeps a program that
only launches kernels from importing the algorithms.
"""

from typing import Any

from polykern import _lazy

_HOMES = {
    "take": "indexing",
    "put": "indexing",
    "is_operand": "mathematics",
    "operate": "mathematics",
    "round_on_arrays": "mathematics",
    "array_function": "numpy_overrides",
    "array_ufunc": "numpy_overrides",
    "refuse_shuffle": "numpy_overrides",
    "refuse_writable": "numpy_overrides",
}


def __getattr__(name: str) -> Any:
    """One of those above, or a public function."""
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = _HOMES.get(name)
    found = getattr(_lazy.load(f"_arrays.{home}"), name) if home else _lazy.find(name)
    globals()[name] = found
    return found
