"""An operator on JAX's arrays, as one call of XLA's foreign function interface (FFI).

When JAX traces a call, the operator's function runs once, on stand-ins for XLA's buffers.

- `programs` writes down its launches and copies, with each pointer as a buffer and an offset.
- `calls` puts such a program into the FFI call as an attribute, and gives JAX its gradient.
- `handler` loads handler.c, which runs the program with no Python, on `cpu` or XLA's CUDA stream.
"""
