"""A network that computes with 8-bit integers, and can still be trained."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawspot.training.networks.folding import Module, folded
from flawspot.training.networks.probing import damped, watch

# Without VNNI, x86 adds two products in 16 bits and clips. Twice 255 * 63 fits.
_MOST_WEIGHT = 63
_TRIED_SHARES = (1, 0.85, 0.7, 0.55, 0.4)  # of the range of a layer's inputs
_VALUES, _PATCHES = 20_000, 2000  # of each layer's input, sampled from each batch
_MOST_COMPENSATED = 1200  # weights of one output; the work grows with the cube of this
_DAMPING = 1e-3


class RoundedConv(nn.Module):
    """Rounds its input and weights. The exporter writes that as Quantize and DequantizeLinear."""

    step: Tensor
    zero: Tensor
    weight_steps: Tensor
    weight_zeros: Tensor

    def __init__(self, conv: nn.Conv2d, step: float, zero: int) -> None:
        super().__init__()
        self.conv = conv
        largest = conv.weight.detach().abs().flatten(1).amax(dim=1)
        self.register_buffer("step", torch.tensor(step))
        self.register_buffer("zero", torch.tensor(zero, dtype=torch.int32))
        self.register_buffer("weight_steps", largest.clamp(min=1e-6) / _MOST_WEIGHT)
        self.register_buffer("weight_zeros", torch.zeros(len(largest), dtype=torch.int32))

    def weights(self) -> Tensor:
        most = _MOST_WEIGHT * self.weight_steps.view(-1, 1, 1, 1)
        weight = torch.minimum(torch.maximum(self.conv.weight, -most), most)
        return torch.fake_quantize_per_channel_affine(
            weight, self.weight_steps, self.weight_zeros, 0, -128, 127
        )

    def forward(self, features: Tensor) -> Tensor:
        features = torch.fake_quantize_per_tensor_affine(features, self.step, self.zero, 0, 255)
        output: Tensor = self.conv._conv_forward(features, self.weights(), self.conv.bias)
        return output


@torch.no_grad()
def quantised(network: Module, batches: Iterable[Tensor]) -> Module:
    """A folded copy, with ranges and roundings that suit these images."""
    network = folded(network)
    layers = {m: name for name, m in network.named_modules() if isinstance(m, nn.Conv2d)}
    values: dict[nn.Conv2d, list[Tensor]] = defaultdict(list)
    moments: dict[nn.Conv2d, Tensor] = {}

    def note(layer: Any, features: Tensor) -> None:
        values[layer] += [_some(features.flatten(), _VALUES), torch.stack(features.aminmax())]
        if layer.groups == 1 and layer.weight[0].numel() <= _MOST_COMPENSATED:
            patches = functional.unfold(features, layer.kernel_size, 1, layer.padding, layer.stride)
            patches = _some(patches.mT.flatten(0, 1), _PATCHES).double()
            moments[layer] = patches.T @ patches + moments.get(layer, 0)

    watch(network, layers, batches, note)
    for layer, name in layers.items():
        network.set_submodule(
            name, rounded := RoundedConv(layer, *_best_grid(torch.cat(values[layer])))
        )
        if layer in moments:
            _round_with_compensation(layer.weight, rounded.weight_steps, moments[layer])
    return network.requires_grad_(True)


def _some(rows: Tensor, count: int) -> Tensor:
    return rows[torch.randint(len(rows), (count,))] if len(rows) > count else rows.clone()


def _round_with_compensation(weight: Tensor, steps: Tensor, moment: Tensor) -> None:
    """Round one input's weights at a time, and let those still to come make up for the error.

    Neighbouring pixels are much alike, so plain rounding errors add up. The method is GPTQ's.
    """
    spread = torch.linalg.cholesky(torch.linalg.inv(damped(moment, _DAMPING)), upper=True)
    levels = weight.flatten(1).double() / steps[:, None]
    for column, row in enumerate(spread):
        error = levels[:, column] - levels[:, column].round().clamp(-_MOST_WEIGHT, _MOST_WEIGHT)
        levels -= error[:, None] * (row / row[column])
    weight.copy_((levels * steps[:, None]).view(weight.shape))


def _best_grid(values: Tensor) -> tuple[float, int]:
    """The step and the zero of 256 levels. Clipping rare peaks leaves finer steps for the rest."""
    low, high = min(float(values.min()), 0), max(float(values.max()), 1e-6)
    zero = round(-255 * low / (high - low))

    def error(step: float) -> float:
        rounded = torch.fake_quantize_per_tensor_affine(values, step, zero, 0, 255)
        return float((rounded - values).square().sum())

    return min((share * (high - low) / 255 for share in _TRIED_SHARES), key=error), zero
