"""The file that `--resume` goes on from: safetensors, with the run's facts in its header."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import SafetensorError, safe_open

from flawspot.datasets.splits import TrainingSplit
from flawspot.errors import FlawspotError
from flawspot.files import write_atomically
from flawspot.runtime.manifest import Checkpoint, Manifest, NetworkSpec
from flawspot.training.budget import Length, Standing

Arrays = dict[str, NDArray[Any]]


class Facts(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format_version: Literal[1] = 1
    # What was asked for.
    data: str  # its digest
    preset: str
    settings: dict[str, Any]
    seed: int
    length: Length
    earlier: Manifest | None  # of --init, which the run may have replaced since
    network: NetworkSpec
    pretrained: bool
    # How far the run has come.
    steps: int
    standing: Standing
    sampler: dict[str, Any]
    validations: tuple[Checkpoint, ...]
    validation_images: int
    best_step: int | None


@dataclass(frozen=True)
class SavedRun:
    path: Path
    facts: Facts
    arrays: Arrays

    def write(self) -> None:
        header = {"facts": self.facts.model_dump_json()}
        write_atomically(self.path, safetensors.numpy.save(self.arrays, header))


def read_checkpoint(path: Path) -> SavedRun:
    try:
        with safe_open(path, "numpy") as file:
            facts = Facts.model_validate_json((file.metadata() or {}).get("facts", ""))
            return SavedRun(
                path, facts, {name: file.get_tensor(name) for name in file.offset_keys()}
            )
    except (OSError, SafetensorError, ValidationError, TypeError) as error:
        raise FlawspotError(
            f"{path}: is damaged, or from another version of flawspot; "
            "start again without --resume, or go on from the model with --init"
        ) from error


def digest(split: TrainingSplit, classes: Sequence[str]) -> str:
    """Of the pictures, their labels and their sides, wherever the files lie."""
    whole = hashlib.sha256(json.dumps(classes).encode())
    for side, samples in enumerate((split.train, split.val)):
        for sample in samples:
            whole.update(json.dumps([side, sample.fingerprint, sample.labels]).encode())
            whole.update(np.asarray(sample.boxes, np.float32).tobytes() + sample.crowd.tobytes())
    return whole.hexdigest()
