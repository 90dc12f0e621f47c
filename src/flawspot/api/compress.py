"""`flawspot compress`."""

import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flawspot.api.data import read_data
from flawspot.api.train import check_seed, require_training, split_and_classes
from flawspot.datasets.dataset import Format, Unlabelled
from flawspot.errors import DataError, FlawspotError, needs_extra
from flawspot.files import PathLike, check_output
from flawspot.runtime.modelfile import read_model_file
from flawspot.training.budget import EXIT_SECONDS, Length
from flawspot.training.presets import load_config
from flawspot.wording import some

if TYPE_CHECKING:
    from flawspot.training.compression import Trial


@dataclass(frozen=True)
class Compression:
    model: Path | None  # None: no candidate was faster within the limit, and nothing was written
    chosen: "Trial | None"
    original: "Trial"
    candidates: tuple["Trial", ...]
    scored_images: int

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"model": self.model and str(self.model)}


def compress(
    model: PathLike,
    data: PathLike,
    *,
    out: PathLike,
    minutes: float = 10,
    max_loss: float = 0.005,
    seed: int = 0,
    from_scratch: bool = False,
    backbone_weights: PathLike | None = None,
    images: PathLike | None = None,
    format: Format | None = None,
    unlabelled: Unlabelled | None = None,
    part: str | None = None,
    started: float | None = None,
) -> Compression:
    """Save at `out` the fastest smaller model whose AP50 is at most `max_loss` below `model`'s.

    Candidates learn from `model` and the training images, and are scored on the validation images.
    `from_scratch` and `backbone_weights` are for the student of a preset other than `fast`.
    The minutes count from this call, or from `started`, a reading of `time.monotonic`.
    """
    deadline = (started or time.monotonic()) + 60 * minutes - EXIT_SECONDS
    Length(minutes)
    check_seed(seed)
    if not 0 <= max_loss <= 1:
        raise FlawspotError(f"--max-loss must be from 0 to 1, such as 0.005, not {max_loss:g}")
    check_output(Path(out), [Path(path) for path in (model, data, backbone_weights) if path])
    require_training("compress")
    original, _ = read_model_file(Path(model))
    manifest = original.manifest
    dataset = read_data(data, images, format, unlabelled)
    split, classes = split_and_classes(dataset, seed, load_config("fast", None, {}), manifest, part)
    if new := [name for name in classes if name not in manifest.classes]:
        raise DataError(f"{data}: {model} has no class {some(new)}; add it with `train --init`")
    for samples, side in ((split.val, "validation"), (split.train, "training")):
        shown = {label for s in samples for label in np.array(s.labels)[~s.crowd]}
        if absent := [name for name in classes if name not in shown]:
            raise DataError(
                f"{data}: no {side} image shows {some(absent)}, so a smaller model could lose "
                "that unnoticed; label some more"
            )
    with needs_extra("train", "compress"):
        from flawspot.training.compression import Search, settings_of_the_data
        from flawspot.training.job import Job
    job = Job(
        data_name=Path(data).resolve().name,
        split=split,
        classes=classes,
        out=Path(out),
        preset="fast",
        config=load_config("fast", None, settings_of_the_data(manifest)),
        seed=seed,
        from_scratch=from_scratch,
        backbone_weights=Path(backbone_weights) if backbone_weights else None,
        teacher=(Path(model), original),
    )
    with tempfile.TemporaryDirectory() as folder:
        (search := Search(job, max_loss, deadline, Path(folder))).run()
    if not search.trials:
        raise FlawspotError(f"{model}: no candidate could be made within --minutes {minutes:g}")
    written = job.out if search.best else None
    return Compression(written, search.best, search.original, tuple(search.trials), len(split.val))
