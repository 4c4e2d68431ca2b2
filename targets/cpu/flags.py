"""The optimisation flags that the `cpu` target's text is written for. Light to import."""

import platform


def flags(fast_math: bool) -> list[str]:
    """Flags that gcc and clang both take. The code is for this processor model alone."""
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    own = ["-march=native", *x86_flags(fast_math)] if x86 else ["-mcpu=native"]
    return [*portable_flags(fast_math), *own]


def portable_flags(fast_math: bool) -> list[str]:
    chosen = [
        "-O3",
        # The text has its own vectors. gcc 12's get some sums wrong, drop roundings, and fuse a
        # complex product whatever -ffp-contract says.
        "-fno-tree-vectorize",
        "-fno-math-errno",
        "-fno-trapping-math",
        "-ffp-contract=off",  # the text says which products are fused
        "-fwrapv",  # signed overflow gives a value
        "-fno-strict-aliasing",  # views of different dtypes may overlap
        "-fno-builtin",  # a row's copy stays a few vector moves, not a call of memcpy
    ]
    if fast_math:
        # Not -ffast-math: linking with it makes the whole process flush subnormals to zero.
        chosen += ["-fassociative-math", "-freciprocal-math", "-fno-signed-zeros"]
    return chosen


def x86_flags(fast_math: bool) -> list[str]:
    whole = [
        "-mprefer-vector-width=512",  # or clang may cut each vector in two
        "-mno-mmx",  # gcc 12 may spill there, and then the thread's long doubles are NaN
    ]
    # clang's own estimates give NaN for 0 and infinity.
    return [*whole, "-mrecip=none"] if fast_math else whole
