"""Random expressions whose values the language specifies to the last bit.

Integers carry a bound, and are cut down before they could overflow. Floats meet only correctly
rounded operations, and nothing looks at the bits of a NaN or at which zero an extreme gives.
"""

import random

from tests.support.random_kernels.programs import ROOM, spelled
from tests.support.random_kernels.promotion import BOOL, UNSIGNED, Kind, NoCommonType, Rules
from tests.support.random_kernels.scopes import Expr, Scope, Table, ceiling, stored
from tests.support.random_kernels.styles import Style

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
CONSTANTS = {"SEVEN": 7, "BELOW": -3, "TENTH": 0.1}  # of the module
_FOLDED = {"(-7 % 3)": 2, "(7 // -2)": -4, "((1 << 40) >> 38)": 4, "round(2.5)": 2}
_FLOATS = (0.5, -1.5, 2.0, 0.1, -0.3, 3.7, 1e-3, 1000.1, -0.0, 1.0, 3, -2, 0)

_FORMS = {
    "bool": ["comparison"] * 6 + ["logic"] * 2 + ["classify", "member", "chain"],
    "int": ["sum"] * 5 + ["division"] * 4 + ["bitwise", "shift", "cast", "choice"] * 2,
    "float": ["sum"] * 6 + ["quotient", "cast", "function"] * 2 + ["choice", "float_division"],
    "complex": ["sum"] * 4 + ["from_parts", "choice", "cast", "conjugate"],
}
_FORMS["int"] += ["sign", "extreme", "power", "bits", "rounded", "weak_shift", "call", "either"]
_FORMS["float"] += ["sign", "extreme", "part", "call"]


