"""Optimisers and the learning-rate schedule."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from flawspot.training.config import Schedule, TrainConfig
from flawspot.training.hardware import recorded

_WARM_UP = 0.03  # of the run
_HOLD_UNTIL = 0.3
_FINAL_RATE = 0.02
_STEP_DOWN_AT = (0.8, 0.9)


class Muon(torch.optim.Optimizer):
    """Momentum whose step is orthogonalised, so that weak directions learn as fast as strong ones.

    PyTorch's own takes no convolution kernels and always works in bf16, which many
    processors emulate.
    """

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, momentum: float, decay: float, bf16: bool
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": decay, "momentum": momentum})
        digits = torch.bfloat16 if bf16 else torch.float32
        self._steps_for: Callable[..., tuple[Tensor, ...]] = partial(_steps_for, digits)

    def record(self) -> None:
        (group,) = self.param_groups
        self._steps_for = recorded(self._steps_for, *map(torch.ones_like, group["params"]))

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        weights, rate, momentum = group["params"], group["lr"], group["momentum"]
        if not self.state:
            self.state.update({w: {"average": torch.zeros_like(w)} for w in weights})
        gradients, averages = [w.grad for w in weights], [self.state[w]["average"] for w in weights]
        torch._foreach_lerp_(averages, gradients, 1 - momentum)
        steps = self._steps_for(*torch._foreach_lerp(gradients, averages, momentum))
        torch._foreach_mul_(weights, 1 - rate * group["weight_decay"])
        torch._foreach_sub_(weights, steps, alpha=rate)


def _steps_for(digits: torch.dtype, *velocities: Tensor) -> tuple[Tensor, ...]:
    steps = tuple(map(torch.empty_like, velocities))
    by_shape = defaultdict(list)  # kernels of one shape share each matrix product
    for number, velocity in enumerate(velocities):
        by_shape[velocity.shape].append(number)
    for shape, numbers in by_shape.items():
        stacked = torch.stack([velocities[n].flatten(1) for n in numbers])
        matrices = orthogonalise(stacked.to(digits))
        size = 0.2 * max(matrices.shape[1:]) ** 0.5  # a step is then as large as AdamW's
        for number, matrix in zip(numbers, matrices, strict=True):
            torch.mul(matrix.reshape(shape), size, out=steps[number])
    return steps


def orthogonalise(matrices: Tensor) -> Tensor:
    """Newton-Schulz steps that bring the singular values of (B, M, N) matrices near 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(4):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x.mT if tall else x


def build_optimisers(
    network: nn.Module, config: TrainConfig, bf16: bool
) -> list[torch.optim.Optimizer]:
    """With Muon on the dense hidden layers, AdamW takes depthwise, output and norm layers."""
    kind, rate, momentum = config.optimiser, config.learning_rate, config.momentum
    dense = {
        layer.weight
        for layer in network.modules()
        if isinstance(layer, nn.Conv2d) and layer.groups == 1 and layer.bias is None
    }
    free = [weight for weight in network.parameters() if weight.requires_grad]
    for_muon = [w for w in free if w in dense] if kind == "muon" else []
    rest = [w for w in free if kind != "muon" or w not in dense]
    groups = [
        {"params": [w for w in rest if w.ndim > 1], "weight_decay": config.weight_decay},
        {"params": [w for w in rest if w.ndim <= 1], "weight_decay": 0.0},
    ]
    if kind == "sgd":
        return [torch.optim.SGD(groups, rate, momentum, fused=True)]
    if kind == "adam":
        return [torch.optim.Adam(groups, rate, (momentum, 0.999), fused=True)]
    adam = torch.optim.AdamW(groups, rate, (momentum, 0.99), fused=True)
    if not for_muon:
        return [adam]
    return [adam, Muon(for_muon, rate, momentum, config.weight_decay, bf16)]


def rate_factor(schedule: Schedule, progress: float) -> float:
    """The share of the learning rate as `progress` goes from 0 to 1. All schedules warm up."""
    falling = {
        "constant": 1,
        "steps": 0.1 ** sum(progress >= mark for mark in _STEP_DOWN_AT),
        "cosine": max((1 + math.cos(math.pi * progress)) / 2, _FINAL_RATE),
        "linear": max((1 - progress) / (1 - _HOLD_UNTIL), _FINAL_RATE),
    }[schedule]
    return min(0.05 + progress / _WARM_UP, 1, falling)
