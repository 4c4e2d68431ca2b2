"""Makes a failing program smaller by editing its syntax tree.

hypothesis would shrink the seed of the body, and so only try other kernels.
"""

import ast
import dataclasses
from collections.abc import Callable, Iterator

from tests.support.random_kernels.programs import Program

MOST_TRIES = 400


def shrink(program: Program, fails: Callable[[Program], bool], expressions: bool = True) -> Program:
    """Cutting `expressions` loses the casts that make a program mean the same in Python."""
    for earlier in (), program.earlier[:1], program.earlier[-1:]:
        if len(earlier) < len(program.earlier) and fails(
            fewer := dataclasses.replace(program, earlier=earlier)
        ):
            program = fewer
    tried, position, progressed = {program.text}, 0, False
    candidates = list(_smaller(program.text, expressions))
    while len(tried) <= MOST_TRIES and (position < len(candidates) or progressed):
        if position >= len(candidates):
            position, progressed = 0, False
            continue
        text = candidates[position]
        if text not in tried and fails(dataclasses.replace(program, text=text)):
            program, progressed = dataclasses.replace(program, text=text), True
            candidates = list(_smaller(text, expressions))
        else:
            position += 1
        tried.add(text)
    return program


def _smaller(text: str, expressions: bool) -> Iterator[str]:
    tree = ast.parse(text)
    nodes = list(ast.walk(tree))
    for block in (getattr(node, name, None) for node in nodes for name in ("body", "orelse")):
        for at, statement in reversed(list(enumerate(block))) if isinstance(block, list) else ():
            whole = block[:]
            replacements = [[] if len(whole) > 1 else [ast.Pass()]]
            if isinstance(statement, ast.If | ast.For | ast.While):
                replacements += filter(None, (statement.body, statement.orelse))
            for replacement in replacements:
                block[at : at + 1] = replacement
                yield ast.unparse(tree) + "\n"
                block[:] = whole
    for node in nodes if expressions else ():
        for name, child in ast.iter_fields(node):
            if isinstance(child, ast.BinOp | ast.IfExp | ast.BoolOp | ast.UnaryOp | ast.Call):
                for part in ast.iter_child_nodes(child):
                    if isinstance(part, ast.expr) and part is not getattr(child, "func", None):
                        setattr(node, name, part)
                        yield ast.unparse(tree) + "\n"
                setattr(node, name, child)
