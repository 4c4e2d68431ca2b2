"""The `cpu` target: C for gcc and clang, in which work-items are the lanes of explicit vectors.

`lower.Lowering.passes` lists the rewrites, each from IR to IR. The first few are general, and come
from `transpiler.passes`.
"""
