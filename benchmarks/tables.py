"""Each function here measures some workloads and gives their table. A row that lacks a figure of
polykern's is left out, and the contest has recorded why."""

import contextlib
import math
import os
import shutil
import statistics
import tempfile

from benchmarks import chart, library, wide
from benchmarks.processes import ROOT, Contender, ContenderError, Contest, first_call
from benchmarks.report import CHART, Table, compiler, duration, processor, verdict
from benchmarks.workloads import COPY, EVERY, LAUNCHES, REPLAYS, WORKLOADS
from polykern.runtime.devices import registry

OURS = Contender("polykern", "polykern", "with_polykern")
NUMPY = Contender("NumPy", "numpy", "with_numpy")
NUMBA = Contender("numba", "numba", "with_numba")
FAST_NUMBA = NUMBA._replace(name="numba with fast math", settings={"BENCHMARK_FAST_MATH": "1"})
TAICHI = Contender("Taichi", "taichi", "with_taichi")
WARP = Contender("Warp", "warp", "with_warp")
INTEL = Contender("Intel", "pyopencl", "opencl", settings={"CL_CONFIG_USE_VECTORIZER": "True"})
PEERS = (NUMPY, NUMBA, TAICHI, WARP)
OUR_LIBRARY = Contender("polykern", "polykern", "polykern", "library_worker")
NUMPYS_LIBRARY = Contender("NumPy", "numpy", "numpy", "library_worker")
REPLAYED = Contender("polykern", "polykern", "replayed", "replay_worker")
LAUNCHED = Contender("polykern with no graph", "polykern", "launched", "replay_worker")
WITH_TENSORS = Contender("polykern", "polykern", "ours", "torch_worker")
TENSORS_PEER = Contender("its peer", "torch", "peer", "torch_worker")
JAX_OPERATOR = Contender("polykern", "polykern", "operator", "jax_worker")
JAX = Contender("JAX", "jax", "native", "jax_worker")
SPELLINGS = ("guards", "helpers", "loops", "arguments")

MEAN_SPEED_GOAL = 2
BEHIND_GOAL = 1.15  # a time over the best peer's
SLOWEST_GOAL = 1.25  # a time over the original spelling's, the unchecked one or gcc's
MEAN_CHECKS_GOAL = 1.05
BANDWIDTH_GOAL = 0.9
IMPORT_GOAL, CACHED_CALL_GOAL = 0.05, 0.02  # seconds
REPLAY_GOAL = 0.5e-6  # seconds for each launch
JAX_GOAL = 2  # a time over the native operation's
# Each call's title and its peer's; and its goal, in seconds or as a part of the peer's time.
ON_TENSORS = {
    "cpu-launch": ("Launch on CPU tensors", "NumPy's arrays", 4e-6, None),
    "gpu-launch": ("Launch on CUDA tensors, no GPU", "`pk.Array`s", 15e-6, None),
    "eager-call": ("`@pk.op`", "`custom_op`", None, 0.5),
    "recorded-call": ("`@pk.op`, requiring grad", "`custom_op`", None, None),
}
START_ROUNDS = 3
# Speeds on the wide set: over numba's with AVX-512, without it and at worst, and over Intel's.
WIDE_GOAL, NARROWER_GOAL, WORST_GOAL, INTEL_GOAL = 2.2, 1.7, 0.8, 2


