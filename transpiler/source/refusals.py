"""The Python that kernels cannot have: a message and a hint, mostly by libcst's name for it."""

_COLLECT = "write a list, `[... for k in range(N)]` with a constant N, or fill a `pk.private` array"
_FLAG = "test the condition with `if`, and record a failure in an array; or use `assert`"

REFUSALS = {
    "Dict": ("kernels cannot make dicts", "define it outside the kernel, or choose with `match`"),
    "Set": ("kernels have no sets", "write a tuple; only `x in {1, 2}` may have a set"),
    "SetComp": ("kernels have no set comprehensions", _COLLECT),
    "DictComp": ("kernels have no dict comprehensions", _COLLECT),
    "Yield": ("kernels cannot `yield`", "return a tuple, or store the values in an array"),
    "Await": ("kernels cannot `await`", "call a plain function"),
    "async": ("kernels cannot run `async` code", "remove the `async`"),
    "conversion": (
        "an f-string in a kernel cannot have a conversion such as `!r`",
        "remove it: write just the value between the braces",
    ),
    "TemplatedString": (
        "kernels have no template strings",
        "pass an f-string to print()",
    ),
    "bytes": ("kernels have no bytes", "pass a `uint8` array, or write a tuple of numbers"),
    "Ellipsis": ("`...` is not a value in a kernel", "write it in the index itself: a[..., 0]"),
    "keyword unpacking": (
        "kernels cannot unpack arguments with `**`",
        "pass each one by name, or unpack a tuple with `*`",
    ),
    "keyword parameters": (
        "a function in a kernel cannot take `**` parameters",
        "name each parameter",
    ),
    "annotation": (
        "this quoted annotation is not a Python expression",
        "write a type, such as `pk.float32` or `pk.Array1D[pk.float32]`",
    ),
    "Try": ("kernels cannot catch exceptions", _FLAG),
    "TryStar": ("kernels cannot catch exceptions", _FLAG),
    "With": ("kernels have no `with` statement", "put the `with` around the launch"),
    "Import": ("kernels cannot import", "move the import to the top of the file"),
    "ImportFrom": ("kernels cannot import", "move the import to the top of the file"),
    "Global": (
        "kernels cannot assign to `global` variables",
        "reading one needs no declaration; to give a result, store it in an array",
    ),
    "Nonlocal": (
        "kernels cannot assign to `nonlocal` variables",
        "reading one needs no declaration; return the new value, or store it in an array",
    ),
    "Del": ("kernels have no `del` statement", "remove it: variables need no freeing"),
    "MatchClass": (
        "a `case` in a kernel cannot have a class pattern",
        "match a struct's fields as a sequence, `case (0, y):`, or test isinstance() in a guard",
    ),
    "MatchMapping": ("a `case` in a kernel cannot have a mapping pattern", "match a tuple instead"),
    "ClassDef": (
        "kernels cannot define classes",
        "define a `typing.NamedTuple` outside the kernel",
    ),
    "TypeAlias": ("kernels have no `type` statement", "assign the dtype: `real = pk.float32`"),
    "Decorator": (
        "a function defined inside a kernel cannot have a decorator",
        "remove it: the functions that a kernel calls are compiled without one",
    ),
}
