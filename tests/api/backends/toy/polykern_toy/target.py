"""GNU C, over the runtime in toy.h."""

import re
from pathlib import Path

from polykern.backend import Dialect, Target

HERE = Path(__file__).parent

# The host traps on a zero divisor and on the lowest value by -1, which no kernel may.
DIVISION = {
    f"{operation}.{sign}{bits}": f"toy_{operation}_{sign}({{0}}, {{1}})"
    for operation in ("div", "rem")
    for sign in ("int", "uint")
    for bits in (8, 16, 32, 64)
}

TARGET = Target(
    contract_version=1,
    extension=".toy.c",
    template=(HERE / "toy.jinja").read_text(),
    dialect=Dialect(
        shared="static",  # one group runs at a time
        functions={key: "({type})" + call for key, call in DIVISION.items()},
        reserved=re.findall(r"(?i)\btoy\w*", (HERE / "toy.h").read_text()),
    ),
)