def kernels(contest: Contest, names: list[str]) -> Table:
    table = Table(["Workload", *(c.name for c in (OURS, *PEERS)), "Over the best", "Goal"])
    bars, ours, copies = [], {}, []
    with contest.between(OURS, NUMPY, NUMBA, FAST_NUMBA, TAICHI, WARP) as least:
        for name in names:
            if EVERY[name].streams:  # just before each, as a shared machine's bandwidth drifts
                copies += least("copy").values()
            times = _with_better_numba(least(name))
            cells = {c.name: duration(times.get(c.name)) for c in (OURS, *PEERS)}
            if name == "matmul" and times.pop(NUMPY.name, None):
                cells[NUMPY.name] += " (BLAS)"
            if OURS.name not in times:
                continue
            ours[name] = times.pop(OURS.name)
            if name in LAUNCHES:
                times = {peer: time for peer, time in times.items() if peer == NUMBA.name}
            if not times:
                table.add(EVERY[name].title, *cells.values(), "", "")
                continue
            best = min(times, key=times.get)
            ratio, goal = ours[name] / times[best], BEHIND_GOAL if name in WORKLOADS else 1
            judged = verdict(f"{goal}", ratio <= goal)
            table.add(EVERY[name].title, *cells.values(), f"{ratio:.2f}", judged)
            if name in WORKLOADS:
                bars.append(chart.Bar(EVERY[name].title, 1 / ratio, best))
    if bars:
        mean = statistics.geometric_mean(bar.speed for bar in bars)
        table.chart = chart.draw([*bars, chart.Bar("Geometric mean", mean)])
        table.notes.append(f"![polykern's speed over its best peer's]({CHART})")
        table.notes.append(
            f"The geometric mean of {len(bars)} workloads is **{mean:.2f} times the best peer's "
            f"speed** ({verdict(f'goal {MEAN_SPEED_GOAL}', mean >= MEAN_SPEED_GOAL)})."
        )
    if copies and not contest.quick:
        table.notes.append(_bandwidth(min(copies), ours))
    return table


def _with_better_numba(times: dict[str, float]) -> dict[str, float]:
    if fast := times.pop(FAST_NUMBA.name, None):
        times[NUMBA.name] = min(fast, times.get(NUMBA.name, fast))
    return times


def _bandwidth(copy_seconds: float, ours: dict[str, float]) -> str:
    def speed(workload, seconds):
        return workload.streams * workload.arrays()[0].nbytes / seconds

    ceiling = speed(COPY, copy_seconds)
    shares = {
        name: speed(EVERY[name], ours[name]) / ceiling for name in ours if EVERY[name].streams
    }
    return f"A copy on as many threads reads and writes {ceiling / 1e9:.1f} GB/s." + "".join(
        f"\nThe {name} kernel moves {share:.0%} of that "
        f"({verdict(f'goal {BANDWIDTH_GOAL:.0%}', share >= BANDWIDTH_GOAL)})."
        for name, share in shares.items()
    )


def graphs(contest: Contest, names: list[str]) -> Table:
    table = Table(["Launches in the graph", "Replayed", "Launched", "Goal"])
    with contest.between(REPLAYED, LAUNCHED) as least:
        for name in names:
            if ours := (times := least(name)).get(REPLAYED.name):
                judged = verdict(duration(REPLAY_GOAL), ours <= REPLAY_GOAL)
                launched = duration(times.get(LAUNCHED.name))
                table.add(f"{REPLAYS[name]}", duration(ours), launched, judged)
    return table


def in_pytorch(contest: Contest, names: list[str]) -> Table:
    table = Table(["Call", "Time", "Beside", "Its time", "Ratio", "Goal"])
    with contest.between(WITH_TENSORS, TENSORS_PEER) as least:
        for name in names if TENSORS_PEER.package in contest.packages else ():
            (title, peer, seconds, share), times = ON_TENSORS[name], least(name)
            if (ours := times.get(WITH_TENSORS.name)) and (theirs := times.get(TENSORS_PEER.name)):
                judged = verdict(duration(seconds), ours <= seconds) if seconds else ""
                judged = verdict(f"{share}", ours <= share * theirs) if share else judged
                ratio = f"{ours / theirs:.2f}"
                table.add(title, duration(ours), peer, duration(theirs), ratio, judged)
    return table


def in_jax(contest: Contest, names: list[str]) -> Table:
    table = Table(["Under `jax.jit`", "`@pk.op`", "JAX's own", "Ratio", "Goal"])
    if JAX.package in contest.packages:
        with contest.between(JAX_OPERATOR, JAX) as least:
            times = least(*names)
        if (ours := times.get(JAX_OPERATOR.name)) and (native := times.get(JAX.name)):
            judged = verdict(f"{JAX_GOAL}", ours <= JAX_GOAL * native)
            table.add("saxpy", duration(ours), duration(native), f"{ours / native:.2f}", judged)
    return table


