"""AMD's code object manager: it knows the architectures, and reads what hiprtc makes."""

from __future__ import annotations

import contextlib
import ctypes
import re
import struct
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p
from typing import Any

from polykern.transpiler.errors import DeviceError

_TRIPLE = "amdgcn-amd-amdhsa--"
_EXECUTABLE = 8  # AMD_COMGR_DATA_KIND_EXECUTABLE
_CODE_FLAG = 4  # SHF_EXECINSTR
_PADDING = ("s_nop 0", "s_code_end")

_Read = ctypes.CFUNCTYPE(c_uint64, c_uint64, c_void_p, c_uint64, c_void_p)
_Print = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)
_Annotate = ctypes.CFUNCTYPE(None, c_uint64, c_void_p)


class Comgr:
    """Each of the library's handles is a struct of one `uint64_t`, passed as that is."""

    def __init__(self, library: ctypes.CDLL, architecture: str) -> None:
        self._library = library
        known = self._architectures()
        found = re.fullmatch(r"([a-z0-9]+)(:sramecc[+-])?(:xnack[+-])?", architecture)
        if not found or found[1] not in known:
            raise DeviceError(
                f"hiprtc cannot compile for {architecture!r}: "
                f"its architectures are {', '.join(known)}"
            )
        node = c_uint64()
        if library.amd_comgr_get_isa_metadata((_TRIPLE + architecture).encode(), byref(node)):
            raise DeviceError(
                f"hiprtc cannot compile for {architecture!r}: {found[1]} lacks such a feature"
            )
        self._call("destroy_metadata", node)
        self._isa = (_TRIPLE + found[1]).encode()  # the disassembler misreads features

    def figures(self, code: bytes, keys: Sequence[str]) -> list[int]:
        """Numbers from the note on a code object's only kernel."""
        with contextlib.ExitStack() as stack:

            def node(name: str, *arguments: Any) -> c_uint64:
                made = self._make(name, *arguments)
                stack.callback(self._call, "destroy_metadata", made)
                return made

            data = self._make("create_data", _EXECUTABLE)
            stack.callback(self._call, "release_data", data)
            self._call("set_data", data, c_size_t(len(code)), code)
            kernels = node("metadata_lookup", node("get_data_metadata", data), b"amdhsa.kernels")
            kernel = node("index_list_metadata", kernels, c_size_t(0))
            return [self._number(node("metadata_lookup", kernel, key.encode())) for key in keys]

    def disassemble(self, code: bytes) -> str:
        start, text = _code_section(code)
        words: list[str] = []

        def read(address: int, target: int, size: int, _: object) -> int:
            part = text[address - start : address - start + size]
            ctypes.memmove(target, part, len(part))
            return len(part)

        callbacks = (
            _Read(read),
            _Print(lambda instruction, _: words.append(instruction.decode().strip())),
            _Annotate(lambda address, _: words.append(f"-> {address:#x}")),
        )
        info = self._make("create_disassembly_info", self._isa, *callbacks)
        lines, address, size = [], start, c_uint64()
        try:
            while address < start + len(text):
                words.clear()
                self._call("disassemble_instruction", info, c_uint64(address), None, byref(size))
                lines.append((words[0], " ".join([f"{address:#x}", *words[1:]])))
                address += size.value
        finally:
            self._call("destroy_disassembly_info", info)
        while lines[-1][0] in _PADDING:
            lines.pop()
        return "".join(f"{instruction:<64} // {place}\n" for instruction, place in lines)

    def _architectures(self) -> list[str]:
        count, name = c_size_t(), c_char_p()
        self._call("get_isa_count", byref(count))
        names = []
        for index in range(count.value):
            self._call("get_isa_name", c_size_t(index), byref(name))
            names.append((name.value or b"").decode().removeprefix(_TRIPLE))
        # Compiling for a generic one, or disassembling for one before gfx8, ends the process.
        return [name for name in names if re.fullmatch(r"gfx[189][0-9a-f]+", name)]

    def _number(self, node: c_uint64) -> int:
        size = c_size_t()
        self._call("get_metadata_string", node, byref(size), None)
        digits = ctypes.create_string_buffer(size.value)
        self._call("get_metadata_string", node, byref(size), digits)
        return int(digits.value)

    def _make(self, name: str, *arguments: Any) -> c_uint64:
        handle = c_uint64()
        self._call(name, *arguments, byref(handle))
        return handle

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, f"amd_comgr_{name}")(*arguments):
            raise DeviceError(f"amd_comgr_{name} failed with status {status}")


def _code_section(elf: bytes) -> tuple[int, bytes]:
    """The address and the bytes of the instructions in a 64-bit ELF file."""
    table, size, count = struct.unpack_from("<Q10xHH", elf, 40)
    sections = (struct.unpack_from("<8x4Q", elf, table + number * size) for number in range(count))
    _, address, offset, length = next(s for s in sections if s[0] & _CODE_FLAG)
    return address, elf[offset : offset + length]
