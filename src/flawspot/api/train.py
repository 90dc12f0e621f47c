"""`flawspot train`."""

import logging
import os
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import cast

from flawspot.api.data import read_data, require_images
from flawspot.datasets.dataset import Dataset, Format, Unlabelled, count_labels
from flawspot.datasets.discovery import FORMAT_NAMES
from flawspot.datasets.splits import TrainingSplit, split_for_training
from flawspot.errors import DataError, FlawspotError, needs_extra
from flawspot.evaluation.metrics import Metrics
from flawspot.files import PathLike, check_output
from flawspot.runtime.manifest import Manifest, YoloSpec
from flawspot.runtime.modelfile import read_model_file
from flawspot.training.budget import Length
from flawspot.training.config import TrainConfig, YoloConfig
from flawspot.training.presets import PRESETS, Settings, load_config
from flawspot.wording import count, some

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    model: Path
    metrics: Metrics  # of the saved weights
    scored_images: int
    held_out: bool  # False: there were too few images, and `metrics` is of training images
    steps: int
    seconds: float


def train(
    data: PathLike,
    *,
    out: PathLike,
    preset: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    seed: int | None = None,
    resume: bool = False,
    init: PathLike | None = None,
    config: PathLike | None = None,
    settings: Settings | None = None,
    from_scratch: bool = False,
    backbone_weights: PathLike | None = None,
    images: PathLike | None = None,
    format: Format | None = None,
    unlabelled: Unlabelled | None = None,
    part: str | None = None,
    started: float | None = None,
) -> Training:
    """Train a detector on labelled data and save the best one at `out`.

    The run ends after `minutes`, `steps` or `epochs`, whichever comes first. With none of them,
    `fast` takes 5 minutes and the published presets take their published length.
    `settings` are laid over the file `config`, and that over the preset.
    The minutes count from this call, or from `started`, a reading of `time.monotonic`.
    `part` is a regular expression for what names a physical part, which stays on one side.
    `resume` goes on with a run that was cut off, with that run's settings and length.
    Under `torchrun`, the first process's arguments count, and all get its result.
    Ctrl-C saves the best model so far, and then raises KeyboardInterrupt as usual.
    """
    started, length = started or time.monotonic(), Length(minutes, steps, epochs)
    if follows():
        with needs_extra("train", "train"):
            from flawspot.training.run import follow
            from flawspot.training.team import find_team
        return cast(Training, follow(find_team()))
    if sum(map(bool, (init, from_scratch, backbone_weights))) > 1:
        raise FlawspotError("choose only one of --init, --from-scratch and --backbone-weights")
    check_seed(seed or 0)
    out, file, settings = Path(out), Path(config) if config else None, settings or {}
    inputs = [Path(path) for path in (data, config, backbone_weights) if path]
    check_output(out, inputs)
    require_training("train")
    with needs_extra("train", "train"):
        from flawspot.training import resuming
    check_output(checkpoint := resuming.checkpoint_of(out), [*inputs, Path(init or data)])
    if saved := resuming.find(out, init) if resume else None:
        start, earlier, length = None, saved.facts.earlier, length or saved.facts.length
        preset, seed, chosen = resuming.same_settings(saved, preset, seed, file, settings)
    else:
        start = (Path(init), read_model_file(Path(init))[0]) if init else None
        earlier = start[1].manifest if start else None
        preset, seed = preset or (earlier.training.preset if earlier else "fast"), seed or 0
        chosen = _settings(preset, file, settings, earlier)

    dataset = read_data(data, images, format, unlabelled)
    split, classes = split_and_classes(dataset, seed, chosen, earlier, part)
    if saved:
        resuming.check_data(saved, Path(data), split, classes)
    else:
        resuming.set_aside(checkpoint)
    with needs_extra("train", "train"):
        from flawspot.training.job import Job
        from flawspot.training.run import Run
        from flawspot.training.team import find_team
    job = Job(
        data_name=Path(data).resolve().name,
        split=split,
        classes=classes,
        out=out,
        preset=preset,
        config=chosen,
        seed=seed,
        from_scratch=from_scratch,
        backbone_weights=Path(backbone_weights) if backbone_weights else None,
        init=start,
        checkpoint=checkpoint,
        resumed=saved,
    )
    run = Run(job, length or PRESETS[preset].length, started, team=(team := find_team()))
    best = run.train()
    scored = len(run.validator.samples)
    if scored < len(split.val):
        log.info(
            "Validating on all %d images would have taken too much of the time.", len(split.val)
        )
    if not best.step:
        log.warning(
            "Training did not improve on %s, so its weights were kept.", init or "the earlier model"
        )
    result = Training(
        job.out, best.metrics, scored, bool(split.val), run.trainer.steps, run.budget.elapsed()
    )
    team.tell(result)
    return result