def wide_set(contest: Contest, names: list[str]) -> Table:
    worker = {"worker": "wide.worker"}
    # Strict numba goes first, since the others are checked against it.
    contenders = [numba._replace(module="numba", **worker) for numba in (NUMBA, FAST_NUMBA)]
    contenders.append(OURS._replace(module="cpu", **worker))
    if "pyopencl" in contest.packages:
        if device := _intels_device():
            contenders.append(INTEL._replace(module=device, **worker))
        else:
            contest.problems.append("Intel's OpenCL runtime is not installed")
    sizes, peers = ["tiny"] if contest.quick else ["small", "large"], [NUMBA.name, INTEL.name]
    columns = [cell for size in sizes for cell in (size.title(), *(f"Over {p}" for p in peers))]
    table = Table(["Kernel", *columns, "Kind"])
    speeds = {(size, peer): {} for size in sizes for peer in peers}
    with contest.between(*contenders) as least:
        for name in names:
            times = {size: _with_better_numba(least(f"{name} {size}")) for size in sizes}
            if not all(OURS.name in each for each in times.values()):
                continue
            cells = []
            for size, each in times.items():
                cells.append(duration(each[OURS.name]))
                for peer in peers:
                    if peer in each:
                        speeds[size, peer][name] = each[peer] / each[OURS.name]
                    cells.append(f"{speeds[size, peer][name]:.2f}" if peer in each else "")
            table.add(name, *cells, wide.EVERY[name].kind.value)
    table.notes += [_wide_summary(*key, found) for key, found in speeds.items() if found]
    return table


def _intels_device() -> str | None:
    """Its runtime for CPUs. That for GPUs has a longer name."""
    found = (s.name for s in registry.statuses() if s.detail.endswith("(Intel(R) OpenCL)"))
    return next((name for name in found if name.startswith("opencl")), None)


def _wide_summary(size: str, peer: str, speeds: dict[str, float]) -> str:
    mean, worst = statistics.geometric_mean(speeds.values()), min(speeds, key=speeds.get)
    goal = WIDE_GOAL if "AVX-512" in processor() else NARROWER_GOAL
    goal = goal if peer == NUMBA.name else INTEL_GOAL
    text = (
        f"On {size} inputs, the geometric mean of {len(speeds)} kernels is **{mean:.2f} times "
        f"{peer}'s speed** ({verdict(f'goal {goal}', mean >= goal)})."
    )
    if peer == NUMBA.name:
        judged = verdict(f"goal {WORST_GOAL}", speeds[worst] >= WORST_GOAL)
        text += f"\nThe worst is {worst}, at {speeds[worst]:.2f} ({judged})."
    return text


def start_up(contest: Contest, names: list[str]) -> Table:
    compilers = [c for c in (OURS, NUMBA, TAICHI, WARP) if c.package in contest.packages]
    table = Table(["Start-up", *(c.name for c in compilers), "Goal"])
    titles = "Import, after NumPy's", "First call of saxpy, cold", "First call, from the disk cache"
    imports, cold, cached = samples = [{c.name: [] for c in compilers} for _ in titles]
    for _ in range(min(contest.rounds, START_ROUNDS)):
        for contender in list(compilers):
            with tempfile.TemporaryDirectory() as folder:
                environment = contest.environment(contender, folder)
                try:
                    for calls in (cold, cached, cached):
                        importing, calling = first_call(contender, environment)
                        imports[contender.name].append(importing)
                        calls[contender.name].append(calling)
                except ContenderError as error:
                    contest.fail(contender, "its first call", error)
                    compilers.remove(contender)
    limits = IMPORT_GOAL, min(cold.get(NUMBA.name, []), default=None), CACHED_CALL_GOAL
    for title, sample, limit in zip(titles, samples, limits, strict=True):
        times = [min(figures, default=None) for figures in sample.values()]
        if times[0]:
            judged = verdict(duration(limit), times[0] <= limit) if limit else ""
            table.add(title, *map(duration, times), judged)
    return table


