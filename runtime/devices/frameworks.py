"""PyTorch's and JAX's devices, as polykern's. Neither library is imported."""

from __future__ import annotations

import sys
from typing import Any

from polykern.transpiler.errors import DeviceError


def name_of(device: Any) -> str | None:
    """None if it is neither library's."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and isinstance(device, torch.device):
        kind, index = device.type, device.index
        if kind == "cuda":  # which is also its word for AMD's GPUs
            kind = "hip" if torch.version.hip else kind
            if index is None:  # asking would start the GPU
                index = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    elif jax and isinstance(device, jax.Device):
        kind, index = device.platform, device.local_hardware_id
        if kind == "gpu":
            kind = "hip" if "rocm" in device.client.platform_version.lower() else "cuda"
    else:
        return None
    if kind not in ("cpu", "cuda", "hip"):
        raise DeviceError(
            f"polykern shares no memory with the device {str(device)!r}, only with the CPU and "
            "with CUDA's and ROCm's GPUs: leave out `device=`, or name one of polykern's"
        )
    return kind if kind == "cpu" else f"{kind}:{index}"
