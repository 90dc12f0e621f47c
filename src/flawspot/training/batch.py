"""Crops, as the tensors that a network and a loss take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from flawspot.training.assignment import Labels
from flawspot.training.cutting import Crop
from flawspot.training.team import Team


class Batch(NamedTuple):
    images: Tensor  # (B, H, W, 3)
    labels: Labels
    crops: Sequence[Crop]
    progress: float  # of the run, from 0 to 1
    team: Team  # whose other processes have the rest of the batch


def images_of(crops: Sequence[Crop]) -> Tensor:
    return torch.stack([torch.as_tensor(crop.pixels) for crop in crops])


def collate(crops: Sequence[Crop], progress: float, team: Team, device: torch.device) -> Batch:
    columns = (
        np.repeat(np.arange(len(crops)), [len(crop.boxes) for crop in crops]),
        np.concatenate([crop.boxes for crop in crops], dtype=np.float32),
        np.concatenate([crop.class_ids for crop in crops]),
        np.concatenate([crop.ignored for crop in crops]),
    )
    labels = Labels(*(torch.from_numpy(column).to(device) for column in columns))
    return Batch(images_of(crops).to(device), labels, crops, progress, team)
