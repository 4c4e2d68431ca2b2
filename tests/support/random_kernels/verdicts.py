"""Runs a kernel as ordinary Python, with no cast added, and tells what a launch must do.

The function is only watched, but for the few places where the manual differs from NumPy. Casts
wrap, as do Python's ints past 64 bits, and dividing by zero is an error in every type. A Python int
also wraps to fit a typed integer in `&`, `|` and `^`, and in stores and sums of all but `int32`.
"""

import ast
import collections
import dataclasses
import functools
import operator
import sys
import traceback
import types

import greenlet
import numpy as np

from tests.support.random_kernels import reference
from tests.support.random_kernels.programs import Memory, Program
from tests.support.random_kernels.promotion import SIGNED, UNSIGNED

FAULTS = (
    IndexError,
    KeyError,
    AssertionError,
    ZeroDivisionError,
    OverflowError,  # one of Python's ints does not fit the type that it meets
    NameError,  # a variable has no value
    ValueError,  # a negative shift, a step of zero, or the least of no items
)
MOST_ROUNDS = 600  # of all the loops of a launch
_OPERATORS = {
    **{"Add": operator.add, "Sub": operator.sub, "Mult": operator.mul, "Pow": operator.pow},
    **{"Div": operator.truediv, "FloorDiv": operator.floordiv, "Mod": operator.mod},
    **{"LShift": operator.lshift, "RShift": operator.rshift, "BitAnd": operator.and_},
    **{"BitOr": operator.or_, "BitXor": operator.xor, "USub": operator.neg, "abs": abs},
    **{"MatMult": operator.matmul},
}
_IN_PLACE = {"Add": operator.iadd, "Sub": operator.isub, "Mult": operator.imul}
_EXACT = 1 << 20  # an array past this may have overflowed or been rounded on the way
_RING = ("Add", "Sub", "Mult")
_UNSPECIFIED = (np.int32, np.int64)  # if they overflow


class TooLong(Exception):
    pass


@dataclasses.dataclass
class Verdict:
    memory: Memory
    faults: set[tuple[type, int]] = dataclasses.field(default_factory=set)  # each with its line
    contended: set[int] = dataclasses.field(default_factory=set)  # lines that must be atomic
    wraps: bool = False  # one of Python's ints has passed 64 bits, which `sim` reports
    overflows: bool = False  # a typed integer has, so any result or fault may follow
    widened: set[int] = dataclasses.field(default_factory=set)  # lines that may raise, or be exact


