"""The `cpu` target: C for gcc and clang, in which loops over work-items stand for threads.

`lower` lists the rewrites, each an IR-to-IR step in a file of its own.
"""
