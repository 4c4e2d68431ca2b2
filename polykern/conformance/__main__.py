"""`python -m polykern.conformance`."""

from polykern._cli.conformance import conformance

conformance(prog_name="python -m polykern.conformance")
