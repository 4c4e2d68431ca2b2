"""A package from outside the tree adds a target and a device."""

import re
import shutil
import textwrap

import pytest

from tests.api.backends.conftest import TOY
from tests.support import covering
from tests.test_architecture import imported_names

KERNELS = """
import sys
import numpy as np
import polykern as pk

@pk.kernel
def count(x: pk.Array1D[pk.int32]):
    toy = pk.global_id()
    x[toy] = toy

def run(device):
    x = np.zeros(3, np.int32)
    try:
        count(x, ndrange=3, device=device)
    except pk.Error as error:
        print(type(error).__name__, error)
    else:
        print(x)
"""
EMIT = ("-m", "polykern", "emit", "kernels.py")


@pytest.fixture(autouse=True)
def kernels(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)


def script(site, text):
    return site.python("-c", "from kernels import *\n" + textwrap.dedent(text))


def test_it_uses_only_public_names():
    names = {name for path in TOY.rglob("*.py") for name in imported_names(path)}
    ours = {name.rpartition(".")[0] for name in names if name.startswith("polykern.")}
    assert ours == {"polykern.backend"}


@pytest.mark.needs("gcc")
@pytest.mark.parametrize("part", covering.PARTS)
def test_it_passes_the_conformance_suite(site, part):
    cases = part("cuda")  # its text is most like that
    library = slice(None, None, 4 if part is covering.cover else 1)
    report = site.python("-c", covering.conformance_script(cases, library), "toy")
    passed, skipped = re.search(r"corpus +(\d+) passed, (\d+) skipped", report).groups()
    assert int(passed) + int(skipped) == len(cases)
    # It was written before these were.
    newer = "float8|float16|complex|64-bit atomics|atomic loads and stores|fences|printing"
    assert all(re.search(newer, why) for why in re.findall("skipped on toy:0: (.*)", report))


def test_its_device_tells_the_width_that_kernels_see(site):
    assert script(site, "print(pk.device('toy').subgroup_size)") == "32\n"


@pytest.mark.needs("gcc")
def test_it_can_use_its_own_subgroups(site):
    site.edit("polykern_toy/target.py", "Dialect(", "Dialect(subgroup_widths=(16, 16),")
    text = """
        from polykern.conformance._kernels import CASES, collectives, subgroups
        print(pk.device("toy").subgroup_size)
        for case in [*subgroups.cases, *collectives.cases]:
            case.check("toy")
            launch = case.launch()
            text = case.kernel.source("toy", *launch.arguments, **launch.keywords)
            print("TOY_SHUFFLE" in text or "toy_ballot" in text)
    """
    width, *uses_its_own = script(site, text).split()
    assert width == "16"
    assert uses_its_own.count("True") > len(uses_its_own) / 2


NEWER_MACROS = """
{% macro assertion(condition) %}assert({{ condition }});{% endmacro %}
{% macro atomic64(kind, address, operands) %}{{ atomic(kind, address, operands) }}{% endmacro %}
{% macro atomic_load(address) %}*{{ address }}{% endmacro %}
{% macro atomic_store(address, operands) %}*{{ address }} = {{ operands[0] }}{% endmacro %}
{% macro fence() %}__sync_synchronize();{% endmacro %}
"""


@pytest.mark.needs("gcc")
def test_a_few_more_lines_give_it_the_rest(site):
    site.edit("polykern_toy/*.jinja", "{% macro barrier", NEWER_MACROS + "{% macro barrier")
    site.edit("polykern_toy/device.py", '"bool",', '"bool", "float16", "bfloat16", "complex64",')
    text = """
        from polykern.conformance._kernels import CASES
        for name in ("rms_norm", "julia-complex64", "last_one_sums", "wide_statistics-int64"):
            CASES[name].check("toy")
        print("right")
    """
    assert "right" in script(site, text)


