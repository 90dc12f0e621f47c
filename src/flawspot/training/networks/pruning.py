"""Structured pruning: whole channels go, and those that stay stand in for them."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from flawspot.training.networks.channels import Group, channel_groups
from flawspot.training.networks.probing import damped, watch

_LANES = 16  # processors take channels in blocks of 8 or 16, and pad the last
_DAMPING = 1e-4


def thinned(network: nn.Module, share: float) -> dict[str, int]:
    """About `share` of each group's channels."""
    groups = channel_groups(network).items()
    return {name: _LANES * max(round(group.size * share / _LANES), 1) for name, group in groups}


@torch.no_grad()
def prune(
    network: nn.Module, channels: Mapping[str, int], batches: Iterable[Tensor]
) -> dict[str, int]:
    """Shrink groups to these sizes, so that the layers after them change least on these images.

    Gives the sizes of those that it shrank.
    """
    groups = {n: g for n, g in channel_groups(network).items() if channels.get(n, g.size) < g.size}
    moments = _second_moments(network, [t for g in groups.values() for t in g.takers], batches)
    choices = {group: _choose(group, channels[name], moments) for name, group in groups.items()}
    for group, kept in choices.items():
        group.keep(kept, {taker: _least_squares(moments[taker], kept) for taker in group.takers})
    return {name: group.size for name, group in groups.items()}


def _second_moments(
    network: nn.Module, layers: list[nn.Conv2d], batches: Iterable[Tensor]
) -> dict[nn.Conv2d, Tensor]:
    """(inputs, inputs) for each layer."""
    sums: dict[nn.Conv2d, Tensor] = {}

    def note(layer: nn.Conv2d, features: Tensor) -> None:
        values = features.permute(0, 2, 3, 1).flatten(0, 2)
        sums[layer] = (values.T @ values).double() + sums.get(layer, 0)

    watch(network, layers, batches, note)
    return {layer: damped(total, _DAMPING) for layer, total in sums.items()}


def _choose(group: Group, size: int, moments: Mapping[nn.Conv2d, Tensor]) -> Tensor:
    """One by one, the channel that explains most of what the takers' outputs still lack."""
    left = [moments[taker].clone() for taker in group.takers]  # not explained by those chosen
    effects = []  # (outputs, channels): the same, as each taker passes it on
    for (taker, norm), moment in zip(group.takers.items(), left, strict=True):
        weight = taker.weight.double()
        if norm is not None:
            gain = norm.weight / (norm.get_buffer("running_var") + norm.eps).sqrt()
            weight = weight * gain.view(-1, 1, 1, 1)
        weight = weight.permute(0, 2, 3, 1).flatten(0, 2)
        effect = weight @ moment
        effects.append(effect / ((effect * weight).sum().sqrt() + 1e-30))
    kept: list[int] = []
    for _ in range(size):
        gains = [
            e.square().sum(0) / m.diag().clamp(min=1e-30)
            for e, m in zip(effects, left, strict=True)
        ]
        total = torch.stack(gains).sum(0)
        total[kept] = -1
        kept.append(best := int(total.argmax()))
        for effect, moment in zip(effects, left, strict=True):
            share = moment[best] / moment[best, best]
            effect -= effect[:, best, None] * share
            moment -= moment[:, best, None] * share
    return torch.tensor(sorted(kept))


def _least_squares(moment: Tensor, kept: Tensor) -> Tensor:
    stand_ins: Tensor = torch.linalg.solve(moment[kept][:, kept], moment[kept]).T
    return stand_ins.float()
