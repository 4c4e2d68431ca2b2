"""One combination of tuned values, and launching with it."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from polykern.runtime.launch.warm import WarmPath

_GEOMETRY = ("group_size", "ndrange", "groups")  # each may depend on those before it


class Choice:
    """`defaults` has what a function of the chosen values sees unless the launch gives it, and
    `positional` the names of the kernel's positional parameters."""

    def __init__(
        self, values: dict[str, Any], defaults: Mapping[str, Any], positional: Sequence[str]
    ) -> None:
        self._values, self._defaults, self._positional = values, defaults, positional
        self.warm = WarmPath()

    def keywords(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        keywords = {**self._values, **kwargs}
        chosen = None
        for name in _GEOMETRY:
            if name in keywords and callable(keywords[name]):
                if chosen is None:
                    chosen = SimpleNamespace(**self._defaults)
                    vars(chosen).update(zip(self._positional, args, strict=False), **keywords)
                keywords[name] = vars(chosen)[name] = keywords[name](chosen)
        return keywords


def combinations(candidates: Mapping[str, Sequence[Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with a label that reads the same in every process."""
    labelled = (zip(_labels(values), values, strict=True) for values in candidates.values())
    for pairs in itertools.product(*labelled):
        chosen = dict(zip(candidates, pairs, strict=True))
        label = ", ".join(f"{name}={text}" for name, (text, _) in chosen.items())
        yield label, {name: value for name, (_, value) in chosen.items()}


def _labels(values: Sequence[Any]) -> list[str]:
    """Values that read alike, as lambdas do, are told apart by their places in the list."""
    texts = [
        re.sub(" at 0x[0-9a-f]+", "", str(getattr(value, "__name__", None) or repr(value)))
        for value in values
    ]
    counts = collections.Counter(texts)
    return [f"{text}[{k}]" if counts[text] > 1 else text for k, text in enumerate(texts)]
