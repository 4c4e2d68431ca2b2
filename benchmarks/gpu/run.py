"""Measures the contenders in turns, prints the tables, and saves them."""

import argparse
import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polykern as pk
from benchmarks.gpu.goals import GOALS, Times
from benchmarks.gpu.with_polykern import open_device
from benchmarks.gpu.workers import CONTENDERS, Worker, WorkerError
from benchmarks.gpu.workloads import SIDE, WORKLOADS
from polykern.runtime.devices.backends import VENDORS

SECONDS = 540


def main(arguments: list[str]) -> int:
    """Gives 1 if polykern failed a workload. A goal that is missed is only reported."""
    deadline = time.monotonic() + SECONDS
    options = _parse(arguments)
    device = options.device
    description = device._context.properties.description
    print(f"{device}: {description}; the least of {options.rounds} rounds, in microseconds")
    times: Times = {}
    failures: dict[str, dict[str, str]] = {}
    with contextlib.ExitStack() as stack:
        workers, notes = {}, {}
        for name in options.contenders:
            worker = Worker(*CONTENDERS[name], device.name, deadline)
            stack.callback(worker.close)
            try:
                notes[name], workers[name] = worker.ask("version"), worker
            except WorkerError as error:
                notes[name] = f"left out: {error}"
            print(f"  {name}: {notes[name]}", flush=True)
        print()
        _row("", *workers)
        for name in options.workloads:
            times[name], failures[name] = measure(workers, name, options.side, options.rounds)
            cells = dict.fromkeys(failures[name], "FAILED")
            cells |= {who: f"{seconds * 1e6:,.1f}" for who, seconds in times[name].items()}
            _row(WORKLOADS[name].title, *(cells.get(who, "") for who in workers))
    for name, reasons in failures.items():
        for who, reason in reasons.items():
            print(f"{WORKLOADS[name].title}, {who}: {reason}")
    results = {
        "device": device.name,
        "description": description,
        "side": options.side,
        "rounds": options.rounds,
        "contenders": notes,
        "seconds": times,
        "failures": {name: reasons for name, reasons in failures.items() if reasons},
        "goals": report_goals(times),
    }
    options.json.write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
    print(f"\nSaved in {options.json}")
    return int(any("polykern" not in measured for measured in times.values()))


def measure(
    workers: dict[str, Worker], name: str, side: int, rounds: int
) -> tuple[dict[str, float], dict[str, str]]:
    """The least time of each contender that enters, and why those that failed did."""
    times, failures = {}, {}
    entered = {}
    with ThreadPoolExecutor() as pool:  # preparing takes far longer than the timings
        prepared = {
            who: pool.submit(each.ask, "prepare", name, side) for who, each in workers.items()
        }
    for who, worker in workers.items():
        try:
            if prepared[who].result():
                entered[who] = worker
        except WorkerError as error:
            failures[who] = str(error)
    for _ in range(rounds):
        for who in [who for who in entered if who not in failures]:
            try:
                times.setdefault(who, []).append(entered[who].ask("seconds"))
            except WorkerError as error:
                failures[who] = str(error)
    return {who: min(each) for who, each in times.items() if who not in failures}, failures


def report_goals(times: Times) -> list[dict]:
    print(f"\n{'Goals':<46}{'ratio':>8}{'goal':>10}")
    records = []
    for goal in (goal for goal in GOALS if goal.workload in times):
        ratio = goal.ratio(times)
        met = None if ratio is None else goal.is_met(ratio)
        bound = f"{'>=' if goal.copies else '<='} {goal.limit:.2f}"
        verdict = {True: "met", False: "MISSED", None: "not measured"}[met]
        print(f"{goal.title:<46}{'' if ratio is None else f'{ratio:.3f}':>8}{bound:>10}  {verdict}")
        records.append({"goal": goal.title, "ratio": ratio, "bound": bound, "met": met})
    return records


def _row(title: str, *cells: str) -> None:
    print(f"{title:<22}{''.join(f'{cell:>14}' for cell in cells)}", flush=True)


def _first_gpu():
    for device in pk.devices():
        if device.name.partition(":")[0] in VENDORS and device._context.properties.is_gpu:
            return device
    raise pk.DeviceError("no GPU was found: `polykern devices` tells why")


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--device", help="by default, the first GPU")
    parser.add_argument("--without", action="append", default=[], choices=list(CONTENDERS)[1:])
    parser.add_argument("--side", type=int, default=SIDE, help="of a square array")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", type=Path, default=Path("gpu-bench.json"))
    options = parser.parse_args(arguments)
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"no workload is called {unknown.pop()!r}: choose from {', '.join(WORKLOADS)}")
    if options.rounds < 1 or options.side < 3:
        parser.error("--rounds must be at least 1, and --side at least 3")
    if not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent} for --json")
    try:
        options.device = open_device(options.device) if options.device else _first_gpu()
    except pk.DeviceError as error:
        parser.error(str(error))
    options.workloads = options.workloads or list(WORKLOADS)
    options.contenders = [name for name in CONTENDERS if name not in options.without]
    return options
