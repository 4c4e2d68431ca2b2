"""The long run: `make fuzz`, or `python -m tests.end_to_end.fuzz`."""

import functools
import hashlib
import itertools
import math
import os
import random
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import click

import polykern as pk
from tests.end_to_end.fuzz import campaign, vectoriser
from tests.end_to_end.fuzz.differential import Failure, Tally
from tests.end_to_end.fuzz.oracles import COMPILED

ROUND = 400  # examples that one process draws
ENOUGH = 200  # failures, after which the run stops
MOST_CRASHES = 5  # or these, since each loses a whole round


def available() -> dict[str, int]:
    periods = {}
    for name, period in campaign.PERIODS.items():
        try:
            if name in COMPILED:
                pk.device(COMPILED[name].device)
            periods[name] = period
        except pk.DeviceError as error:
            print(f"skipping {name}: {error}")
    return periods


def report(tally: Tally) -> None:
    print(", ".join(f"{name}: {count}" for name, count in tally.counts.items()))
    print("  CPU seconds:", ", ".join(f"{k}: {v:.0f}" for k, v in tally.seconds.items()))
    print(f"  failures: {len(tally.failures)}", flush=True)


def record(failure: Failure, folder: Path, scratch: Path, shrink: bool) -> None:
    name = hashlib.sha256(failure.program.text.encode()).hexdigest()[:8]
    path = folder / f"{name}-{failure.oracle.replace(':', '-')}.txt"
    folder.mkdir(parents=True, exist_ok=True)
    campaign.save(failure, path)
    print(f"FAILED {path}: {failure.report.splitlines()[0]}", flush=True)
    if shrink:
        smallest = campaign.apart(scratch, campaign.shrunk, failure)
        campaign.save(smallest, path.with_suffix(".small.txt"))


class Session:
    """Runs rounds, several at a time, and keeps their counts and failures."""

    def __init__(self, scratch: Path, folder: Path, shrink: bool) -> None:
        self.scratch, self.folder, self.shrink = scratch, folder, shrink
        self.total, self.symptoms = Tally(), set()

    def take(self, result: Tally | Failure) -> None:
        tally = (
            Tally(Counter(crashes=1), failures=[result]) if isinstance(result, Failure) else result
        )
        self.total.add(tally)
        for failure in tally.failures:
            is_new = (failure.oracle, failure.symptom) not in self.symptoms
            self.symptoms.add((failure.oracle, failure.symptom))
            record(failure, self.folder, self.scratch, self.shrink and is_new)
        report(self.total)

    def rounds(self, job, counted: str, wanted: int, periods, seeds, jobs: int) -> None:
        """Until `wanted` kernels have counted. A crash loses its round."""
        with ThreadPoolExecutor(jobs) as pool:
            while (left := wanted - self.total.counts[counted]) > 0:
                size, started = min(ROUND, left // jobs + 5), []
                for seed in itertools.islice(seeds, math.ceil(left / size)):
                    started.append(pool.submit(self._round, job, seed, size, periods))
                for future in as_completed(started):
                    self.take(future.result())
                    crashes = self.total.counts["crashes"]
                    if len(self.total.failures) >= ENOUGH or crashes >= MOST_CRASHES:
                        pool.shutdown(cancel_futures=True)
                        return

    def _round(self, job, seed: int, size: int, periods) -> Tally | Failure:
        print(f"round with --seed {seed}", flush=True)
        return campaign.apart(self.scratch, job, seed, size, periods)


@click.command()
@click.argument("saved", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--bounds", default=20_000, help="Kernels that are held to ordinary Python.")
@click.option(
    "--style",
    multiple=True,
    type=click.Choice(list(campaign.STYLES)),
    default=list(campaign.STYLES),
    help="Of those kernels; by default, each of them.",
)
@click.option("--kernels", default=10_000, help="Well-typed kernels that must count.")
@click.option("--ill-formed", default=3_000, help="Kernels that are probably wrong.")
@click.option("--oracle", multiple=True, help="Run only --bounds, on this oracle or device.")
@click.option("--vectoriser", "sweeps", default=0, help="Run only so many kernels for the cpu's.")
@click.option(
    "--build",
    multiple=True,
    type=click.Choice(list(vectoriser.BUILDS)),
    help="Of those kernels; by default, each that this machine has, in turn.",
)
@click.option("--seed", type=int, help="Of the first round; random if not given.")
@click.option("--jobs", default=1, help="Processes at a time.")
@click.option("--every-oracle", is_flag=True, help="Run each kernel on the dear oracles too.")
@click.option("--shrink/--no-shrink", default=True, help="The first failure of each kind.")
@click.option("--folder", default="out/fuzz", type=click.Path(path_type=Path), help="For failures.")
def main(
    saved,
    bounds,
    style,
    kernels,
    ill_formed,
    oracle,
    sweeps,
    build,
    seed,
    jobs,
    every_oracle,
    shrink,
    folder,
):
    """Tests the compiler on random kernels, or else runs SAVED failures again."""

    def chosen(periods: dict[str, int]) -> dict[str, int]:
        return dict.fromkeys(periods, 1) if every_oracle else periods

    with tempfile.TemporaryDirectory(prefix="polykern-fuzz-") as name:
        session = Session(Path(name), folder, shrink)
        os.environ |= {"POLYKERN_CACHE_DIR": name, "POCL_CACHE_DIR": name}
        os.environ.pop("POLYKERN_CHECK", None)
        for failure in map(campaign.load, saved):
            with campaign.sanitizing(session.scratch, [failure.oracle]):
                job = campaign.replayed, failure.oracle, failure.program
                session.take(campaign.apart(session.scratch, *job))
        seeds = itertools.count(random.getrandbits(32) if seed is None else seed)
        if not saved and sweeps:
            builds = list(build) or vectoriser.available()
            print("builds:", ", ".join(builds))
            with campaign.sanitizing(session.scratch, builds):
                session.rounds(campaign.sweeps, vectoriser.STAGE, sweeps, builds, seeds, jobs)
        elif not saved:
            periods = dict.fromkeys(oracle, 1) or chosen(campaign.BOUNDS_PERIODS)
            with campaign.sanitizing(session.scratch, [f"bounds:{each}" for each in periods]):
                job = functools.partial(campaign.bounds, styles=style)
                session.rounds(job, "bounds", bounds, periods, seeds, jobs)
        if not (saved or oracle or sweeps) and (kernels or ill_formed):
            periods = chosen(available())
            session.rounds(campaign.ill_formed, "ill-formed", ill_formed, periods, seeds, jobs)
            session.rounds(campaign.well_typed, "sim", kernels, periods, seeds, jobs)
    sys.exit(bool(session.total.failures))


if __name__ == "__main__":
    main()
