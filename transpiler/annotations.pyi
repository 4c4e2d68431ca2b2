"""For type checkers only: any name from here may be an annotation, be called and be subscripted.

`x: pk.float32` converts a Python number, and `pk.Array1D[Point]` takes any library's array and has
its fields as attributes. No type says so, and pyright refuses a variable of `Any` as an annotation.
"""

def __getattr__(name: str): ...  # type: ignore[no-untyped-def]
