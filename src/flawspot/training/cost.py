"""What a network costs: parameters, operations, and memory in training."""

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from flawspot.training.hardware import gpu_bytes
from flawspot.training.networks.quantising import RoundedConv

_BYTES_FOR_ACTIVATIONS = 2 << 30  # on a processor; a GPU gives half of what it has
_BYTES_AN_OUTPUT = 12  # a convolution's output is kept about three times, in f32
_PROBE_SIDE = 64


class Cost(NamedTuple):
    parameters: int
    operations: float  # for one image; a multiplication and an addition count as two
    outputs: float  # numbers that the convolutions give for one image


def measure_cost(network: nn.Module, side: int, at_full_size: bool = False) -> Cost:
    """Convolutions and dense layers only, as detectors are usually counted.

    A network whose work grows in step with the pixels is measured on a small image.
    """
    probe_side = side if at_full_size else _PROBE_SIDE
    operations = outputs = 0.0

    def note(layer: Any, _: Any, output: Tensor) -> None:
        nonlocal operations, outputs
        grows = (side / probe_side) ** 2 if output.shape[2:].numel() > 1 else 1  # not once pooled
        outputs += output.numel() * grows
        operations += 2 * output.numel() * getattr(layer, "conv", layer).weight[0].numel() * grows

    probe = copy.deepcopy(network).cpu().eval()
    for layer in probe.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear | RoundedConv):
            layer.register_forward_hook(note)
    with torch.no_grad():
        probe(torch.zeros(1, probe_side, probe_side, 3, dtype=torch.uint8))
    return Cost(sum(weight.numel() for weight in network.parameters()), operations, outputs)


def images_at_once(outputs: float, device: torch.device) -> int:
    """Never under two, which batch norm needs."""
    room = gpu_bytes(device) // 2 if device.type == "cuda" else _BYTES_FOR_ACTIVATIONS
    return max(int(room / (outputs * _BYTES_AN_OUTPUT)), 2)
