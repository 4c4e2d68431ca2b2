"""`polykern conformance`."""

from __future__ import annotations

import click

from polykern.runtime import devices
from polykern.transpiler.errors import DeviceError


@click.command(short_help="Check that devices run kernels correctly.")
@click.argument("names", metavar="DEVICE...", nargs=-1, required=True)
@click.option(
    "--only", metavar="TOPIC", multiple=True, help="Run one row of the table. May be repeated."
)
def conformance(names: tuple[str, ...], only: tuple[str, ...]) -> None:
    """Run the conformance suite on each DEVICE, such as cuda or opencl:1."""
    from polykern.conformance import _report, _suite

    if unknown := [topic for topic in only if topic not in _suite.TOPICS]:
        raise click.UsageError(f"no topic {unknown[0]!r}: choose from {', '.join(_suite.TOPICS)}")
    try:
        chosen = dict.fromkeys(map(devices.device, names))
    except DeviceError as error:
        raise click.ClickException(str(error)) from None
    results = {device.name: list(_suite.run(device, only or _suite.TOPICS)) for device in chosen}
    click.echo(_report.report(results))
    if _report.failed(results):
        raise SystemExit(1)