class Judge:
    """Of one kernel's launches."""

    def __init__(self, program: Program) -> None:
        casts = {name: self._cast(getattr(np, name)) for name in (*SIGNED, *UNSIGNED)}
        pk = reference.Intrinsics(
            shared=lambda *given: self._watched(_me().group.shared(*given)),
            private=lambda size, dtype, fill: self._watched(np.full(size, fill, dtype)),
            load_vec=_load_vec,
            atomic_add=lambda array, index, value: self._update(_fetch(array, index), "Add", value),
            cdiv=lambda a, b: self._wrapped(-(-a // b)),
        )
        add = functools.partial(self._apply, "Add")
        module = ast.fix_missing_locations(_Watching().visit(ast.parse(program.source())))
        self._kernel = reference.defined(
            module,
            pk=pk,
            casts=types.SimpleNamespace(**casts),
            apply=self._apply,
            update=self._update,
            in_place=self._in_place,
            seen=self._seen,
            fetch=_fetch,
            count_round=self._count_round,
            counted=lambda items: (self._count_round() or item for item in items),
            sum=lambda items, start=0: functools.reduce(add, items, start),
            abs=lambda value: self._apply("abs", value),
            to_int=lambda value: self._wrapped(int(value)),
        )

    def verdict(self, program: Program, is_wide: bool = False) -> Verdict:
        """Raises `TooLong` if it would take long. In a kernel that `is_wide`, with 64-bit indices,
        an id that does not fit the `int32` that it meets makes the result an int instead."""
        self._arrays, self._rounds, self._is_wide = [], 0, is_wide
        self._updates = collections.defaultdict(set)  # work-items and lines, by address
        arguments, memory = program.data(lambda array: self._watched(array.copy()))
        self._verdict = verdict = Verdict({k: np.asarray(array) for k, array in memory.items()})

        def work_item() -> None:
            try:
                with np.errstate(all="ignore"):
                    self._kernel(*arguments)
            except FAULTS as fault:
                kind = next(k for k in FAULTS if isinstance(fault, k))
                verdict.faults.add((kind, reference.line_of(fault)))
                _me().group.has_failed = True

        reference.launch(program, work_item)
        for updates in self._updates.values():
            if len({position for position, _ in updates}) > 1:
                verdict.contended |= {line for _, line in updates}
        return verdict

    def _watched(self, array: np.ndarray) -> np.ndarray:
        self._arrays.append(array)  # so that no other gets its address
        return array.view(_Array)

    def _wrapped(self, number: int) -> int:
        wrapped = (number + (1 << 63)) % (1 << 64) - (1 << 63)
        self._verdict.wraps |= wrapped != number
        return wrapped

    def _cast(self, type):
        return lambda value: _wrapped_to(type, value)

    def _count_round(self) -> None:
        self._rounds += 1
        if self._rounds > MOST_ROUNDS:
            raise TooLong

    def _apply(self, name: str, *operands):
        operation = _OPERATORS[name]
        if any(isinstance(each, np.ndarray) for each in operands):
            return self._seen(operation(*operands))
        if name == "LShift":
            operands = operands[0], min(operands[1], 64)
        try:
            result = operation(*operands)
        except OverflowError:
            [typed] = (type(each) for each in operands if isinstance(each, np.integer))
            if self._is_wide and typed is np.int32:
                self._verdict.widened.add(_line())
                return self._apply(name, *map(int, operands))
            if not (name.startswith("Bit") or (name in _RING and typed is not np.int32)):
                raise
            operands = [_wrapped_to(typed, each) for each in operands]
            result = operation(*operands)
        if type(result) is int:
            return result if -1 << 63 <= result < 1 << 63 else self._wrapped(result)
        if isinstance(result, np.integer):
            exact = operation(*map(int, operands))  # which raises where NumPy only warns
            self._verdict.overflows |= isinstance(result, _UNSPECIFIED) and exact != int(result)
        return result

    def _in_place(self, name: str, old, operand):
        if isinstance(old, np.ndarray | list):
            return self._seen(_IN_PLACE[name](old, operand))
        return self._apply(name, old, operand)

    def _seen(self, result):
        """What an operator on arrays, a method or a function of NumPy's has given."""
        if isinstance(result, np.ndarray | np.number):
            self._verdict.overflows |= bool(np.any(np.abs(result) > _EXACT))
        return result

    def _update(self, fetched: tuple, name: str, value) -> None:
        """`array[index] += value`, or the like."""
        array, index, old = fetched
        array[index] = self._in_place(name, old, value)
        if isinstance(array, _Array) and any(np.may_share_memory(array, a) for a in self._arrays):
            part = array[index, ...] if np.isscalar(index) else array[index]
            part = part if isinstance(part, np.ndarray) else array[(*index, ...)]
            for position in np.ndindex(part.shape):
                address = part[(*position, ...)].__array_interface__["data"][0]
                self._updates[address].add((_me().position, _line()))


_me = greenlet.getcurrent


def _line() -> int:
    frames = traceback.walk_stack(sys._getframe())
    return next(line for f, line in frames if f.f_code.co_filename == reference.FILE)


def _fetch(array, index) -> tuple:
    """What an update reads before its operand."""
    return array, index, array[index]


def _wrapped_to(type, value):
    return np.uint64(int(value) % (1 << 64)).astype(type)


def _load_vec(array: np.ndarray, index, count: int) -> tuple:
    first = range(len(array))[index]
    return tuple(array[first + k] for k in range(count))


def _plain(index):
    """NumPy would take a `uint64` of 2**64 - 1 for -1, or raise an `OverflowError`."""
    if isinstance(index, tuple):
        return tuple(map(_plain, index))
    return min(int(index), sys.maxsize) if isinstance(index, np.uint64) else index


class _Array(np.ndarray):
    def __getitem__(self, index):
        return super().__getitem__(_plain(index))

    def __setitem__(self, index, value) -> None:
        wraps = self.dtype.kind in "iu" and not (self.dtype == np.int32 and type(value) is int)
        wraps &= np.isscalar(value)
        if isinstance(value, np.ndarray):  # NumPy's 1-D copy may overwrite what it has yet to read
            value = value.copy()
        super().__setitem__(_plain(index), _wrapped_to(self.dtype, value) if wraps else value)

    def __array_wrap__(self, array, context=None, return_scalar=False):
        return array[()] if return_scalar else array


class _Watching(ast.NodeTransformer):
    """Hands each operator to the judge."""

    def _call(self, function: str, *arguments: ast.expr) -> ast.expr:
        return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])

    def _name(self, node) -> ast.expr:
        return ast.Constant(type(node.op).__name__)

    def visit_BinOp(self, node):
        self.generic_visit(node)
        return self._call("apply", self._name(node), node.left, node.right)

    def visit_UnaryOp(self, node):
        self.generic_visit(node)
        if not isinstance(node.op, ast.USub) or isinstance(node.operand, ast.Constant):
            return node
        return self._call("apply", self._name(node), node.operand)

    def visit_AugAssign(self, node):
        self.generic_visit(node)
        if isinstance(target := node.target, ast.Name):
            value = self._call(
                "in_place", self._name(node), ast.Name(target.id, ast.Load()), node.value
            )
            return ast.copy_location(ast.Assign([target], value), node)
        fetched = self._call("fetch", target.value, target.slice)
        call = self._call("update", fetched, self._name(node), node.value)
        return ast.copy_location(ast.Expr(call), node)

    def visit_While(self, node):
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(self._call("count_round")))
        return node

    visit_For = visit_While

    def visit_comprehension(self, node):
        self.generic_visit(node)
        node.iter = self._call("counted", node.iter)
        return node

    def visit_Call(self, node):
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr in (*SIGNED, *UNSIGNED):
            node.func.value = ast.Name("casts", ast.Load())
        elif isinstance(node.func, ast.Attribute) and not ast.unparse(node).startswith("pk."):
            return self._call("seen", node)
        elif ast.unparse(node.func) == "int":  # which is a dtype too, where it is not called
            node.func = ast.Name("to_int", ast.Load())
        return node
