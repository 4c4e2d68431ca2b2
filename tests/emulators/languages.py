"""How each vendor's text becomes host code. All is read from the text, never from the plan."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

NATIVE = Path(__file__).parent / "native"
DYNAMIC_SHARED_BYTES = 227 * 1024


class Rejected(Exception):
    """The vendor's compiler would refuse this text."""


class Glue(NamedTuple):
    """C++ to follow a text, in its namespace."""

    entry: str
    bound: int | None  # the most work-items that the text allows in a group
    call: str  # calls the kernel with `void** arguments`, each pointing at a value
    describe: str  # fills `int* out` with a kind and a size for each argument; returns the count
    dynamic_shared: str | None = None  # the array's name
    definitions: str = ""
    threadgroups: int = 0  # Metal's arrays that a launch sizes, whose addresses end the arguments


@dataclass(frozen=True)
class Language:
    header: str
    flags: tuple[str, ...]
    kernel_word: tuple[str, str]  # what marks a kernel, and what that is on the host
    static_shared_bytes: int | None  # past which the compiler refuses
    glue: Callable[[str], Glue]
    negative_remainders: bool = True  # whether `%` is defined for negative operands


def _find(pattern: str, text: str) -> re.Match:
    if not (found := re.search(pattern, text, re.MULTILINE)):
        raise Rejected("the text has no kernel")
    return found


def _cuda_glue(text: str) -> Glue:
    head = r'^extern "C" __global__ void\s+(?:__launch_bounds__\((\d+)\)\s+)?(\w+)\('
    bound, entry = _find(head, text).groups()
    glue = Glue(
        entry,
        bound and int(bound),
        call=f"::emulator::call({entry}, emulator_arguments);",
        describe=f"return ::emulator::describe({entry}, emulator_out);",
    )
    if found := re.search(r"(?m)^ *extern __shared__ (?:__align__\(\d+\) )?(.+) (\w+)\[\];", text):
        type, name = found.groups()
        array = f"thread_local {type} {name}[{DYNAMIC_SHARED_BYTES} / sizeof({type})]"
        return glue._replace(
            dynamic_shared=name, definitions=f'extern "C" {{ {array} __align__(16); }}'
        )
    return glue


def _metal_glue(text: str) -> Glue:
    head = r"^(?:\[\[max_total_threads_per_threadgroup\((\d+)\)\]\]\n)?kernel void (\w+)\(([^{]*)"
    bound, entry, signature = _find(head, text).groups()
    signature = signature.replace("coherent(device) ", "")
    operands, pointers, buffers = [], {}, {}
    parameters = re.findall(r"(\w[^,\[]*?)\s+\w+\s+\[\[(\w+)(?:\((\d+)\))?\]\]", signature)
    slots = max((int(n) + 1 for _, attribute, n in parameters if attribute == "buffer"), default=0)
    threadgroups = sum(attribute == "threadgroup" for _, attribute, _ in parameters)
    for type, attribute, number in parameters:
        if attribute == "threadgroup":
            index = slots + int(number)
            pointers[index] = type, f"*(ulong*)emulator_arguments[{index}]"
            operands.append(f"emulator_{index}")
            continue
        if attribute != "buffer":
            lanes = {"uint": "x", "uint2": "xy", "uint3": "xyz"}[type]
            operands.append(f"::emulator::get_{attribute}().{lanes}")
            continue
        index, element = int(number), type[:-1]
        if index > 30:
            raise Rejected("'buffer' attribute parameter is out of bounds: must be from 0 to 30")
        pointers[index] = f"{element}*", f"*(ulong*)emulator_arguments[{index}]"
        operands.append(f"{'*' * type.endswith('&')}emulator_{index}")
        buffers[index] = f"emulator_out[{2 * index}] = '{type[-1]}'; "
        measure = "sizeof" if type.endswith("&") else "alignof"
        buffers[index] += f"emulator_out[{2 * index + 1}] = {measure}({element}); "
    # Metal takes its buffers to be apart. These escape, so that a barrier may still change them.
    restricted = ", ".join(f"{type} __restrict emulator_{k}" for k, (type, _) in pointers.items())
    escapes = "".join(f'__asm__ volatile("" :: "r"(emulator_{k})); ' for k in pointers)
    passed = ", ".join(f"({type}){value}" for type, value in pointers.values())
    return Glue(
        entry,
        bound and int(bound),
        definitions=f"__attribute__((noinline, flatten)) void emulator_apart({restricted}) "
        f"{{ {escapes}{entry}({', '.join(operands)}); }}",
        call=f"emulator_apart({passed});",
        describe=f"{''.join(buffers.values())}return {slots};",
        threadgroups=threadgroups,
    )


def _like_cuda(compiler_macro: str, static_shared_bytes: int) -> Language:
    flags = ("-x", "c++", "-std=c++17", f"-D{compiler_macro}")
    return Language("cuda.h", flags, ("__global__", ""), static_shared_bytes, _cuda_glue)


LANGUAGES = {
    "cuda": _like_cuda("__CUDACC_RTC__", 48 * 1024),
    "hip": _like_cuda("__HIPCC_RTC__", 64 * 1024),
    "metal": Language(
        "metal.h",
        (
            *("-x", "clcpp", "-cl-std=clc++2021", "-cl-no-stdinc"),
            *("-Xclang", "-fbfloat16-excess-precision=none"),  # x86 alone would keep a float
            *("-mllvm", "-fast-isel=false"),  # which loses a bfloat between blocks
            *("-isystem", str(NATIVE.parent.parent / "support" / "vendors" / "metal"), "-Xclang"),
            "-cl-ext=-all,+cl_khr_fp16,+__opencl_c_generic_address_space,"
            "+__opencl_c_program_scope_global_variables",
        ),
        ("kernel", "__kernel"),
        None,  # Metal objects later, when it makes the pipeline
        _metal_glue,
        negative_remainders=False,
    ),
}
LANGUAGES["optimised metal"] = replace(LANGUAGES["metal"], flags=(*LANGUAGES["metal"].flags, "-O2"))
