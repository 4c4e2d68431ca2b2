"""The `polykern` command."""

from __future__ import annotations

from typing import Any

import click

from polykern import __version__
from polykern._cli.compile import compile
from polykern._cli.conformance import conformance
from polykern._cli.emit import emit
from polykern._cli.export import export
from polykern._cli.inspect import inspect
from polykern._cli.machine import cache, devices
from polykern.transpiler.errors import Error


class _Commands(click.Group):
    """Prints what goes wrong with no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except Error as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            place = f"{click.format_filename(error.filename)}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from None


@click.group(
    cls=_Commands,
    commands=[emit, compile, inspect, export, devices, conformance, cache],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="polykern %(version)s")
def main() -> None:
    """Turn Python kernels into CUDA, HIP, SYCL, Metal, OpenCL and C."""
