"""The `cpu` target: C for gcc and clang, in which loops over work-items stand for threads.

`lower.Lowering.passes` lists the rewrites, each from IR to IR. The first few are general, and come
from `transpiler.passes`.
"""
