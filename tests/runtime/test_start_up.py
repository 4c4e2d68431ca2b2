"""What `import polykern`, and a launch from the disk cache, may import."""

import ast
from pathlib import Path

import pytest

import polykern as pk

LAUNCH = """
    import sys
    import numpy as np
    before = set(sys.modules)
    import polykern as pk

    @pk.kernel
    def double(x):
        x[pk.global_id()] *= 2

    double(np.ones(4), ndrange=4)
    print(*set(sys.modules) - before)
"""
SLOW = (
    *("libcst", "jinja2", "black", "rich", "click", "ml_dtypes", "importlib.metadata"),
    *("polykern.runtime.memory.interop.dlpack", "polykern.runtime.launch.queuing"),
    *("shutil", "subprocess", "tempfile"),
    *("polykern._arrays", "polykern.runtime.devices.sim", "polykern.runtime.tools.tuning"),
    *(f"polykern.runtime.devices.{kind}" for kind in ("cuda", "hip", "sycl", "metal", "opencl")),
    *("polykern.transpiler.frontend.core", "polykern.transpiler.ir.nodes"),
    *("polykern.targets.contract", "polykern.targets.gpu", "polykern.transpiler.frontend"),
)


def test_a_launch_from_the_cache_imports_nothing_slow(run_script):
    run_script(LAUNCH)
    imported = run_script(LAUNCH).split()
    assert "polykern.runtime.devices.cpu.driver" in imported
    assert [name for name in SLOW if name in imported] == []


def test_each_name_is_what_type_checkers_are_told():
    nodes = ast.walk(ast.parse(Path(pk.__file__).read_text()))
    told = {
        alias.name: getattr(__import__(node.module, fromlist=[alias.name]), alias.name)
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module != "polykern.transpiler.annotations"
        for alias in node.names
        if not (alias.asname or alias.name).startswith("_")
    }
    assert [name for name, value in told.items() if getattr(pk, name) is not value] == []
    assert set(pk.__all__) - {"__version__"} <= set(told) <= set(dir(pk))


def test_each_part_of_the_library_can_be_the_first(run_script):
    script = """
        import os
        import numpy as np
        import polykern as pk

        uses = [lambda name=name: getattr(pk, name) for name in pk._lazy._HOMES]
        uses = [*dict(zip(pk._lazy._HOMES.values(), uses)).values(), lambda: pk.random.rand]
        uses += [lambda: np.shape(pk.empty(1)), lambda: pk.empty(1).__add__(object())]
        for use in uses:
            if os.fork() == 0:
                use()
                os._exit(0)
            assert os.wait()[1] == 0
    """
    assert run_script(script, OPENBLAS_NUM_THREADS="1") == ""


def test_an_unknown_name():
    with pytest.raises(AttributeError, match="module 'polykern' has no attribute 'sqrrt'"):
        pk.sqrrt  # noqa: B018
