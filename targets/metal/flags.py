"""The math mode that Metal's text is written for.

Its fast mode assumes that nothing is infinite or NaN, so fast math is its relaxed mode.
"""


def math_mode(fast_math: bool) -> str:
    return "relaxed" if fast_math else "safe"


def compile_advice(fast_math: bool) -> str:
    newer = "-fmetal-math-mode=relaxed, or before Xcode 16 with " if fast_math else ""
    return f"Compile with {newer}-fno-fast-math."
