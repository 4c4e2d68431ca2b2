"""From a function object to its syntax, as it was when Python compiled it.

Light to import: a launch that finds its kernel in the cache never loads the parser.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import linecache
import os
import re
import sys
import threading
import tokenize
import warnings
import weakref
import zlib
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from polykern.transpiler.errors import CompileError
from polykern.transpiler.source import imported_text, magics
from polykern.transpiler.source.code_objects import nested_code
from polykern.transpiler.source.excerpts import Excerpt, Extent

if TYPE_CHECKING:
    from polykern.transpiler.source import syntax


class Known:
    def __init__(
        self, code: CodeType, file: str, texts: tuple[str, ...], excerpt: Excerpt | None = None
    ) -> None:
        self._code = weakref.ref(code, functools.partial(_known.pop, id(code)))  # gone with it
        self.file = file
        self.texts = texts  # as it was imported, if that is known to differ, and as it was found
        self.excerpt = excerpt  # all that there is of its file, if it came from another process
        self.syntax: syntax.Function | None = None


# By identity: code objects from different files, or with different annotations, can be equal.
_known: dict[int, Known] = {}
_parsing = threading.RLock()  # `catch_warnings` is not safe from two threads
os.register_at_fork(
    before=_parsing.acquire, after_in_parent=_parsing.release, after_in_child=_parsing.release
)
imported_text.watch()


def function_syntax(function: FunctionType) -> syntax.Function:
    """The syntax of this very function, not of one that it wraps."""
    code = function.__code__
    known = known_of(code, function.__globals__)
    text, excerpt = known.texts[0], known.excerpt
    if excerpt and excerpt.refusal:
        raise CompileError(excerpt.refusal[0], hint=excerpt.refusal[1])
    if not text and _is_bundled(file := code.co_filename):
        raise CompileError(
            f"this frozen program has no source for `{code.co_name}`, which comes from {file}",
            hint="kernels and their helpers are compiled from their source: "
            f"give PyInstaller `--add-data {file}:{os.path.dirname(file) or '.'}`",
        )
    if not text:
        raise CompileError(
            f"Python has kept no source for `{code.co_name}`, which comes from {code.co_filename}",
            hint="define it in a .py file or a notebook cell, "
            "or pass its text to pk.kernel_from_source; "
            "a process that pickles it must have imported polykern",
        )
    if known.syntax is None:
        with parsing():
            from polykern.transpiler.source.locate import Located, locate
            from polykern.transpiler.source.parse import parse

            if excerpt:
                extent = Extent(*excerpt.extent)
                located = Located(known.file, text.split("\n"), extent, excerpt.class_name)
            else:
                located, _ = locate(code, function.__globals__, known.file, known.texts)
            known.syntax = parse(located)
    return known.syntax


@contextlib.contextmanager
def parsing() -> Iterator[None]:
    with _parsing, collector_paused(), warnings.catch_warnings():
        # Python has already warned of whatever it dislikes in this file.
        warnings.simplefilter("ignore", SyntaxWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        yield


def file_name(function: FunctionType) -> str:
    """As messages give it. The code's own may be a placeholder."""
    return known_of(function.__code__, function.__globals__).file


def file_text(function: FunctionType) -> str:
    """The text of a function's file or cell, or "". It never changes."""
    return file_texts(function)[0]


def file_texts(function: FunctionType) -> tuple[str, ...]:
    """Those that `function_syntax` tries in turn: a tool may patch a function with no import."""
    return known_of(function.__code__, function.__globals__).texts


def text_of_file(file: str) -> str:
    """The newest text that has been kept of a file or a cell, or ""."""
    return next((known.texts[0] for known in _of_file(file) if not known.excerpt), "")


def excerpts_of_file(file: str) -> list[Excerpt]:
    """Those that have come from other processes, the newest first."""
    return [known.excerpt for known in _of_file(file) if known.excerpt]


