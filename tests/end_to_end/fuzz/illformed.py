"""Kernels that are probably wrong. Each must compile, or else raise a `CompileError`."""

import ast
import copy
import dataclasses
import functools
import random
import re
import warnings

from hypothesis import strategies as st

import polykern as pk
from polykern import targets
from polykern.runtime.launch.preparing import Launch
from tests.end_to_end.fuzz import oracles
from tests.end_to_end.fuzz.differential import Failure, Tally
from tests.end_to_end.fuzz.oracles import COMPILED, Case
from tests.support.random_kernels.programs import Program
from tests.support.random_kernels.writer import Recipe, programs

MUTANTS = 0.1  # their share: one costs as much as twenty kernels from the grammar
ATOMS = """
0; 1; -1; 2; 64; 300; -129; 2**31; 2**63; 2**64; -2**63; 10**400; 0.5; -0.0; 1e39; 1e309; 1j; True
None; ...; "a"; b"a"; f"{i}"; (); (1,); (1, 2.5); (i, (i, i)); math.nan; math.inf; np.pi
np.int8; np.uint64; np.float16; pk.bfloat16; np.complex64; np.bool_; np.str_; np.longdouble; int
float; bool; object; np; pk; math; len; min; range; print; operator.add; kernel; missing
np.uint64(i); np.int8(i); np.float16(i); pk.bfloat16(i); np.complex64(i); np.float64(i); i > 1
np.int8(-128); np.uint64(1); np.float32("nan"); range(3); range(i); lambda: 1; lambda a, b: a
pk.shared(4, np.int32); pk.private((2, 2), np.float32); pk.global_id(); pk.local_id(0)
"""
# Operands that pass the first checks, and so reach the corners of the targets.
NUMBERS = """
0; 1; -1; 2; 64; 300; 2**31; 2**63; 0.5; -0.0; 1e39; 1j; True; math.nan; math.inf; i; n; w; i > 1
np.int8(i); np.uint8(i); np.int16(i); np.uint32(i); np.int64(i); np.uint64(i); np.float16(i); x[i]
pk.bfloat16(i); grid[0, i]; np.float64(i); np.complex64(i); np.int8(-128); np.uint64(1); x; np.int8
"""
EXPRESSIONS = """
$ + $; $ - $; $ * $; $ / $; $ // $; $ % $; $ ** $; $ << $; $ >> $; $ & $; $ | $; $ ^ $; $ @ $
-$; +$; ~$; not $; $ < $; $ == $; $ <= $ != $; $ is $; $ is not None; $ in $; $ not in ($, $)
$ and $; $ or $; $ if $ else $; ($, $); (*$, $); [$]; {$: $}; {$}; (z := $); (yield $)
$[$]; $[$]; $[$, $]; $[$:$]; $[::$]; $[$, :]; $[..., $]; $[None]; $["a"]; $[()]; $[$][$]
$.shape; $.size; $.ndim; $.dtype; $.T; $.real; $.imag; $.a; $.itemsize; $.dtype.type($); $.sum()
$.conjugate(); $._replace(a=$); $._fields; $.astype($); $.shape[$]; $(); $($); $($, $); $(*$)
$(a=$); $(**$); lambda a: $; (lambda a=$: a)(); (lambda *a: a)($, $); f"{$!r}"; f"{$:>{$}}"
tuple($ for z in $); sum($ for z in range($)); [z for z in $]; any(z for z in $ if $)
max((z for z in $), key=$, default=$); sorted($, key=$); [$, $][$]; super($, $); f"{$:.2f}"
"""
STATEMENTS = """
@ = $; @ = $; @ += $; @ //= $; @ <<= $; @ **= $; @ |= $; @, @ = $; @, *@ = $; @ = @ = $; $
z: $ = $; z: $; i: np.int8 = $; del @; return $; return; break; continue; assert $; assert $, $
raise $; global z; import os; from math import sin; print($, $); print($, sep=$); pk.barrier()
if $: @ = $; if $: pk.barrier(); if $: return; while $: @ = $; while $: break; for @ in $: $
for z in range($): @ = $; for z in range($, $, $): pk.barrier(); for z in pk.unroll($): @ = z
for z, y in zip($, $): @ = z; for z in reversed($): @ = z; for z in enumerate($, $): @ = z
with $: pass; class Z: pass; def z(a=$): return $; def z(): return z(); async def z(): pass
try: $\\nfinally: pass; for z in $: pass\\nelse: $; match $:\\n case 1: pass
if $: z = $\\nelse: z = $\\n@ = z; z = $\\nfor y in range(n): z = $\\n@ = z
z = [$, $]\\nz[$] += $\\n@ = z[0]; z = [$]\\nz.append($); for z in itertools.product($, $): @ = z
match $:\\n case (z, 1) | (_, *z) if $: @ = z\\n case None | True | np.pi: $
for z in np.ndindex($): $
z = $\\nwhile n: z = (z, z); def z(a):\\n if a: return $\\n return $\\n@ = z($)
"""
FUNCTIONS = """
abs min max round pow divmod len int float bool complex sum tuple isinstance type getattr zip
np.sqrt np.clip np.where np.round np.sign np.iinfo np.finfo np.issubdtype np.zeros np.dtype np.add
np.ldexp np.frexp np.modf np.gcd np.copysign np.nextafter np.logical_and np.isnan np.int8 np.uint64
np.float16 np.complex64 np.power np.reciprocal np.invert np.left_shift np.heaviside np.signbit
math.floor math.log math.hypot math.gcd math.factorial math.comb math.isqrt math.ldexp math.fsum
math.prod math.dist math.isclose math.ulp operator.getitem operator.index pk.fma pk.rsqrt pk.clz
pk.popcount pk.bitcast pk.cdiv pk.typeof pk.dtype pk.shared pk.private pk.global_id pk.global_size
pk.group_size pk.uniform pk.unroll pk.target pk.fence pk.atomic_add pk.atomic_and pk.atomic_cas
pk.atomic_min pk.atomic_load pk.atomic_store pk.group_reduce pk.group_scan pk.group_broadcast
pk.shuffle pk.shuffle_up pk.shuffle_xor pk.ballot pk.subgroup_reduce pk.subgroup_scan pk.load_vec
pk.store_vec pk.random.bits pk.random.uniform pk.random.normal list sorted functools.partial
"""
_ATOMS, _NUMBERS, _EXPRESSIONS, _STATEMENTS = (
    [form.replace("\\n", "\n") for form in re.split(r"; |\n", table.strip())]
    for table in (ATOMS, NUMBERS, EXPRESSIONS, STATEMENTS)
)
_NAMES = ["x", "grid", "cells", "i", "i", "n", "w", "x[i]", "grid[0, i]", "cells[i]", "Pair"]
_FRAME = """class Pair(typing.NamedTuple):
    a: np.int32
    b: np.float32
@pk.kernel
def kernel(x, grid, cells, n, w):
    i = pk.global_id()
"""
_ARGUMENTS = [
    {"type": "int32", "shape": [16], "layout": "contiguous"},
    {"type": "float32", "shape": [4, 16], "layout": "padded"},
    {
        "type": {"fields": {"a": "int32", "b": "float32"}, "aligned": True},
        "shape": [16],
        "layout": "",
    },
    3,
    0.5,
]


