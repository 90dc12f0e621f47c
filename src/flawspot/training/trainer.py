"""One training step after another, with a running average of the weights."""

import copy
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from flawspot.errors import FlawspotError
from flawspot.training.batch import Batch, collate, images_of
from flawspot.training.checkpoint import Arrays
from flawspot.training.config import TrainConfig
from flawspot.training.cutting import Crop
from flawspot.training.hardware import keep_delicate_layers_in_f32, recorded, uses_bf16
from flawspot.training.networks.folding import folded
from flawspot.training.optimiser import Muon, build_optimisers, rate_factor
from flawspot.training.team import ALONE, Team

_AVERAGED_SHARE = 0.05  # the average looks back over about this share of the steps so far
_NORM_STEPS = 10  # that a batch norm's statistics look back over
_STEM = "backbone.stem"


class Sampler(Protocol):
    batch_size: int
    steps_an_epoch: float

    def batch(self, progress: float, share: slice = ...) -> list[Crop]:
        """Only `share` of it is made, but the batches after it are the same for any share."""

    def state(self) -> dict[str, Any]:
        """All that the coming batches depend on, as JSON can hold it."""

    def restore(self, state: dict[str, Any]) -> None: ...


class Objective(Protocol):
    most_gradient: float  # a longer gradient is cut back to this

    def __call__(self, network: nn.Module, batch: Batch) -> Tensor:
        """The loss of `network` on these images."""