class Expressions:
    def __init__(self, chooser: random.Random, style: Style, rules: Rules, palette: list[Kind]):
        self.random, self.style, self.rules, self.palette = chooser, style, rules, palette
        self.settled = 0  # comparisons so far that a type's range may decide, as `byte > 255`

    def pick(self, *choices):
        return self.random.choice(choices)

    def form(self, forms: list[str]):
        """The method that writes one of these."""
        return getattr(self, f"_{self.pick(*self.style.weighted(forms))}")

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def kind(self, family: str | None = None) -> Kind:
        """One of the kernel's own types, if it has one of this family."""
        usual = {"bool": BOOL, "int": Kind("int32"), "float": Kind("float32")}
        own = [kind for kind in self.palette if family in (None, kind.family)]
        return self.pick(*own) if own else usual.get(family, Kind("complex64"))

    # Conversions

    def meet(self, value: Expr, kind: Kind) -> Expr:
        """As the language converts it unasked."""
        if value.kind.name == kind.name and not value.pythonic:
            return value._replace(kind=kind)
        return Expr(f"implied_{kind.name}({value.text})", kind, _bound_as(value, kind))

    def fitting(self, value: Expr, kind: Kind) -> Expr:
        """As `meet`, in a choice or a division, where one of Python's ints must fit the type."""
        is_narrow = kind.family == "int" and kind.strength == "typed" and kind.bits < 64
        if is_narrow and value.kind.family == "int" and value.kind.strength != "typed":
            if value.bound > ceiling(kind) and kind.name not in ROOM:
                value = self.cast(value, kind)
            elif kind.name in UNSIGNED and not value.pythonic:
                value = value._replace(text=f"abs({value.text})")
        return self.meet(value, kind)

    def cast(self, value: Expr, kind: Kind) -> Expr:
        value = self.convertible(value, kind)
        return Expr(f"{spelled(kind.name)}({value.text})", Kind(kind.name), _bound_as(value, kind))

    def convertible(self, value: Expr, kind: Kind) -> Expr:
        """Something like the value whose conversion to this type is specified."""
        if value.kind.family == "complex" and kind.family != "complex":
            value = self.real_part(value)
        if value.kind.weak:
            value = self.typed(value)
        if value.kind.family == "float" and kind.family == "int":
            high = min(ceiling(kind) // 2, self.pick(100, 30000))
            low, high = (self.meet(self.constant(n), value.kind).text for n in (-high, high))
            low = self.meet(self.constant(0), value.kind).text if kind.name in UNSIGNED else low
            return Expr(f"np.fmin(np.fmax({value.text}, {low}), {high})", value.kind, 1 << 15)
        return value

    def typed(self, value: Expr) -> Expr:
        kind = self.rules.counted(value.kind)
        if not kind.weak:
            return value
        if value.pythonic and value.bound > ceiling(kind):  # a constant must fit
            kind = Kind("uint64" if value.bound >> 63 else "int64")
        return Expr(f"{spelled(kind.name)}({value.text})", Kind(kind.name), value.bound)

    def real_part(self, value: Expr) -> Expr:
        value = self.typed(value)
        part = Kind("float32" if value.kind.name == "complex64" else "float64")
        return Expr(f"{value.text}.{self.pick('real', 'imag')}", part)

    def tame(self, value: Expr, limit: int) -> Expr:
        """An integer of the same type whose magnitude is at most `limit`."""
        if value.kind.family != "int" or value.bound <= limit:
            return value
        if value.pythonic:  # a constant, which may not fit the index type
            return self.constant(limit)
        most = min(limit, ceiling(value.kind))
        modulus = self.pick(most, most, min(most, 101), min(most, 16))
        mask, excess = (1 << modulus.bit_length() - 1) - 1, (value.bound // limit).bit_length()
        forms = [("%", modulus, modulus), ("&", mask, mask)]
        if value.kind.name not in UNSIGNED:
            forms.append(("%", -modulus, modulus))
        if not value.kind.weak and excess < value.kind.bits - 1 and limit > 100:
            forms += [(">>", excess, limit), ("//", 1 << excess, limit)]
        symbol, number, bound = self.pick(*forms)
        return Expr(f"({self.meet(value, value.kind).text} {symbol} {number})", value.kind, bound)

    def storable(self, value: Expr, kind: Kind, implied: bool = True) -> Expr:
        """For a place of this type, which converts what it is given only if `implied`."""
        value = self.convertible(value, kind)
        value = self.tame(value, ROOM[kind.name]) if kind.name in ROOM else value
        if value.kind == kind or implied:
            return self.meet(value, kind)
        return self.cast(value, kind)

    def common(self, rule, a: Expr, b: Expr) -> tuple[Expr, Expr, Kind]:
        try:
            return a, b, rule(a.kind, b.kind)
        except NoCommonType:
            return a, self.cast(b, a.kind), Kind(a.kind.name)

    # Leaves

    def constant(self, value, text: str | None = None) -> Expr:
        kind = self.rules.weak(type(value).__name__)
        return Expr(text or f"({value!r})", kind, abs(value) if type(value) is int else 0, True)

    def literal(self, other: Kind, nonzero: bool = False) -> Expr:
        """A weak constant that fits the type that it is to meet."""
        if other.family == "complex":
            return self.constant(self.pick(1j, 0.5 - 2j, 0.1, 3))
        if other.family == "float":
            if other.weak:  # exact in any type, since the language leaves open which computes it
                return self.constant(self.pick(0.5, -2.0, 4))
            if self.chance(0.1):
                return self.constant(CONSTANTS["TENTH"], "TENTH")
            return self.constant(self.pick(*_FLOATS))
        other = self.rules.counted(other)
        top = 100 if other.strength != "typed" else ceiling(other)
        numbers = [(n, None) for n in (0, 1, 2, 3, 4, 5, 8, 10, 37, -1, -2, -3, -4, -7, top, -top)]
        numbers += [(top // 2 + 1, None), (7, "SEVEN"), (-3, "BELOW")]
        numbers.append(self.pick(*_FOLDED.items())[::-1])
        unsigned = other.name in UNSIGNED
        fitting = [(n, text) for n, text in numbers if (n or not nonzero) and n * unsigned >= 0]
        return self.constant(*self.pick(*fitting))

    def leaf(self, scope: Scope, family: str) -> Expr:
        names = [name.value for name in scope.names if name.value.kind.family == family]
        tables = [table for table in scope.tables if table.kind.family == family]
        if tables and self.chance(0.35 if names else 1):
            return self.element(scope, self.pick(*tables))
        if names:
            typed = [name for name in names if not name.kind.weak]
            return self.pick(*names, *typed, *names[-3:] * 2)
        if family == "bool":
            return self._comparison(scope, family, 1)
        return self.cast(self.leaf(scope, "int"), self.kind(family))

    def element(self, scope: Scope, table: Table) -> Expr:
        indices = [self.index(scope, size) for size in table.shape]
        return stored(f"{table.text}[{self.pick(', ', ', ', '][').join(indices)}]", table.kind)

    def index(self, scope: Scope, size: int) -> str:
        integers = [name.value for name in scope.names if name.value.kind.family == "int"]
        if not integers or self.chance(0.25):
            return str(self.random.randrange(-size if self.chance(0.3) else 0, size))
        value = self.pick(*integers)
        if size > ceiling(value.kind):
            value = self.cast(value, Kind("int32"))
        if size & size - 1 == 0 and self.chance(0.5):
            return f"{value.text} & {size - 1}"
        return f"{value.text} % {size}"

    # Trees

    def number(self, scope: Scope, family: str, depth: int) -> Expr:
        if depth <= 0 or self.chance(0.1):
            return self.leaf(scope, family)
        return self.form(_FORMS[family])(scope, family, depth)

    def near(self, scope: Scope, kind: Kind, depth: int = 2) -> Expr:
        """Usually of this type's family."""
        family = kind.family if self.chance(0.85) else self.pick("int", self.kind().family)
        return self.number(scope, family, depth)

    def condition(self, scope: Scope, depth: int = 1) -> str:
        return self.number(scope, "bool" if self.chance(0.9) else self.kind().family, depth).text

    def selection(self, scope: Scope):
        """A condition, and the conversion for the values that it chooses between. If the compiler
        knows its truth, the two never meet, so each needs a cast."""
        before, text = self.settled, self.condition(scope)
        return text, self.fitting if self.settled == before else self.cast_unless_weak

    def cast_unless_weak(self, value: Expr, kind: Kind) -> Expr:
        is_plain = kind.strength != "typed" or value.kind == kind
        return self.meet(value, kind) if is_plain else self.cast(value, kind)

    def operands(self, scope, family, depth, nonzero=False) -> tuple[Expr, Expr]:
        """Two that promote to this family."""
        a = self.number(scope, family, depth - 1)
        if self.chance(0.3):
            b = self.literal(a.kind, nonzero)
        else:
            lower = {"int": "bool", "float": "int", "complex": "float"}[family]
            mixes = self.chance(0.08 if family == "int" else 0.3)
            b = self.number(scope, lower if mixes else family, self.random.randrange(depth))
            if a.kind.weak and family != "int":
                a = self.typed(a)
        return (b, a) if self.chance(0.3) and not nonzero else (a, b)

    def combine(self, symbol: str, a: Expr, b: Expr) -> Expr:
        """By `+`, `-` or `*`."""
        a, b, kind = self.common(self.rules.arithmetic, a, b)
        if kind.name in ROOM:
            if symbol == "*":
                a = self.tame(a, ceiling(kind) // min(max(b.bound, 1), 1 << kind.bits // 2))
                b = self.tame(b, ceiling(kind) // max(a.bound, 1))
            else:
                a, b = (self.tame(operand, ceiling(kind) // 2) for operand in (a, b))
        a, b = self.meet(a, kind), self.meet(b, kind)
        bound = a.bound * b.bound if symbol == "*" else a.bound + b.bound
        return _result(f"({a.text} {symbol} {b.text})", kind, bound)

    def _sum(self, scope, family, depth):
        return self.combine(self.pick(*"+-*"), *self.operands(scope, family, depth))

    def _division(self, scope, family, depth):
        a, b = self.operands(scope, family, depth, nonzero=True)
        if not (b.pythonic and b.kind.weak):
            b = self.meet(b, self.rules.counted(b.kind))
            b = Expr(f"({b.text} | 1)", b.kind, b.bound + 1)
        a, b, kind = self.common(self.rules.arithmetic, a, b)
        a = self.tame(a, ceiling(kind)) if kind.name in ROOM else a
        a, b = self.fitting(a, kind), self.fitting(b, kind)
        form = self.pick(*["({} // {})", "({} % {})"] * 4, "divmod({}, {})[0]", "divmod({}, {})[1]")
        is_remainder = "%" in form or "[1]" in form
        return _result(form.format(a.text, b.text), kind, b.bound if is_remainder else a.bound)

    def _float_division(self, scope, family, depth):
        return self._joined(self.pick("({} // {})", "({} % {})"), scope, family, depth)

    def _quotient(self, scope, family, depth):
        a, b = self.operands(scope, self.pick("float", "float", "int"), depth, nonzero=True)
        a, b, kind = self.common(self.rules.quotient, self.typed(a), b)
        if a.kind.family != "float" != b.kind.family and kind.name != self.rules.default_float:
            kind = Kind(self.rules.default_float)  # since a device may have no float64
            a = self.cast(a, kind)
        return Expr(f"({self.meet(a, kind).text} / {self.meet(b, kind).text})", kind)

    def _joined(self, form: str, scope, family, depth, convert=None) -> Expr:
        a, b = self.operands(scope, family, depth)
        if family == "float" and self.rules.join(a.kind, b.kind).weak:
            a = self.typed(a) if a.kind.family == "float" else self.cast(a, b.kind)
        a, b, kind = self.common(self.rules.join, a, b)
        a, b = ((convert or self.meet)(each, kind) for each in (a, b))
        return _result(form.format(a.text, b.text), kind, 2 * max(a.bound, b.bound))

    def _bitwise(self, scope, family, depth):
        return self._joined(f"({{}} {self.pick(*'&|^')} {{}})", scope, family, depth)

    def _choice(self, scope, family, depth):
        condition, convert = self.selection(scope)
        return self._joined(f"({{}} if {condition} else {{}})", scope, family, depth, convert)

    def _either(self, scope, family, depth):
        a = self.typed(self.number(scope, family, depth - 1))
        b = self.cast(self.leaf(scope, family), a.kind)
        text = f"({self.meet(a, b.kind).text} {self.pick('and', 'or')} {b.text})"
        return Expr(text, b.kind, max(a.bound, b.bound))

    def _extreme(self, scope, family, depth):
        if family == "float":  # adding 0 makes either zero positive
            name = self.pick("minimum", "maximum", "fmin", "fmax")
            value = self._joined(f"np.{name}({{}}, {{}})", scope, family, depth)
            return self.combine("+", value, self.constant(0))
        a, b = self.operands(scope, family, depth)
        a, b = (self.typed(each) if not each.pythonic else each for each in (a, b))
        a, b, kind = self.common(self.rules.join, a, b)
        if kind.name in UNSIGNED:  # an index may be negative, and compares by value
            a, b = self.cast(a, kind), self.cast(b, kind)
        a, b = self.meet(a, kind), self.meet(b, kind)
        return Expr(f"{self.pick('min', 'max')}({a.text}, {b.text})", kind, max(a.bound, b.bound))

    def _shift(self, scope, family, depth):
        a, symbol = self.typed(self.number(scope, family, depth - 1)), self.pick("<<", ">>")
        most = a.kind.bits - 1
        if symbol == "<<" and a.kind.name in ROOM:
            most //= 2
            a = self.tame(a, ceiling(a.kind) >> most)
        count = self.constant(self.random.randint(0, most))
        if self.chance(0.6):
            count = self.leaf(scope, "int")
            count = count._replace(text=f"({count.text} & {most})")
        text = f"({self.meet(a, a.kind).text} {symbol} {self.meet(count, a.kind).text})"
        return _result(text, a.kind, a.bound << most * (symbol == "<<"))

    def _weak_shift(self, scope, family, depth):
        """The shift is computed in the type that it meets."""
        a, count = self.number(scope, family, depth - 1), self.leaf(scope, "int")
        a = a if a.kind.strength == "typed" else self.cast(a, self.kind("int"))
        one = self.meet(self.constant(1), a.kind).text
        count = count._replace(text=f"({count.text} % {a.kind.bits - 1})")
        mask = f"(({one} << {self.meet(count, a.kind).text}) - {one})"
        return Expr(f"({a.text} & {mask})", a.kind, ceiling(a.kind))

    def _sign(self, scope, family, depth):
        a = self.number(scope, family, depth - 1)
        a = self.meet(self.tame(a, ceiling(a.kind) - 1) if a.kind.name in ROOM else a, a.kind)
        form = self.pick("(-{})", "abs({})", "(~{})" if family == "int" else "(+{})")
        return _result(form.format(a.text), a.kind, a.bound + 1)

    def _power(self, scope, family, depth):
        a = self.typed(self.number(scope, family, depth - 1))
        a = self.meet(self.tame(a, 50) if a.kind.name in ROOM else a, a.kind)
        exponent = self.cast(self.leaf(scope, "int"), a.kind).text
        exponent = self.pick(2, 3, 5, f"({exponent} & 3)")
        kind = a.kind if isinstance(exponent, int) else Kind(a.kind.name)
        return _result(f"({a.text} ** {exponent})", kind, max(a.bound, 1) ** 5)

    def _bits(self, scope, family, depth):
        if self.chance(0.4):
            a = self.typed(self.number(scope, "float", depth - 1))
            kind = Kind(f"{self.pick('int', 'uint')}{a.kind.bits}")
            number = f"np.fmax({a.text}, {self.meet(self.constant(-9), a.kind).text})"
            return Expr(f"pk.bitcast({number}, {spelled(kind.name)})", kind, ceiling(kind) + 1)
        a = self.typed(self.number(scope, family, depth - 1))
        count = f"pk.{self.pick('popcount', 'clz')}({self.meet(a, a.kind).text})"
        return Expr(f"np.int32({count})", Kind("int32"), 64)

    def _rounded(self, scope, family, depth):
        a = self.convertible(self.number(scope, "float", depth - 1), Kind("int32"))
        a = self.cast(a, Kind("float32")) if a.kind.name == "bfloat16" else a  # has no `round`
        name = self.pick("int", "round", "math.floor", "math.ceil")
        return Expr(f"np.int32({name}({a.text}))", Kind("int32"), 1 << 15)

    def _cast(self, scope, family, depth):
        source = self.number(scope, self.pick("int", self.kind().family), depth - 1)
        narrow = Kind(self.pick("int8", "uint8", "int16", "uint16", "uint32", "int64"))
        return self.cast(
            source, narrow if family == "int" and self.chance(0.3) else self.kind(family)
        )

    def _function(self, scope, family, depth):
        a = self.typed(self.number(scope, family, depth - 1))
        forms = [f"np.{name}({a.text})" for name in ("floor", "ceil", "trunc", "rint", "square")]
        return Expr(self.pick(*forms, f"np.sqrt(abs({a.text}))", f"np.sqrt({a.text})"), a.kind)

    def _part(self, scope, family, depth):
        if not any(kind.family == "complex" for kind in self.palette):
            return self._sum(scope, family, depth)
        return self.real_part(self.number(scope, "complex", depth - 1))

    def _from_parts(self, scope, family, depth):
        kind = self.kind(family)
        part = Kind("float32" if kind.name == "complex64" else "float64")
        real, imag = (self.cast(self.number(scope, "float", depth - 1), part) for _ in range(2))
        return Expr(f"implied_{kind.name}(complex({real.text}, {imag.text}))", kind)

    def _conjugate(self, scope, family, depth):
        a = self.number(scope, family, depth - 1)
        return Expr(self.pick(f"{a.text}.conjugate()", f"(-{a.text})"), a.kind)

    def _call(self, scope, family, depth):
        raise NotImplementedError("a helper has statements")

    def _comparison(self, scope, family, depth):
        a, b = self.operands(
            scope, self.pick("int", self.kind().family.replace("bool", "int")), depth
        )
        kind = BOOL  # integers compare by value, in NumPy too
        if {a.kind.family, b.kind.family} - {"int", "bool"}:
            kind = self.rules.join(a.kind, b.kind)
            a, b = self.meet(a, kind), self.meet(b, kind)
        else:
            pairs = (a, b), (b, a)
            self.settled += any(x.pythonic and x.bound in (0, ceiling(y.kind)) for x, y in pairs)
        symbol = self.pick(*COMPARISONS[4 * (kind.family == "complex") :])
        return _truth(f"{a.text} {symbol} {b.text}")

    def _chain(self, scope, family, depth):
        a, b, c = (self.number(scope, "int", depth - 1).text for _ in range(3))
        return _truth(f"{a} {self.pick(*COMPARISONS)} {b} {self.pick(*COMPARISONS)} {c}")

    def _logic(self, scope, family, depth):
        a, b = (self.number(scope, family, max(depth - 1, 1)).text for _ in range(2))
        symbol = self.pick("and", "or", "and", "or", "&", "|", "^", "and not", "==")
        return _truth(self.pick(f"{a} {symbol} {b}", f"{a} {symbol} {b}", f"not {a}"))

    def _classify(self, scope, family, depth):
        value = self.typed(self.number(scope, "float", depth - 1))
        return _truth(f"np.{self.pick('isnan', 'isinf', 'isfinite')}({value.text})")

    def _member(self, scope, family, depth):
        a, b = self.number(scope, "int", depth - 1), self.leaf(scope, "int")
        return _truth(f"{a.text} {self.pick('in', 'not in')} (1, -2, {b.text})")


def _truth(text: str) -> Expr:
    return Expr(f"implied_bool({text})", BOOL, 1)


def _result(text: str, kind: Kind, bound: int) -> Expr:
    whole_range = ceiling(kind) + 1
    return Expr(text, kind, whole_range if kind.name in UNSIGNED else min(bound, whole_range))


def _bound_as(value: Expr, kind: Kind) -> int:
    return _result("", kind, value.bound).bound