def respellings(contest: Contest, names: list[str], command: str | None = None) -> Table:
    original = OURS._replace(settings={"CC": command} if command else {})
    others = [original._replace(name=name, module=f"respelt.{name}") for name in SPELLINGS]
    table = Table([f"With {compiler(command)}", "As written", *SPELLINGS, "Goal"])
    usual, slowdowns = OURS._replace(name="the usual compiler"), []
    with contest.between(original, *others, *[usual] * bool(command)) as least:
        for name in names:
            times = least(name)
            with contextlib.suppress(KeyError):
                ratios = [times[other.name] / times[original.name] for other in others]
                cells = duration(times[original.name]), *(f"{ratio:.2f}" for ratio in ratios)
                judged = verdict(f"{SLOWEST_GOAL}", max(ratios) <= SLOWEST_GOAL)
                table.add(EVERY[name].title, *cells, judged)
                slowdowns += [times[original.name] / times[usual.name]] if command else []
    if slowdowns:
        mean = statistics.geometric_mean(slowdowns)
        table.notes.append(
            f"As written, the geometric mean is **{mean:.2f} times the time with {compiler()}** "
            f"({verdict(f'goal {SLOWEST_GOAL}', mean <= SLOWEST_GOAL)})."
        )
    return table


def find_clang() -> str | None:
    path = os.pathsep.join([os.environ.get("PATH", ""), str(ROOT / ".toolchains" / "bin")])
    return shutil.which("clang", path=path) or shutil.which("clang-19", path=path)


def with_clang(contest: Contest, names: list[str]) -> Table:
    return respellings(contest, names, find_clang())


def checks(contest: Contest, names: list[str]) -> Table:
    table = Table(["What checks cost", "Unchecked", "By default", "`POLYKERN_CHECK=1`", "Goal"])
    unchecked, strict = (
        OURS._replace(name=f"polykern, {name}", settings={"POLYKERN_CHECK": setting})
        for name, setting in (("unchecked", "0"), ("testing all", "1"))
    )
    ratios = []
    with contest.between(unchecked, OURS, strict) as least:
        for name in names:
            times = least(name)
            with contextlib.suppress(KeyError):
                base = times[unchecked.name]
                usual, every = times[OURS.name] / base, times[strict.name] / base
                ratios.append(usual)
                judged = verdict(f"{SLOWEST_GOAL}", usual <= SLOWEST_GOAL)
                table.add(EVERY[name].title, duration(base), f"{usual:.2f}", f"{every:.1f}", judged)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        table.notes.append(
            f"By default, the geometric mean is **{mean:.2f} times the unchecked time** "
            f"({verdict(f'goal {MEAN_CHECKS_GOAL}', mean <= MEAN_CHECKS_GOAL)})."
        )
    return table


def algorithms(contest: Contest, names: list[str]) -> Table:
    table = Table(["The array library", "polykern", "NumPy", "Over NumPy", "Goal"])
    with contest.between(OUR_LIBRARY, NUMPYS_LIBRARY) as least:
        for name in names:
            workload, times = library.WORKLOADS[name], least(f"time {name} 1")
            with contextlib.suppress(KeyError):
                ours, numpy = times[OUR_LIBRARY.name], times[NUMPYS_LIBRARY.name]
                limit = workload.goal * numpy if workload.goal else library.SMALL_CALL_SECONDS
                goal = f"{workload.goal:.2f}" if workload.goal else f"{limit * 1e6:.0f} µs"
                cells = duration(ours), duration(numpy), f"{ours / numpy:.2f}"
                table.add(workload.title, *cells, verdict(goal, ours <= limit))
    return table


def growth(contest: Contest, names: list[str]) -> Table:
    table = Table([f"At {library.GROWTH} times the size", "Before", "After", "Ratio", "Goal"])
    with contest.between(OUR_LIBRARY) as least:
        for name in names:
            times = [least(f"time {name} {scale}") for scale in (1, library.GROWTH)]
            if all(times):
                before, after = (time[OUR_LIBRARY.name] for time in times)
                ratio, goal = after / before, library.GROWTH_GOAL
                cells = duration(before), duration(after), f"{ratio:.1f}"
                table.add(library.WORKLOADS[name].title, *cells, verdict(f"{goal}", ratio <= goal))
    return table


def scratch(contest: Contest, names: list[str]) -> Table:
    table = Table(["Peak scratch memory", "KiB", "Over the input", "Goal"])
    with contest.between(OUR_LIBRARY) as least:
        for name in names:
            workload, goal = library.WORKLOADS[name], library.SCRATCH_GOALS[name]
            for peak in least(f"scratch {name} 1", rounds=1).values():
                share = peak / (4 * math.prod(workload.operand_shapes()[0]))
                cells = f"{peak / 1024:.0f}", f"{share:.4f}"
                table.add(workload.title, *cells, verdict(f"{goal}", share <= goal))
    return table
