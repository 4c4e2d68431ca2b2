"""Facts that follow from other facts, found in time linear in the number of rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable


class Implications:
    """Facts and rules may come in any order: `in` always gives all that follows so far."""

    def __init__(self) -> None:
        self._facts: set[Hashable] = set()
        self._waiting: dict[Hashable, list[tuple[Hashable, tuple[Hashable, ...]]]]
        self._waiting = defaultdict(list)

    def add(self, conclusion: Hashable, *premises: Hashable) -> None:
        """States that the conclusion holds if all the premises do."""
        pending = [(conclusion, premises)]
        while pending:
            rule = conclusion, premises = pending.pop()
            for premise in premises:
                if premise not in self._facts:
                    self._waiting[premise].append(rule)
                    break
            else:
                self._facts.add(conclusion)
                pending += self._waiting.pop(conclusion, ())

    def __contains__(self, fact: Hashable) -> bool:
        return fact in self._facts
