"""`#line` directives, so that a vendor's debugger and profiler show the Python."""

from __future__ import annotations

import dataclasses
import os

from polykern.targets.c.literals import spell_string
from polykern.targets.emitted import Emitted


def with_line_directives(emitted: Emitted, own_name: str) -> Emitted:
    """Python files are named relative to the current folder. Code with no line of Python is put
    back in `own_name`, the file that will hold the text."""
    lines: list[str] = []
    source_map: list[tuple[str, int] | None] = []
    file, number = None, 0  # where the compiler takes the next line to be; None is its own file
    for line, origin in zip(emitted.text.split("\n"), emitted.source_map, strict=False):
        is_code = line.strip(" {});") and not line.lstrip().startswith(("//", "#"))
        continued = lines and lines[-1].endswith("\\")
        if is_code and not continued and origin != (file and (file, number)):
            name = spell_string(os.path.relpath(origin[0]) if origin else own_name)
            same_file = origin and origin[0] == file
            file, number = origin or (None, len(lines) + 2)
            lines.append(f"#line {number}" + ("" if same_file else f" {name}"))
            source_map.append(None)
        lines.append(line)
        source_map.append(origin)
        number += 1
    return dataclasses.replace(emitted, text="\n".join(lines) + "\n", source_map=tuple(source_map))
