"""The ways in which neighbouring work-items step through memory.

Each array is exactly as long as its pattern needs, so that a lane too many leaves it.
"""

import re

from tests.support.random_kernels.promotion import Kind
from tests.support.random_kernels.scopes import Expr, Scope, stored
from tests.support.random_kernels.writer import Writer

Pattern = tuple[
    str, tuple[int, ...]
]  # a subscript, in which `@` is the array, and that one's shape


class Patterns(Writer):
    def given(self, type, shape: tuple[int, ...], values: str | None = None) -> str:
        """An array that nobody writes. Patterns that need the same one share it."""
        label = type if isinstance(type, str) else "pairs"
        name = "_".join([values or "in", label, *map(str, shape)])
        if name not in self.parameters:
            self.array(name, type, *shape)
            self.parameters[name] |= {"values": values, "layout": "contiguous"} if values else {}
        return name

    def target(self, type, shape: tuple[int, ...]) -> str:
        """An array for one statement to write."""
        self.array(name := self.fresh("to"), type, *shape)
        return name

    def either_way(self, number: int) -> str:
        """As a constant, or as an argument."""
        if self.chance(0.5):
            return str(number)
        self.parameters[name := f"arg{number}".replace("-", "_")] = number
        return name

    def offset(self, scope: Scope) -> str:
        counters = re.findall(r"\((k\d+)\)", " ".join(name.value.text for name in scope.names))
        if counters and self.chance(0.8):
            return self.pick("+ {}", "+ {}", "- {}", "+ {} - 2").format(counters[-1])
        return f"{self.pick(*'+-')} {self.either_way(self.pick(1, 1, 2, 5, 17, 40))}"

    def key(self, values: str) -> str:
        type = self.pick("int32", "int32", "int64", "int8", "uint8", "int16", "uint32")
        return f"{self.given(type, (self.items,), values)}[row]"

    def apart(self) -> Pattern:
        """No two work-items have the same element."""
        count, step, shift = self.items, self.pick(2, 2, 3, 4, 5, 8), self.random.randrange(5)
        forms = ["along"] * 3 + ["back", "step", "step", "field", "column", "turned", "shuffled"]
        match self.pick(*forms, "negative", "folded", "grid"):
            case "along":
                return self.pick(("row", (count,)), (f"row + {shift}", (count + shift,)))
            case "back":
                return self.pick("len(@) - 1 - row", "-1 - row", f"{count - 1} - row"), (count,)
            case "negative":
                return f"row - {self.either_way(self.random.randint(1, count))}", (count,)
            case "step":
                first = self.pick(0, shift % step)
                index = self.pick("{} * row + {}", "-1 - {} * row - {}", "row * {} + {}")
                return index.format(self.either_way(step), first), (step * (count - 1) + first + 1,)
            case "field":
                return f"row, {self.random.randrange(-1, step)}", (count, step)
            case "column":
                return f"{self.pick(0, -1)}, row", (2, count)
            case "turned":
                return f"(row + {self.either_way(self.pick(1, -1, 7, -20))}) % len(@)", (count,)
            case "shuffled":
                return f"{self.given(self.pick('int32', 'int64'), (count,), 'shuffled')}[row]", (
                    count,
                )
            case "folded":
                width = self.pick(2, 3, 8, 16, 21)
                by = self.pick(width, "@.shape[1]")
                return f"row // {by}, row % {by}", (-(-count // width), width)
        shape = self.launch.get("ndrange", ())
        if len(shape) != 2:
            return "row", (count,)
        return self.pick(("i, j", tuple(shape)), ("i, -1 - j", tuple(shape)), ("j, i", shape[::-1]))

    def anywhere(self, scope: Scope) -> Pattern:
        """Several work-items may have one element."""
        moved = f"{self.pick('row', 'row', 'j')} {self.offset(scope)}"
        length, width = self.pick(self.items, self.items, 1, 5, 16, 33), self.pick(2, 3, 4, 16, 21)
        size = self.pick("len(@)", length)
        match self.pick("apart", "apart", "clamped", "periodic", "divided", "gathered", "stencil"):
            case "clamped":
                forms = "min(max({}, 0), {} - 1)", "max(min({}, {} - 1), 0)", "min(abs({}), {} - 1)"
                return self.pick(*forms).format(moved, size), (length,)
            case "periodic":
                return self.pick((f"({moved}) % {size}", (length,)), (f"({moved}) & 31", (32,)))
            case "divided":
                by, rows = self.either_way(width), -(-self.items // width)
                return self.pick((f"row // {by}", (rows,)), (f"row % {by}", (width,)))
            case "gathered":
                return self.key("near"), (self.pick(10, 10, 40),)
            case "stencil":
                above = f"min(max(i {self.offset(scope)}, 0), @.shape[0] - 1)"
                beside = self.pick(f"({moved}) % @.shape[1]", f"max(min({moved}, {length - 1}), 0)")
                return f"{above}, {beside}", (3, length)
        return self.apart()

    def inside(self, index: str, array: str) -> str:
        """A test that an index is in bounds."""
        size = f"len({array})"
        return self.pick(
            f"0 <= {index} < {size}",
            f"{index} >= 0 and {index} <= {size} - 1",
            f"{size} > {index} and {index} > -1",
            f"not ({index} < 0 or {index} >= {size})",
        )

    def perilous(self, scope: Scope, type, make) -> tuple[str, str]:
        """An element that only some work-items have, and the test for those."""
        array = make(type, (self.pick(self.items, self.random.randint(1, self.items)),))
        step = self.pick("", "", "", "2 * ", "3 * ", "-")
        index = f"{step}row {self.offset(scope)}"
        return f"{array}[{index}]", self.inside(index, array)

    def read(self, scope: Scope, type) -> str:
        index, shape = self.anywhere(scope)
        return f"@[{index}]".replace("@", self.given(type, shape))

    def written(self, type) -> str:
        index, shape = self.apart()
        return f"@[{index}]".replace("@", self.target(type, shape))

    def guarded(self, scope: Scope, kind: Kind) -> str:
        """A load that would leave its array in the lanes that skip it."""
        array = self.given(kind.name, (self.items,))
        match self.pick("edge", "edge", "edge", "unequal", "wild", "never"):
            case "edge":
                element, test = self.perilous(scope, kind.name, self.given)
            case "unequal":
                element, test = f"{array}[row + 1]", f"row != {self.either_way(self.items - 1)}"
            case "wild":
                element, test = f"{array}[{(key := self.key('wild'))}]", self.inside(key, array)
            case "never":
                past = self.either_way(self.items)
                element, test = f"{array}[{past}]", f"row {self.pick('>=', '==')} {past}"
        return f"({element} if {test} else {array}[{self.pick(0, -1)}])"

    def leaf(self, scope: Scope, family: str) -> Expr:
        if scope.is_uniform or not scope.in_kernel or self.chance(0.6):
            return super().leaf(scope, family)
        if family == "complex" and self.kind(family) not in self.palette:
            return super().leaf(scope, family)
        kind = self.kind(family)
        text = self.guarded(scope, kind) if self.chance(0.25) else self.read(scope, kind.name)
        return stored(text, kind)