class Trainer:
    """Trains a working copy of `network`, and keeps `network` itself as the copy's average.

    A batch goes through the network in parts of `at_once` images or fewer, to bound memory.
    `steady` says that all batches have one shape, and that the network never waits for a GPU.
    """

    def __init__(
        self,
        network: nn.Module,
        sampler: Sampler,
        objective: Objective,
        config: TrainConfig,
        device: torch.device,
        freeze_stem: bool = False,
        at_once: int | None = None,
        steady: bool = False,
        team: Team = ALONE,
    ) -> None:
        network.to(device).eval()
        self.steps = 0
        if sampler.batch_size < team.size:
            raise FlawspotError(
                f"a batch of {sampler.batch_size} is too small for {team.size} processes; "
                "raise it with --set batch=N"
            )
        self.parts = math.ceil(sampler.batch_size / team.size / (at_once or sampler.batch_size))
        self._team, self._share = team, team.slice_of(sampler.batch_size)
        self._sampler, self._objective = sampler, objective
        self._config, self._device = config, device
        self._working = copy.deepcopy(network).train()
        if freeze_stem:  # the largest feature maps, and edges are the same on any part
            self._working.set_submodule(_STEM, folded(self._working.get_submodule(_STEM)))
        self._working.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
        self._bf16 = uses_bf16(config.precision, device)
        if self._bf16:
            keep_delicate_layers_in_f32(self._working, device)
        self._to_record = steady and device.type == "cuda" and team.size == 1
        self._weights = list(self._working.parameters())
        self._optimisers = build_optimisers(self._working, config, self._bf16)
        self._norms = [m for m in self._working.modules() if isinstance(m, nn.BatchNorm2d)]
        self._is_new = torch.tensor([(n.get_buffer("running_var") == 1).all() for n in self._norms])
        self._network = network
        averages = network.state_dict()
        averaged = {
            name: value
            for name, value in self._working.state_dict().items()
            if value.is_floating_point() and not (freeze_stem and name.startswith(_STEM))
        }
        self._averages, self._values = [averages[name] for name in averaged], [*averaged.values()]

    def step(self, progress: float) -> float:
        """Learn from one batch and return its loss. `progress` runs from 0 to 1.

        Where the loss or its gradient is not finite, it gives NaN and leaves `network` as it was.
        """
        crops, team = self._sampler.batch(progress, self._share), self._team
        # The starting statistics of a new layer say nothing, so none is kept.
        for norm in compress(self._norms, self._is_new.tolist()):
            norm.momentum = 1 / min(self.steps + 1, _NORM_STEPS)
        for weight in self._weights:
            weight.grad = None
        if self._to_record and self.steps >= _NORM_STEPS:  # a recording keeps the momentum
            self._record(images_of(crops).to(self._device))
        own = [self._learn(crops[part :: self.parts], progress, team) for part in range(self.parts)]
        loss = float(team.total(torch.stack(own).sum()))
        team.sum_gradients(self._weights)
        most = self._objective.most_gradient
        if not math.isfinite(loss + nn.utils.clip_grad_norm_(self._weights, most, foreach=True)):
            return math.nan
        rate = self._config.learning_rate * rate_factor(self._config.schedule, progress)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()
        self.steps += 1
        torch._foreach_lerp_(self._averages, self._values, 1 / (1 + _AVERAGED_SHARE * self.steps))
        return loss

    def start_together(self) -> None:
        """From here, every process of the team must take every step."""
        if self._team.rank:
            state, steps, sampler = self._team.hear()
            self.restore(state, steps)
            self._sampler.restore(sampler)
        elif self._team.size > 1:
            self._team.tell((self.state(), self.steps, self._sampler.state()))
        self._team.share_statistics(self._norms)

    def state(self) -> Arrays:
        """All but the sampler and the number of steps."""
        tensors = {"random": torch.get_rng_state(), "new_norms": self._is_new}
        for prefix, network in (("average", self._network), ("working", self._working)):
            tensors |= network.state_dict(prefix=f"{prefix}/")
        for number, optimiser in enumerate(self._optimisers):
            for weight, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser{number}/{weight}/{k}": v for k, v in moments.items()}
        return {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}

    def restore(self, state: Arrays, steps: int) -> None:
        def below(prefix: str) -> dict[str, Tensor]:
            names = (name for name in state if name.startswith(prefix))
            return {name.removeprefix(prefix): torch.tensor(state[name]) for name in names}

        self.steps, self._is_new = steps, torch.tensor(state["new_norms"])
        torch.set_rng_state(torch.tensor(state["random"]))
        self._network.load_state_dict(below("average/"))
        self._working.load_state_dict(below("working/"))
        for number, optimiser in enumerate(self._optimisers):
            weights = [weight for group in optimiser.param_groups for weight in group["params"]]
            for name, moment in below(f"optimiser{number}/").items():
                place, key = name.split("/")
                weight = weights[int(place)]
                # A fused optimiser takes each moment to be laid out in memory as its weight is.
                like = torch.empty_like(weight) if moment.ndim else weight.new_empty(())
                optimiser.state[weight][key] = like.copy_(moment)

    def time_a_step(self) -> float:
        """Seconds that a step will take, from part of a batch that changes no weight."""
        crops = self._sampler.batch(0, self._share)[:: self.parts]
        seconds = math.inf
        with self._rehearsing():
            for _ in range(3):  # the first pass also sets up kernels: on a GPU, for seconds
                began = time.monotonic()
                self._learn(crops, 0, ALONE).item()  # waits for a GPU
                seconds = min(seconds, time.monotonic() - began)
                if seconds > 2 and self._device.type == "cpu":
                    break
        return max(seconds * self.parts, 1e-3)

    def _record(self, images: Tensor) -> None:
        with _within_memory():
            with self._rehearsing(), self._computing():
                recorded(self._working, images)
            for optimiser in self._optimisers:
                if isinstance(optimiser, Muon):
                    optimiser.record()
        self._to_record = False

    @contextmanager
    def _rehearsing(self) -> Iterator[None]:
        """Passes that leave no trace in the network's statistics or the random state."""
        statistics = [buffer.clone() for buffer in self._working.buffers()]
        with torch.random.fork_rng([]):
            yield
        for buffer, before in zip(self._working.buffers(), statistics, strict=True):
            buffer.copy_(before)

    def _computing(self) -> torch.autocast:
        return torch.autocast(self._device.type, torch.bfloat16, self._bf16, cache_enabled=False)

    def _learn(self, crops: Sequence[Crop], progress: float, team: Team) -> Tensor:
        with _within_memory():
            batch = collate(crops, progress, team, self._device)
            with self._computing():
                loss = self._objective(self._working, batch) * len(crops) / self._sampler.batch_size
            loss.backward()  # type: ignore[no-untyped-call]
        return loss.detach()


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        message = "the GPU is out of memory; free some, or use a lower batch or fewer --jobs"
        raise FlawspotError(message) from error
