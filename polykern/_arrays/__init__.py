"""Arrays and algorithms, written in the kernel language. `polykern` exports the public names.

A function of this library has this shape:

    def cumsum(x, axis=-1, *, out=None, device=None):
        call = Call(x, device=device, out=out)             # operands.py
        (x,) = call.operands
        axis = normal_axis(axis, x.ndim)                   # shapes.py
        result = call.result(x.shape, x.dtype)
        kernel = serial_scan if call.serial else tiled_scan
        kernel(x, result, ndrange=..., device=call.device)
        return call.give(result)

`inference.result_dtype` tells what a user's function returns, `mapping.assign` copies with
broadcasting and conversion, and `errors` has the exceptions that are also NumPy's.
`dtypes`, `gpu_sizes` and `callables` have what the algorithms share.

Kernels are in `kernels/`, one module for each topic. They `import polykern as pk` as a user does,
and need no annotations.
"""

from typing import TYPE_CHECKING

from polykern import _lazy

if TYPE_CHECKING:
    from polykern._arrays import numpy_overrides as numpy_overrides
else:

    def __getattr__(name):
        """`Array`'s methods call these modules, which are written with `Array`."""
        if name in ("indexing", "mathematics", "numpy_overrides"):
            return _lazy.load(f"_arrays.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
