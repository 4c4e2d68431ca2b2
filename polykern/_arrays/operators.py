"""`pk.Array`'s operators, and the methods that are the library's functions by another spelling."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from polykern._arrays import late

Method = Callable[..., Any]


def _unary(f: Any) -> Method:
    return lambda self: late.operate(f, (self,))


def _binary(f: Any, reflected: bool = False, in_place: bool = False) -> Method:
    def method(self: Any, other: Any) -> Any:
        if not late.is_operand(other):
            return NotImplemented
        left, right = (other, self) if reflected else (self, other)
        if self._is_scalar and f is operator.mul and isinstance(other, list | tuple):
            return NotImplemented  # so that `[0] * a[i]` repeats the list
        out = self if in_place and not self._is_scalar else None
        if f is operator.matmul:
            return late.matmul(left, right, out=out)
        return late.operate(f, (left, right), out)

    return method


def _forms(f: Any) -> tuple[Method, Method, Method]:
    return _binary(f), _binary(f, reflected=True), _binary(f, in_place=True)


def _function(name: str) -> Method:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(late, name)(self, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"`pk.{name}` of this array."
    return method


class Operators:
    __add__, __radd__, __iadd__ = _forms(operator.add)
    __sub__, __rsub__, __isub__ = _forms(operator.sub)
    __mul__, __rmul__, __imul__ = _forms(operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _forms(operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _forms(operator.floordiv)
    __mod__, __rmod__, __imod__ = _forms(operator.mod)
    __pow__, __rpow__, __ipow__ = _forms(operator.pow)
    __and__, __rand__, __iand__ = _forms(operator.and_)
    __or__, __ror__, __ior__ = _forms(operator.or_)
    __xor__, __rxor__, __ixor__ = _forms(operator.xor)
    __lshift__, __rlshift__, __ilshift__ = _forms(operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _forms(operator.rshift)
    __matmul__, __rmatmul__, __imatmul__ = _forms(operator.matmul)
    __divmod__, __rdivmod__ = _binary(divmod), _binary(divmod, reflected=True)

    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)

    __neg__, __pos__ = _unary(operator.neg), _unary(operator.pos)
    __abs__, __invert__ = _unary(abs), _unary(operator.invert)

    sum, prod, mean = map(_function, ("sum", "prod", "mean"))
    min, max, argmin, argmax = map(_function, ("min", "max", "argmin", "argmax"))
    any, all = map(_function, ("any", "all"))
    cumsum, cumprod = map(_function, ("cumsum", "cumprod"))
    searchsorted = _function("searchsorted")
    clip, conj, conjugate = map(_function, ("clip", "conj", "conjugate"))
