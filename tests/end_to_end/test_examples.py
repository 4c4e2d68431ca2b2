"""The examples do what they say. Each checks its own results, and raises if they are wrong."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import polykern as pk
from tests.support.helpers import ROOT

EXAMPLES = ROOT / "examples"
# Sizes that are not whole groups or tiles.
QUICK = {
    "heat": "--size=101 --steps=7",
    "histogram": "--size=20001 --repeats=1",
    "lattice_boltzmann": "--size=21 --steps=3",
    "material_points": "--size=11 --steps=1",
    "matmul": "--size=37 --repeats=1",
    "memory_copy": "--size=3001 --repeats=1",
    "molecular_dynamics": "--size=70 --steps=2",
    "nbody": "--size=75 --steps=3",
    "numa_saxpy": "--size=3001 --repeats=2",
    "ray_tracer": "--size=22",
    "softmax_layer_norm": "--size=301 --rows=3 --repeats=1",
    "streams": "--size=1001 --chunks=5",
    "tensor_cores": "--size=5",
    "torch_op": "--size=131",
    "transpose": "--size=75 --repeats=1",
}
PICTURES = {
    "heat",
    "lattice_boltzmann",
    "material_points",
    "molecular_dynamics",
    "nbody",
    "ray_tracer",
}
MARKS = {"torch_op": pytest.mark.needs("torch")}
EVERY = [pytest.param(name, marks=MARKS.get(name, ())) for name in QUICK]
OTHER_DEVICES = [
    pytest.param(device, marks=[pytest.mark.slow, pytest.mark.needs(toolchain)])
    for device, toolchain in [
        ("opencl", "opencl"),
        ("cuda-emu", "clang"),
        ("hip-emu", "clang"),
        ("metal-emu", "clang"),
    ]
]


def load(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example as a script, in an empty folder, and gives what it printed."""

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *QUICK[name].split(), *arguments])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("device", ["cpu", "sim", *OTHER_DEVICES])
@pytest.mark.parametrize("name", EVERY)
def test_example_agrees_with_its_reference(run, tmp_path, name, device):
    if device.endswith("-emu"):
        import tests.emulators  # noqa: F401
    output = run(name, f"--device={device}")
    assert "results agree" in output
    assert [path.name for path in tmp_path.iterdir()] == (["out"] if name in PICTURES else [])
    if name in PICTURES:
        with Image.open(tmp_path / f"out/{name}.png") as picture:
            assert len(picture.getcolors(picture.width * picture.height)) > 2
    if name == "torch_op":
        assert ("gradcheck passes" in output) == pk.device(device).supports(pk.float64)


@pytest.mark.needs("jax")
def test_the_operator_serves_jax_too(run):
    assert "results agree with JAX" in run("torch_op", "--jax", "--device=cpu")


def test_heat_writes_its_kernel_for_every_target(run, tmp_path):
    run("heat", "--out=elsewhere")
    with Image.open(tmp_path / "elsewhere/heat.png") as picture:
        assert picture.size == (101, 101)
        assert len(picture.getcolors(101 * 101)) > 100  # the two first temperatures have blended
    sources = list(tmp_path.glob("elsewhere/heat_step.*"))
    assert len(sources) == 6
    assert all("One explicit step" in path.read_text() for path in sources)


@pytest.mark.parametrize(("size", "guards"), [(2048, 0), (2049, 1)])
def test_a_static_size_is_guarded_only_if_it_must_be(run, size, guards):
    output = run("memory_copy", "--device=sim", f"--size={size}", "--source=cuda")
    assert output.count("__global__") == 2
    assert output.count("if (i < SIZE)") == guards


def test_only_the_naive_transpose_wastes_sectors(run):
    output = run("transpose", "--device=sim", "--size=128")
    counts = re.findall(r"([\d.]+) x the fewest sectors, (\d+) bank conflicts", output)
    assert counts == [("1.0", "0"), ("4.5", "0"), ("1.0", "0")]


def test_a_shear_wave_in_the_lattice_fades_at_the_rate_of_its_viscosity():
    example = load("lattice_boltzmann")
    size, steps, wavenumber = 404, 100, 2 * np.pi / 40  # the border never reaches the middle
    wave = 0.01 * np.cos(wavenumber * (np.mgrid[:size, :size][0] - size // 2))
    start = np.float32([example["equilibrium"](q, 1, wave, 0) for q in range(9)])
    speeds, f = [], start
    for _ in range(2):  # the first stretch lets the populations settle
        f = example["simulate"](f, np.zeros((size, size), bool), steps, "cpu")
        speeds.append(example["moments"](f[:, size // 2, size // 2])[1])
    rate = np.log(speeds[0] / speeds[1]) / steps
    assert rate == pytest.approx(example["VISCOSITY"] * wavenumber**2, rel=0.02)


def test_a_ray_meets_a_sphere_where_geometry_says():
    example = load("ray_tracer")
    sphere = np.array(((3, 0, 10), 5, (1, 1, 1), 0), example["SPHERE"])
    rays = [np.array([(x, 0, 0), (0, 0, z)]) for x, z in [(0, 1), (0, -1), (-3, 1)]]
    assert [example["distance_to"](sphere, *ray) for ray in rays] == [6, np.inf, np.inf]


@pytest.mark.parametrize(
    ("devices", "ranks"),
    [
        ("cpu", ["11 rows on cpu, sent directly", "12 rows on cpu, sent directly"]),
        ("sim", [f"{rows} rows on sim.*, sent through the host" for rows in (7, 8, 8)]),
        ("cpu sim", ["7 rows on cpu", "8 rows on sim", "8 rows on cpu"]),
    ],
)
def test_mpi_stencil(tmp_path, devices, ranks):
    run_stencil(tmp_path, ranks, ["-m", "mpi4py"], "--device", *devices.split())


@pytest.mark.slow
@pytest.mark.needs("clang", "opencl")
@pytest.mark.parametrize(
    ("options", "route"),
    [
        ("--device opencl cuda-emu hip-emu metal-emu", "through the host"),
        ("--device cuda-emu:0 cuda-emu:1 hip-emu --direct", "directly"),
    ],
)
def test_mpi_stencil_on_other_devices(options, route):
    """An emulated GPU's memory is the host's, so any MPI can reach it."""
    start = "import tests.emulators, mpi4py.run; mpi4py.run.main()"
    run_stencil(ROOT, [f".* sent {route}"] * 4, ["-c", start], *options.split())


def run_stencil(cwd, ranks, python_options, *options):
    """Runs as many ranks as there are patterns for what they report."""
    mpiexec = [Path(sys.executable).with_name("mpiexec"), "-n", str(len(ranks))]
    script = [sys.executable, *python_options, EXAMPLES / "mpi_stencil.py"]
    command = [*mpiexec, *script, "--size=23", "--steps=100", "--tolerance=0.1", *options]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "results agree" in done.stdout
    assert all(re.search(f"Rank {rank}: {line}", done.stdout) for rank, line in enumerate(ranks))
    residual, steps = re.search(r"residual is (\S+) after (\d+) steps", done.stdout).groups()
    assert float(residual) <= 0.1 and 2 < int(steps) < 100


def test_every_example_is_tested_and_in_the_gallery():
    names = {path.stem for path in EXAMPLES.glob("*.py")}
    assert names == {*QUICK, "dask_stencil", "mpi_stencil"}
    gallery = (EXAMPLES / "README.md").read_text(encoding="utf-8")
    assert set(re.findall(r"examples/(\w+)\.py", gallery)) == names
