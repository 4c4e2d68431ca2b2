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

The modules are in layers, and each imports only from those above it here:

- `errors`, `dtypes`, `shapes`, `gpu_sizes`, `callables`: what all share.
- `array`, with `operators` and `display`: the class, which calls the layers below through `late`.
- `allocation`, `conversion`: making an array, and changing its kind.
- `inference` tells what a user's function returns, and `elementwise.launching` fills an array with
  it; `assign` there copies with broadcasting and conversion.
- `operands`: one call, from what is passed to what is returned.
- `elementwise`, `algorithms`, `creation`, `indexing`, `mathematics`: the public functions.
- `numpy_overrides`: what NumPy's functions do with a `pk.Array`.

Kernels are in `kernels/`, one module for each topic. They `import polykern as pk` as a user does,
and need no annotations.
"""
