"""The processes that `torchrun` started, learning from each batch together.

Each takes a slice of the batch. Statistics and gradients are summed, so a step is the one that a
single process would take.
"""

import atexit
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from flawspot.errors import FlawspotError
from flawspot.training.hardware import has_gpu

Value = TypeVar("Value")


@dataclass(frozen=True)
class Team:
    rank: int = 0  # 0 leads: it keeps the time, validates and writes
    size: int = 1

    def slice_of(self, count: int) -> slice:
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def tell(self, value: object) -> None:
        if self.size > 1:
            with _in_touch():
                distributed.broadcast_object_list([value], device=torch.device("cpu"))

    def hear(self) -> Any:
        box = [None]
        with _in_touch():
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]

    def joined(self, own: list[Value]) -> list[Value]:
        """Everyone's, in the order of the ranks."""
        lists = [own] * self.size
        if self.size > 1:
            with _in_touch():
                distributed.all_gather_object(lists, own)
        return [value for values in lists for value in values]

    def total(self, own: Tensor) -> Tensor:
        total: Tensor = _Total.apply(own) if self.size > 1 else own
        return total

    def sum_gradients(self, weights: Iterable[Tensor]) -> None:
        if self.size > 1:
            gradients = [weight.grad for weight in weights if weight.grad is not None]
            total = self.total(torch.cat([gradient.flatten() for gradient in gradients]))
            for gradient, part in zip(
                gradients, torch.split(total, [g.numel() for g in gradients]), strict=True
            ):
                gradient.copy_(part.view(gradient.shape))

    def share_statistics(self, norms: Iterable[nn.BatchNorm2d]) -> None:
        """PyTorch's SyncBatchNorm takes only GPUs, and drops the activation in timm's norms."""
        for norm in norms if self.size > 1 else ():
            norm.forward = partial(self._normalise, norm)  # type: ignore[method-assign]

    def _normalise(self, norm: Any, features: Tensor) -> Tensor:
        values = features.float()
        variance, mean = torch.var_mean(values, dim=(0, 2, 3), correction=0)
        mean = mean.double()
        own = torch.stack([torch.ones_like(mean), mean, variance + mean**2]) * values[:, 0].numel()
        count, sums, squares = self.total(own)
        mean, variance = (sums / count).float(), (squares / count - (sums / count) ** 2).float()
        with torch.no_grad():
            norm.running_mean.lerp_(mean, norm.momentum)
            norm.running_var.lerp_(variance * (count / (count - 1)).float(), norm.momentum)
        gain = norm.weight * (variance + norm.eps).rsqrt()
        values = (values - mean.view(-1, 1, 1)) * gain.view(-1, 1, 1) + norm.bias.view(-1, 1, 1)
        result: Tensor = getattr(norm, "act", nn.Identity())(values.to(features.dtype))
        return result


ALONE = Team()


def find_team() -> Team:
    if not distributed.is_torchelastic_launched() or os.environ["WORLD_SIZE"] == "1":
        return ALONE
    if not distributed.is_initialized():
        if on_gpus := has_gpu():
            if (place := int(os.environ["LOCAL_RANK"])) >= torch.cuda.device_count():
                raise FlawspotError("torchrun started more processes than this machine has GPUs")
            torch.cuda.set_device(place)
        distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo")
        atexit.register(distributed.destroy_process_group)
    return Team(distributed.get_rank(), distributed.get_world_size())


class _Total(torch.autograd.Function):
    """Every process's loss depends on the sum, so its gradient is a sum too."""

    @staticmethod
    def forward(context: Any, own: Tensor) -> Tensor:
        with _in_touch():
            distributed.all_reduce(total := own.clone(memory_format=torch.contiguous_format))
        return total

    backward = forward  # type: ignore[assignment]


@contextmanager
def _in_touch() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0]
        raise FlawspotError(f"lost touch with the other processes of this run ({cause})") from error