def test_the_command_line_knows_its_target(site, tmp_path):
    site.python(*EMIT, "-t", "toy", "-t", "cpu", "-o", "out")
    text = (tmp_path / "out/count.toy.c").read_text()
    assert "static void count(int* restrict x, int ndrange)" in text
    assert "const int toy_2 = toy.global_id[0];" in text
    assert "'python', 'toy', 'all'" in site.python(*EMIT, "-t", "tyo", status=2)


def test_two_targets_never_write_one_file(site, tmp_path):
    site.edit("polykern_toy/target.py", ".toy.c", ".c")
    output = site.python(*EMIT, "-t", "toy", "-t", "cpu", "-o", "out", status=1)
    assert "two of these targets would write out/count.c" in output
    assert not (tmp_path / "out").exists()


@pytest.mark.needs("gcc")
def test_a_changed_template_is_compiled_again(site):
    assert script(site, "run('toy')") == "[0 1 2]\n"
    site.edit("polykern_toy/toy.jinja", "{{ body }}", "{{ body }}\nx[0] = 7;")
    assert script(site, "run('toy')") == "[7 1 2]\n"


ERF = """
    import math

    @pk.kernel
    def erf(x):
        x[0] = math.erf(x[0])

    x = np.full(1, 0.5, np.float32)
    erf(x, ndrange=1, device="toy")
    print(f"{x[0]:.5f}")
"""


@pytest.mark.needs("gcc")
def test_it_can_ask_for_polykerns_own_function(site, tmp_path):
    (tmp_path / "erf.py").write_text("from kernels import *\n" + textwrap.dedent(ERF))
    site.edit("polykern_toy/target.py", "functions={", 'functions={"erf": "-{0}"} | {')
    assert site.python("erf.py") == "-0.50000\n"
    site.edit("polykern_toy/target.py", "Dialect(", 'Dialect(emulated=["erf"],')
    assert site.python("erf.py") == "0.52050\n"  # and so the cache did not answer


def test_built_in_names_read_no_entry_point(site):
    program = """
        import polykern.backend
        print(sorted({"jinja2", "libcst", "importlib.metadata"} & set(sys.modules)))
        count.source("cuda"), run("cpu")
        print(polykern.targets.registry.entry_points.cache_info().misses)
    """
    assert script(site, program) == "[]\n[0 1 2]\n0\n"


def test_a_target_for_another_version_is_refused(site):
    site.edit("polykern_toy/target.py", "contract_version=1", "contract_version=2")
    assert (
        "the target 'toy' of polykern-toy is written for version 2 of the back-end contract, "
        "and this polykern has version 1"
    ) in site.python(*EMIT, "-t", "toy", status=1)


def test_a_device_for_another_version_is_refused(site):
    site.edit("polykern_toy/device.py", "contract_version = 1", "contract_version = 2")
    output = script(site, "run('toy')")
    assert output.startswith("DeviceError")
    assert "version 2" in output
    assert "version 1" in output


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("from pathlib", "from absent", "failed to load: ModuleNotFoundError: No module named"),
        ("TARGET = Target(", "TARGET = dict(", "must be a polykern.backend.Target, not dict"),
    ],
)
def test_a_broken_target_breaks_no_other(site, old, new, message):
    site.edit("polykern_toy/target.py", old, new)
    program = """
        try:
            count.source("toy")
        except pk.Error as error:
            print(error)
        print("__global__" in count.source("cuda"))
    """
    error, works = script(site, program).splitlines()
    assert error.startswith(f"the target 'toy' of polykern-toy {message}")
    assert works == "True"


def test_a_built_in_target_cannot_be_replaced(site):
    site.edit("*.dist-info/entry_points.txt", "toy = polykern_toy.t", "cuda = polykern_toy.t")
    assert "__global__" in site.python(*EMIT, "-t", "cuda")


def test_two_packages_may_not_share_a_name(site):
    shutil.copytree(next(site.folder.glob("*.dist-info")), site.folder / "rival-1.0.dist-info")
    site.edit("rival-*/METADATA", "Name: polykern-toy", "Name: rival")
    output = site.python(*EMIT, "-t", "toy", status=1)
    assert "the target 'toy' comes from both polykern-toy and rival: uninstall one" in output