def _of_file(file: str) -> list[Known]:
    return [known for known in reversed(_known.copy().values()) if known.file == file]


def remember(function: FunctionType) -> None:
    """Keeps the present text of a kernel and of the helpers in sight, for compiling later.

    They then run as imported if their files are edited. That includes the edits that leave no
    trace in bytecode, such as to the annotation of a local variable.
    """
    file_text(function)
    frame: FrameType | None = sys._getframe()
    while frame:
        # A running module holds the code of the helpers that it has yet to define or to pass.
        if frame.f_code.co_name == "<module>" and frame.f_code.co_filename not in magics.FILES:
            known_of(frame.f_code, frame.f_globals)
        frame = frame.f_back
    pending, seen = [function], {function}
    while pending:
        for helper in _functions_named_by(pending.pop()):
            if helper not in seen:
                seen.add(helper)
                file_text(helper)
                pending.append(helper)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Compiling makes many objects and little garbage: searching them takes a third of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def known_of(outermost: CodeType, names: dict[str, Any]) -> Known:
    """`names` are the code's globals."""
    if id(outermost) in _known:
        return _known[id(outermost)]
    if excerpt := Excerpt.carried_by(outermost):
        _known.setdefault(
            id(outermost), Known(outermost, excerpt.file, (excerpt.file_text,), excerpt)
        )
    else:
        file, texts = _find_texts(outermost, names)
        for code in nested_code(outermost):
            if not Excerpt.carried_by(code):
                _known.setdefault(id(code), Known(code, file, texts))
    return _known[id(outermost)]


def _find_texts(code: CodeType, names: dict[str, Any]) -> tuple[str, tuple[str, ...]]:
    file = path = code.co_filename
    if file in magics.FILES:
        with parsing():
            from polykern.transpiler.source.locate import defines

            text = next((each for each in magics.candidates() if defines(each, code, names)), "")
        return f"{file[:-1]} {zlib.crc32(text.encode()):08x}>", (text,)  # a name of its own
    if file == "<string>" and "IPython.extensions.autoreload" in sys.modules:
        path = names.get("__file__", file)  # as it compiles a function that is new to a module
    texts: tuple[str, ...] = (_read(path, names.get("__loader__")),)
    if (imported := imported_text.of_module(names, path)) is not None:
        texts = tuple(dict.fromkeys((_decode(imported), *texts)))
    return file, texts


def _functions_named_by(function: FunctionType) -> list[FunctionType]:
    """The functions among its globals and cells, and in the modules that it names."""
    names = {name for code in nested_code(function.__code__) for name in code.co_names}
    values = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not assigned yet
            values.append(cell.cell_contents)
    modules = [value for value in values if type(value) is ModuleType]
    values += [vars(module).get(name) for module in modules for name in names]
    return [value for value in values if type(value) is FunctionType]


def _is_bundled(file: str) -> bool:
    """PyInstaller names the files of its code relative to its bundle."""
    return hasattr(sys, "_MEIPASS") and not (os.path.isabs(file) or file.startswith("<"))


def _read(file: str, loader: object) -> str:
    """Files are read afresh: `linecache` may hold an older version, and splits at form feeds."""
    if _is_bundled(file):
        file = os.path.join(vars(sys)["_MEIPASS"], file)
    get_data = getattr(loader, "get_data", None)
    try:
        if get_data:  # also from an archive
            return _decode(get_data(file))
        with open(file, "rb") as stream:
            return _decode(stream.read())
    except (OSError, SyntaxError):
        return "".join(linecache.getlines(file))


def _decode(data: bytes) -> str:
    """As `import` does, which unlike `tokenize` takes CR line ends and any byte in a comment."""
    data = re.sub(rb"\r\n?", b"\n", data)
    lines = (line.decode(errors="replace").encode() for line in data.split(b"\n", 2))
    encoding, _ = tokenize.detect_encoding(lambda: next(lines, b"") + b"\n")
    return sys.intern(data.decode(encoding, errors="replace"))
