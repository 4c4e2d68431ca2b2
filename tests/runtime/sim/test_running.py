"""`sim` as a device."""

import os
import pty
import select
import signal
import subprocess
import sys

import pytest

import polykern as pk
from polykern.conformance import _suite


@pytest.mark.parametrize("topic", _suite.TOPICS)
def test_the_conformance_suite_raises_no_alarm(topic):
    results = list(_suite.run(pk.device("sim"), [topic]))
    assert results and [result for result in results if result.status != "passed"] == []


ENDLESS = """
import signal
import numpy as np
import polykern as pk

signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it

@pk.kernel
def endless(a):
    for k in range(10**9):
        a[0] = k

try:
    endless(np.zeros(1), ndrange=1, device="sim")
except KeyboardInterrupt:
    print("stopped")
"""


def test_a_long_launch_shows_progress_and_can_be_interrupted(tmp_path):
    script = tmp_path / "endless.py"
    script.write_text(ENDLESS)
    terminal, its_end = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [sys.executable, script], stdout=subprocess.PIPE, stderr=its_end, env=environment
    ) as child:
        try:
            shown = b""
            while b"checking endless()" not in shown:
                assert select.select([terminal], [], [], 60)[0], shown
                shown += os.read(terminal, 4096)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == b"stopped\n"
        finally:
            child.kill()
            os.close(terminal)
            os.close(its_end)