class Grammar:
    """In a form, `$` is any expression and `@` any place."""

    def __init__(self, chooser: random.Random, names: list[str], atoms=_ATOMS) -> None:
        self.random, self.names, self.atoms = chooser, names, atoms

    def expression(self, depth: int) -> str:
        pick, chance = self.random.choice, self.random.random()
        if depth == 0 or chance < 0.1:
            return f"({pick(pick((self.names, self.atoms)))})"
        arguments = ", ".join("$" * pick((0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4)))
        form = f"{pick(FUNCTIONS.split())}({arguments})" if chance < 0.6 else pick(_EXPRESSIONS)
        return f"({re.sub(r'[$]', lambda _: self.expression(depth - 1), form)})"

    def place(self) -> str:
        name = self.random.choice([name for name in self.names if name[0].isalpha()] or ["z"])
        return self.random.choice([name, name, f"{name}[$]", f"{name}[$, $]", f"{name}.a", "z"])

    def statement(self) -> str:
        form = re.sub("@", lambda _: self.place(), self.random.choice(_STATEMENTS))
        return re.sub(r"[$]", lambda _: self.expression(self.random.choice((0, 1))), form)


def _is_python(text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, "<mutant>", "exec")
    except SyntaxError:
        return False
    return True


def _invented(chooser: random.Random) -> Program:
    grammar = chooser.choice(
        [Grammar(chooser, _NAMES), Grammar(chooser, ["i", "x[i]", *_NUMBERS], _NUMBERS)]
    )
    cooperative = chooser.random() < 0.5
    while True:
        value = grammar.expression(chooser.choice((1, 1, 1, 2)))
        body = chooser.choice([grammar.statement(), f"x[i] = {value}", f"grid[0, i] = {value}"])
        body = "pk.barrier()\n" * cooperative + body
        if _is_python(text := _FRAME + re.sub("(?m)^", "    ", body) + "\n"):
            launch = {"groups": [1], "group_size": [8]} if cooperative else {"ndrange": [8]}
            return Program(text, _ARGUMENTS, launch)


