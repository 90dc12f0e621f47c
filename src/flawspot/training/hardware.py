"""Getting the most from the machine that trains."""

import ctypes
import platform
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def choose_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def gpu_bytes(device: torch.device) -> int:
    """This process's share of the memory."""
    whole = torch.cuda.get_device_properties(device).total_memory
    return int(whole * torch.cuda.get_per_process_memory_fraction())


def share_cores(processes: int) -> None:
    torch.set_num_threads(max(torch.get_num_threads() // processes, 1))
    if torch.cuda.is_available():
        torch.cuda.set_per_process_memory_fraction(1 / processes)


def uses_bf16(precision: str, device: torch.device) -> bool:
    """Left to choose, only where the device has instructions for it. Emulation is slower."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def keep_delicate_layers_in_f32(network: nn.Module, device: torch.device) -> None:
    """Outputs need more digits, and a processor's depthwise backward pass is slow in bf16."""
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d):
            is_output = name.startswith("head") and layer.bias is not None
            if is_output or (layer.groups > 1 and device.type == "cpu"):
                layer.forward = partial(_in_f32, layer.forward)  # type: ignore[method-assign]


def _in_f32(forward: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
    with torch.autocast(features.device.type, enabled=False):
        return forward(features.float())


def keep_freed_memory() -> None:
    """Every step frees and asks again for the same large blocks; glibc would unmap each one."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
