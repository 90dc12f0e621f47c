"""Looking at what some layers are given, to fit something simpler in their place."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn


def watch(
    network: nn.Module,
    layers: Iterable[nn.Conv2d],
    batches: Iterable[Tensor],
    note: Callable[[nn.Conv2d, Tensor], None],
) -> None:
    hooks = [layer.register_forward_pre_hook(lambda m, given: note(m, *given)) for layer in layers]
    for images in batches:
        network.eval()(images)
    for hook in hooks:
        hook.remove()


def damped(moment: Tensor, share: float) -> Tensor:
    """Adds a share of the mean variance, so that dead and twin inputs do not blow up a fit."""
    return moment + torch.eye(len(moment)) * (share * moment.diag().mean() + 1e-12)
