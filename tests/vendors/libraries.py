"""Drives the compilers that are libraries: a JSON list of texts in, a list of logs out.

This runs as a process of its own, because they may need a newer libstdc++ than the one that
importing NumPy loads.
"""

import ctypes
import json
import sys

BINARIES = {"nvrtc": "CUBIN", "hiprtc": "Code"}


def runtime_compile(prefix: str, path: str, options: list[str], text: str) -> str:
    """NVRTC and hiprtc have the same functions under different prefixes."""
    library = ctypes.CDLL(path)
    program, size = ctypes.c_void_p(), ctypes.c_size_t()

    def call(name, *arguments):
        return getattr(library, prefix + name)(*arguments)

    call("CreateProgram", ctypes.byref(program), text.encode(), b"kernel", 0, None, None)
    encoded = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    status = call("CompileProgram", program, len(options), encoded)
    call("GetProgramLogSize", program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    call("GetProgramLog", program, log)
    size.value = 0
    call(f"Get{BINARIES[prefix]}Size", program, ctypes.byref(size))
    call("DestroyProgram", ctypes.byref(program))
    failure = f"no binary (status {status})" if status or not size.value else ""
    return log.value.decode(errors="replace") + failure


if __name__ == "__main__":
    compiler, *arguments = sys.argv[1:]
    texts = json.load(sys.stdin)
    logs = [runtime_compile(compiler, arguments[0], arguments[1:], text) for text in texts]
    json.dump(logs, sys.stdout)
