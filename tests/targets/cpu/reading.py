"""Finds the structure of the cpu target's C."""

import re


def without_primitives(text: str) -> str:
    """Leaves out what templates/cpu_vectors.jinja writes, which is the same for every kernel."""
    text = re.sub(r"(?s)// The 32-bit lanes.*?typedef double vdouble.*?\n\n", "", text)
    definition = (
        r"(?m)^(//.*\n)*static [^{;]*\bv(u?int|u?long|float|double)\b[^{;]*\{\n(.*\n)*?\}\n\n"
    )
    is_variant = re.compile(r"static [^{]*_lanes(_\d+)?\(").search
    return re.sub(definition, lambda found: found[0] if is_variant(found[0]) else "", text)


def around(text: str, pattern: str) -> list[str]:
    """The headers of the blocks around the first line that matches, outermost first."""
    text = re.sub(r"(for \(.*;)\n +", r"\1 ", without_primitives(text))
    lines = re.sub(r"(?<=[^;{}\n])\n {8,}(?![ #/])", " ", re.sub(r" *(//|#).*", "", text))
    headers: list[str] = []
    for line in map(str.strip, lines.split("\n")):
        if re.search(pattern, line):
            return headers[1:]
        if line.startswith("}"):
            headers.pop()
        if line.endswith("{"):
            headers.append(line)
    raise AssertionError(f"no {pattern} in\n{text}")


def counters_around(text: str, pattern: str) -> list[str]:
    """Those of the `for` loops, without the numbers that tell copies apart."""
    loops = (re.match(r"for \([^=]*?(\w+?)(_\d+)? =", each) for each in around(text, pattern))
    return [loop[1] for loop in loops if loop]


def loading(array: str) -> str:
    """Matches a load of neighbouring elements into a register, or its address."""
    return rf"(load_\w+\(|\* at\w* = )&{array}\["
