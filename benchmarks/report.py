"""Tables in Markdown, and the page of the manual that holds them."""

import dataclasses
import os
import platform
import re
import shlex
import subprocess
from pathlib import Path

from benchmarks.processes import ROOT

PAGE, CHART = "performance.md", "performance.svg"


@dataclasses.dataclass
class Table:
    columns: list[str]
    rows: list[list[str]] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    chart: str | None = None

    def __post_init__(self) -> None:
        print(f"\n{_line(self.columns)}")

    def add(self, *cells: str) -> None:
        """Shows the row at once, as a table takes minutes."""
        self.rows.append(list(cells))
        print(_line(self.rows[-1]), flush=True)

    def markdown(self) -> str:
        rows = [self.columns, ["---"] + ["--:"] * (len(self.columns) - 1), *self.rows]
        return "\n\n".join(["\n".join(f"| {' | '.join(row)} |" for row in rows), *self.notes])


def _line(cells: list[str]) -> str:
    return f"{cells[0]:<32}" + "".join(f" {cell:>11}" for cell in cells[1:]).replace("*", "")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-4 else (seconds * 1e6, "µs")
    return f"{value:.{2 - (value >= 10) - (value >= 100)}f} {unit}"


def verdict(goal: str, met: bool) -> str:
    return f"{goal}: {'met' if met else '**missed**'}"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    model = re.search(r"model name\s*: (.*)", text)
    widest = [name for flag, name in [("avx512f", "AVX-512"), ("avx2", "AVX2")] if flag in text]
    return " with ".join([model[1] if model else platform.machine(), *widest[:1]])


def compiler(command: str | None = None) -> str:
    words = shlex.split(command or os.environ.get("CC") or "cc")
    try:
        banner = subprocess.run([*words, "--version"], capture_output=True, text=True).stdout
    except OSError:
        return "no system compiler"
    version = re.search(r"\d+\.\d+", banner)
    return f"{'clang' if 'clang' in banner else 'gcc'} {version[0] if version else ''}"


class Page:
    """A copy of the manual's page in `folder`, with each new table in the place of the old."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._text = (ROOT / "docs" / PAGE).read_text("utf-8")

    def put(self, name: str, table: Table) -> None:
        start, end = f"<!-- {name} -->\n", f"<!-- end of {name} -->\n"
        before, found, rest = self._text.partition(start)
        after = rest.partition(end)[2] if found else ""
        self._text = f"{before}{start}\n{table.markdown()}\n\n{end}{after}"
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / PAGE).write_text(self._text, "utf-8")
        if table.chart:
            (self._folder / CHART).write_text(table.chart, "utf-8")
