"""The Dask example, on a cluster of this machine's processes."""

import os
import runpy
import signal
import subprocess
import sys

import pytest

from tests.support.helpers import ROOT

EXAMPLE = ROOT / "examples/dask_stencil.py"


def run_example(script, *options):
    done = subprocess.run(
        [sys.executable, script, *options], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0 and "results agree" in done.stdout, done.stdout + done.stderr
    return done.stdout


def test_a_grid_larger_than_a_worker_outlives_one_that_is_killed(tmp_path):
    from distributed import SchedulerPlugin

    size, limit = 12000, 500_000_000
    assert size * size * 4 > limit
    script = tmp_path / "client.py"
    removing = "    import os; os.remove(__file__); main()\n"  # so that no worker can read it
    script.write_text(EXAMPLE.read_text().replace("    main()\n", removing))
    finished, killed = [], []

    class Killer(SchedulerPlugin):
        def transition(self, key, start, finish, *_, worker=None, **others):
            if finish == "memory" and "sum" in str(key):
                finished.append(worker)
                if len(finished) == 10:
                    nanny = cluster.workers[cluster.scheduler.workers[worker].name]
                    killed.append(worker)
                    os.kill(nanny.pid, signal.SIGKILL)

    with runpy.run_path(str(EXAMPLE))["local_cluster"](2, limit) as cluster:
        assert cluster.scheduler_address.startswith("tcp://127.0.0.1:")
        cluster.scheduler.add_plugin(Killer())
        options = f"--scheduler={cluster.scheduler_address}", f"--size={size}", "--steps=1"
        assert "in 36 blocks" in run_example(script, *options)
        assert killed and killed[0] not in cluster.scheduler.workers
    assert len(finished) >= 36


@pytest.mark.slow
def test_each_worker_has_a_device_of_its_own():
    output = run_example(EXAMPLE, "--size=23", "--block=10", "--device", "cpu", "sim")
    first, second = (line for line in output.splitlines() if line.startswith("Worker"))
    assert "cpu" in first and "sim" in second
