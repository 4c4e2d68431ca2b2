"""What a frozen program needs that PyInstaller cannot find from the imports."""

from importlib import resources
from importlib.util import find_spec
from pathlib import PurePosixPath

from PyInstaller.utils.hooks import collect_all  # type: ignore[import-untyped]

from polykern.runtime.installation import files_under

# What the extras install. polykern imports it by name, and its compiled parts import each other.
_EXTRAS = ("cupy", "cupy_backends", "cupyx", "cuda", "pyopencl", "Metal", "ziglang")

datas, binaries = [], []
hiddenimports = ["graphlib"]  # CuPy imports it from compiled code
# The Python files are data too, since kernels are compiled from their source.
for name, file in files_under(resources.files("polykern"), "polykern"):
    datas.append((str(file), str(PurePosixPath(name).parent)))
    if name.endswith(".py") and "/_pyinstaller/" not in name:  # most are imported on first use
        hiddenimports.append(name.removesuffix(".py").removesuffix("/__init__").replace("/", "."))

for package in filter(find_spec, _EXTRAS):
    more_datas, more_binaries, modules = collect_all(package)
    datas += more_datas
    binaries += more_binaries
    hiddenimports += modules
