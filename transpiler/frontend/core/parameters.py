"""How values enter a function."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from polykern.transpiler.frontend.core import kinds, numbers
from polykern.transpiler.frontend.core.values import Leaf, Number, Quotient, Value, Widths
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar


@dataclass
class Part:
    """One scalar, struct or pointer of a parameter, and what the body made of it if it is weak."""

    var: ir.Var
    kind: Leaf
    fits: dict[Scalar, None] = field(default_factory=dict)  # integer types it was converted to
    twins: dict[Scalar, ir.Var] = field(default_factory=dict)  # the same float, rounded only once
    integers: dict[int, ir.Var] = field(default_factory=dict)  # of a quotient, if it is rounded


class Parameter:
    def __init__(self, name: str, kind: Value, *, user: bool = True) -> None:
        self.kind = kind
        self.parts: list[Part] = []
        variables = kinds.new_variables(kind, name, user)

        def fill(leaf: Leaf, _: str) -> Value:
            part = Part(next(variables), leaf)
            self.parts.append(part)
            held = kinds.holding(part.var, leaf)
            if isinstance(held, Number) and isinstance(leaf, Number) and leaf.quotient:
                held = replace(held, quotient=_received(leaf.quotient, part))
            return _watched(held, part) if isinstance(held, Number) and held.weak else held

        self.value = kinds.refill(kind, fill)

    @property
    def variables(self) -> list[ir.Var]:
        return [
            var
            for part in self.parts
            for var in (part.var, *part.twins.values(), *part.integers.values())
        ]

    def arguments(self, value: Value, widths: Widths) -> list[ir.Expr]:
        """What a caller passes for `variables`."""
        exprs = []
        pairs = kinds.pairs(value, self.kind, widths)
        for (given, leaf), part in zip(pairs, self.parts, strict=True):
            exprs.append(kinds.spelled_as(given, leaf))
            if isinstance(given, Number):
                for scalar in part.fits:
                    # This refuses a constant that does not fit, or tells an argument's source.
                    # A float such as infinity may be there only for a test before the conversion.
                    if not (isinstance(given.value, float) and scalar.is_integer):
                        given.spell(scalar)
                exprs += map(given.spell, part.twins)
                if quotient := given.quotient:
                    exprs += [(quotient.dividend, quotient.divisor)[k].expr for k in part.integers]
        return exprs


def _received(quotient: Quotient, part: Part) -> Quotient:
    """Its integers become parameters too, but only if the body asks for them."""

    def received(k: int, role: str, like: Number) -> Number:
        var = ir.Var(f"{part.var.name}_{role}", like.type, generated=True)
        return Number(
            like.type, like.strength, lambda to: numbers.cast(part.integers.setdefault(k, var), to)
        )

    dividend, divisor, rounding = quotient
    return Quotient(received(0, "dividend", dividend), received(1, "divisor", divisor), rounding)


def _watched(number: Number, part: Part) -> Number:
    def must_fit(to: Scalar) -> None:
        narrower = to.bits < number.type.bits or to.is_signed != number.type.is_signed
        if (to.is_integer and (narrower or number.type.is_float)) or (
            to is Scalar.FLOAT32 and number.type is Scalar.FLOAT64
        ):
            part.fits[to] = None

    def spell(to: Scalar) -> ir.Expr:
        if number.type.real is Scalar.FLOAT32 and (to.real is Scalar.FLOAT64 or to.is_half):
            twin = Scalar.COMPLEX128 if number.type.is_complex else to.real
            name = f"{part.var.name}_{'bf' if twin is Scalar.BFLOAT16 else 'f'}{twin.real.bits}"
            return numbers.cast(part.twins.setdefault(twin, ir.Var(name, twin)), to)
        must_fit(to)
        return numbers.cast(part.var, to)

    return number if number.type is Scalar.BOOL else replace(number, spell=spell, must_fit=must_fit)
