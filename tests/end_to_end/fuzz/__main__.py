"""The long run: `make fuzz`, or `python -m tests.end_to_end.fuzz`."""

import hashlib
import os
import random
import sys
import tempfile
from pathlib import Path

import click

import polykern as pk
from tests.end_to_end.fuzz import campaign
from tests.end_to_end.fuzz.differential import Failure, Tally
from tests.end_to_end.fuzz.oracles import COMPILED

ROUND = 200  # examples that one process draws
ENOUGH = 200  # failures, after which the run stops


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


@click.command()
@click.argument("saved", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--kernels", default=10_000, help="Well-typed kernels that must count.")
@click.option("--ill-formed", default=3_000, help="Kernels that are probably wrong.")
@click.option("--seed", type=int, help="Of the first round; random if not given.")
@click.option("--every-oracle", is_flag=True, help="Run each kernel on the dear oracles too.")
@click.option("--shrink/--no-shrink", default=True, help="The first failure of each kind.")
@click.option("--folder", default="out/fuzz", type=click.Path(path_type=Path), help="For failures.")
def main(saved, kernels, ill_formed, seed, every_oracle, shrink, folder) -> None:
    """Tests the compiler on random kernels, or else runs SAVED failures again."""
    with tempfile.TemporaryDirectory(prefix="polykern-fuzz-") as name:
        scratch, total, symptoms = Path(name), Tally(), set()
        os.environ |= {"POLYKERN_CACHE_DIR": name, "POCL_CACHE_DIR": name}
        os.environ.pop("POLYKERN_CHECK", None)

        def take(result: Tally | Failure) -> None:
            tally = Tally(failures=[result]) if isinstance(result, Failure) else result
            total.add(tally)
            for failure in tally.failures:
                is_new = (failure.oracle, failure.symptom) not in symptoms
                symptoms.add((failure.oracle, failure.symptom))
                record(failure, folder, scratch, shrink and is_new)
            report(total)

        for failure in map(campaign.load, saved):
            take(campaign.apart(scratch, campaign.replayed, failure.oracle, failure.program))
        if not saved:
            periods = {k: 1 if every_oracle else v for k, v in available().items()}
            seed = random.getrandbits(32) if seed is None else seed
            jobs = (
                ("ill-formed", ill_formed, campaign.ill_formed),
                ("sim", kernels, campaign.well_typed),
            )
            for counted, wanted, job in jobs:
                while (left := wanted - total.counts[counted]) > 0 and len(total.failures) < ENOUGH:
                    print(f"round with --seed {seed}", flush=True)
                    take(campaign.apart(scratch, job, seed, min(ROUND, left + 5), periods))
                    seed += 1
    sys.exit(bool(total.failures))


if __name__ == "__main__":
    main()
