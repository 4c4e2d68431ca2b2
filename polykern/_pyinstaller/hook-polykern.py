"""What a frozen program needs that PyInstaller cannot find from the imports."""

import importlib.resources
import importlib.util
from pathlib import PurePosixPath

from polykern.runtime.installation import files_under

# The bindings that the devices import by name, if their extras are installed.
_BINDINGS = ("cupy", "cuda.bindings.nvrtc", "pyopencl", "Metal", "objc")

_files = dict(files_under(importlib.resources.files("polykern"), "polykern"))
_modules = (
    name.removesuffix(".py").removesuffix("/__init__") for name in _files if name.endswith(".py")
)

# The Python too, since kernels are compiled from their source.
datas = [(str(file), str(PurePosixPath(name).parent)) for name, file in _files.items()]
# Most of them are imported on first use.
hiddenimports = [name.replace("/", ".") for name in _modules if "_pyinstaller" not in name]
hiddenimports += [name for name in _BINDINGS if importlib.util.find_spec(name.partition(".")[0])]
