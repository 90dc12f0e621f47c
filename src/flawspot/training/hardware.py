"""Getting the most from the machine that trains."""

import ctypes
import platform
import re
from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

import torch
from torch import Tensor, nn

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h

Work = TypeVar("Work", bound=Callable[..., object])


def choose_device() -> torch.device:
    torch.backends.cudnn.deterministic = True  # so that a seed repeats
    return torch.device("cuda" if has_gpu() else "cpu")


def has_gpu() -> bool:
    """PyTorch also reports a card that is older than any it has code for."""
    if not torch.cuda.is_available():
        return False
    major, minor = torch.cuda.get_device_capability()
    built_for = (int(re.sub(r"\D", "", name)) for name in torch.cuda.get_arch_list())
    return 10 * major + minor >= min(built_for, default=0)


def recorded(work: Work, *examples: Tensor) -> Work:
    """The same work as one CUDA graph, for inputs of these shapes. A module changes in place.

    A small network's kernels take a GPU less time to run than Python takes to start them.
    """
    # Recording has a stream of its own, and PyTorch makes the others wait for it.
    torch.autograd.graph.set_warn_on_accumulate_grad_stream_mismatch(False)
    return cast(Work, torch.cuda.make_graphed_callables(work, examples))


def gpu_bytes(device: torch.device) -> int:
    """This process's share of the memory."""
    whole = torch.cuda.get_device_properties(device).total_memory
    return int(whole * torch.cuda.get_per_process_memory_fraction())


def share_cores(processes: int) -> None:
    torch.set_num_threads(max(torch.get_num_threads() // processes, 1))
    if has_gpu():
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