def _mutated(chooser: random.Random, program: Program) -> Program:
    while True:
        tree = ast.parse(program.source())
        functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
        try:
            _mutate(chooser, chooser.choice(functions))
        except SyntaxError:
            continue
        if _is_python(text := ast.unparse(tree) + "\n"):
            return dataclasses.replace(program, text=text, explicit=False)


def _mutate(chooser: random.Random, function: ast.FunctionDef) -> None:
    """One edit of its body: what is outside runs as ordinary Python."""
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    values = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load)]
    grammar = Grammar(chooser, [ast.unparse(node) for node in values] or ["i"])
    blocks = [
        node.body for node in (function, *nodes) if isinstance(getattr(node, "body", 0), list)
    ]
    block = chooser.choice(blocks)
    at = chooser.randrange(len(block))
    match chooser.choice(["insert", "delete", "move", "replace", "replace", "wrap", "wrap"]):
        case "insert":
            block[at:at] = ast.parse(grammar.statement()).body
        case "delete":
            block[at] = ast.Pass()
        case "move":
            block.insert(at, copy.deepcopy(chooser.choice(chooser.choice(blocks))))
        case edit:
            old = chooser.choice([node for node in nodes if isinstance(node, ast.expr)])
            grammar.names = [ast.unparse(old)] if edit == "wrap" else grammar.names
            new = ast.parse(grammar.expression(1), mode="eval").body
            old.__class__, old.__dict__ = type(new), vars(new)


def _suspect(number: int, good: Recipe) -> Program:
    chooser = random.Random(repr((number, good.args)))
    return _mutated(chooser, good()) if chooser.random() < MUTANTS else _invented(chooser)


def suspects() -> st.SearchStrategy[Recipe]:
    return st.builds(functools.partial, st.just(_suspect), st.integers(0, 1 << 64), programs())


def examine(programs: list[Program], compilers: list[str]) -> Tally:
    """Each is written for every target; what is accepted goes to the compilers in turn.

    None is run, since it may never end or may write anywhere.
    """
    tally, accepted = Tally(), []

    def judge(name: str, case: Case, outcome: object) -> bool:
        if isinstance(outcome, Exception) and not _is_fair(outcome):
            tally.failures.append(Failure(name, case.program, oracles.described(outcome)))
        return not isinstance(outcome, Exception)

    with oracles.isolated(), tally.timing("ill-formed"), warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", SyntaxWarning)  # Python's own
        for case in map(Case, programs):
            tally.counts["ill-formed"] += 1
            verdicts = [judge(f"source:{t}", case, _source(case, t)) for t in targets.EXTENSIONS]
            accepted += [case] * any(verdicts)
        tally.counts["ill-formed, accepted"] += len(accepted)
        for turn, name in enumerate(compilers):
            cases = accepted[turn :: len(compilers)]
            for case, outcome in zip(cases, COMPILED[name].run(cases, _load), strict=True):
                tally.counts[f"ill-formed, built by {name}"] += judge(
                    f"build:{name}", case, outcome
                )
    return tally


def _source(case: Case, target: str) -> object:
    def write() -> str:
        return case.kernel.source(target, *case.program.data()[0], **case.program.keywords())

    return oracles.attempt(f"source:{target}", case.program, write)


def _load(launch: Launch) -> None:
    launch.program()


def _is_fair(error: Exception) -> bool:
    """An edit may also leave a sound kernel that its launch no longer suits."""
    return isinstance(error, pk.CompileError | pk.LaunchError)