def follows() -> bool:
    """Whether `torchrun` started this process, and not as the first of its run."""
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ["RANK"] != "0"


def require_training(command: str) -> None:
    """Fail before any work is done, without paying for PyTorch's import."""
    with needs_extra("train", command):
        if not find_spec("torch"):
            raise ModuleNotFoundError(name="torch")


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise FlawspotError(f"--seed must be from 0 to {2**32 - 1}, not {seed}")


def split_and_classes(
    dataset: Dataset,
    seed: int,
    config: TrainConfig,
    earlier: Manifest | None = None,
    part: str | None = None,
) -> tuple[TrainingSplit, tuple[str, ...]]:
    require_images(dataset)
    trained, sides = set[str](), (set[str](), set[str]())
    if record := earlier.training if earlier else None:
        trained, sides = (
            set(record.trained_on),
            (set(record.validated_on), set(record.kept_for_test)),
        )
    shares = config.validation_share, config.test_share
    split = split_for_training(dataset, seed, trained, shares, sides, part)
    classes = _choose_classes(dataset, split, earlier)
    _describe(dataset, split)
    return split, classes


def _settings(
    preset: str, file: Path | None, settings: Settings, earlier: Manifest | None
) -> TrainConfig:
    """A continued model keeps its network. One of the published kind keeps its settings too."""
    if not earlier:
        return load_config(preset, file, settings)
    yolo, record = isinstance(earlier.network, YoloSpec), earlier.training
    if preset in PRESETS and yolo != (PRESETS[preset].family is YoloConfig):
        raise FlawspotError(f"--init keeps the network, and {record.preset} is not {preset}'s kind")
    had = record.settings if yolo else earlier.network.model_dump(exclude={"channels"})
    kept = {key: had[key] for key in YoloConfig.network_keys} if yolo else had
    below = had if preset == record.preset else kept
    if not yolo:  # mirroring would spoil classes that differ by their side
        keys = ("flip", "second_look") if preset == record.preset else ("flip",)
        below = below | {key: record.settings[key] for key in keys if key in record.settings}
    config = load_config(preset, file, settings, below)
    if yolo and preset != record.preset:
        published = load_config(preset, file, settings)
        if lacking := [k for k in ("fourth_scale", "cbam") if getattr(published, k) != kept[k]]:
            raise FlawspotError(f"--init keeps the network, and its {lacking[0]} is not {preset}'s")
    for key, value in kept.items():
        if getattr(config, key) != value:
            source = "--set" if key in settings else file
            raise FlawspotError(f"{source}: {key} cannot change, since --init keeps the network")
    return config


def _choose_classes(
    dataset: Dataset, split: TrainingSplit, earlier: Manifest | None
) -> tuple[str, ...]:
    if not any((~sample.crowd).any() for sample in split.train):
        raise DataError(
            f"{dataset.source}: no training image has a box, so there is nothing to learn"
        )
    learnt, used = count_labels(split.train), count_labels(split.train + split.val)
    kept = earlier.classes if earlier else ()
    classes = tuple(dict.fromkeys([*kept, *(name for name in dataset.classes if used[name])]))
    if absent := [name for name in classes if not learnt[name]]:
        log.warning(
            "No training image shows %s: do not count on the model to find that.", some(absent)
        )
    return classes


def _describe(dataset: Dataset, split: TrainingSplit) -> None:
    log.info(
        "Read %s data. Training on %s (%d without boxes), validating on %d (%s).",
        FORMAT_NAMES[dataset.format],
        count(len(split.train), "image"),
        sum(not sample.labels for sample in split.train),
        len(split.val),
        "the data's own split"
        if split.own
        else "a seeded split"
        if split.val
        else "too few to spare any",
    )
    if split.test:
        log.info("Kept aside for testing: %s.", count(len(split.test), "image"))
    if split.own and (loose := len(dataset.split(None))):
        log.warning("In none of the data's splits, and so trained on: %s.", count(loose, "image"))
    if not split.own and dataset.split("val"):
        log.warning("The data's validation split is not used: it has no labels, or was trained on.")
    if split.copies_dropped:
        copies = count(split.copies_dropped, "training image")
        log.warning("Left out: %s of a part that the validation or test split has.", copies)
