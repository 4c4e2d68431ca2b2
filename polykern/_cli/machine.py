"""The commands that describe this machine."""

from __future__ import annotations

import textwrap

import click

from polykern.runtime.compile import cache as disk_cache
from polykern.runtime.devices import statuses


@click.command(short_help="List the devices that run kernels here.")
def devices() -> None:
    """List the devices that run kernels here, and why the others do not."""
    found = list(statuses())
    width = max(len(status.name) for status in found) + 2
    for name, works, detail in found:
        state = click.style(
            "ready      " if works else "unavailable", fg="green" if works else "yellow"
        )
        click.echo(f"{name:{width}}{state}  {textwrap.indent(detail, ' ' * (width + 13)).lstrip()}")


@click.command()
@click.option("--clear", is_flag=True, help="Remove every entry.")
def cache(clear: bool) -> None:
    """Show or clear the cache of compiled kernels."""
    summary = disk_cache.clear() if clear else disk_cache.summary()
    folder = click.format_filename(summary.folder)
    if clear:
        entries = "1 entry" if summary.entries == 1 else f"{summary.entries} entries"
        click.echo(f"Removed {entries} ({_size(summary.size)}) from {folder}")
    else:
        click.echo(f"folder   {folder}")
        click.echo(f"entries  {summary.entries}")
        click.echo(f"size     {_size(summary.size)} of at most {_size(summary.limit)}")
    if summary.problem:
        click.echo(f"This folder is not used: {summary.problem}", err=True)


def _size(count: int) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} bytes"
