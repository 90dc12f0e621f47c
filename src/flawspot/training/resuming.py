"""Whether a command may go on from a checkpoint: it must mean the same run."""

import logging
from collections.abc import Sequence
from pathlib import Path

from flawspot.datasets.splits import TrainingSplit
from flawspot.errors import DataError, FlawspotError
from flawspot.files import PathLike
from flawspot.training.checkpoint import SavedRun, digest, read_checkpoint
from flawspot.training.config import TrainConfig
from flawspot.training.presets import Settings, load_config

log = logging.getLogger(__name__)


def checkpoint_of(model: Path) -> Path:
    return model.with_name(f"{model.name}.checkpoint")


def find(model: Path, init: PathLike | None) -> SavedRun | None:
    """None for a run that was cut off before it had written anything."""
    if (path := checkpoint_of(model)).exists():
        return read_checkpoint(path)
    if model.exists() and not (init and Path(init).resolve() == model.resolve()):
        raise FlawspotError(
            f"{model}: has no checkpoint beside it, so its run has ended. Train it further with "
            "--init, or replace it by leaving out --resume"
        )
    log.info("There is no checkpoint yet, so this run starts at the beginning.")
    return None


def same_settings(
    saved: SavedRun, preset: str | None, seed: int | None, file: Path | None, settings: Settings
) -> tuple[str, int, TrainConfig]:
    """The run's preset, seed and settings. Any that are given again must agree."""
    facts = saved.facts
    config = load_config(facts.preset, file, settings, facts.settings)
    given = {"preset": preset, "seed": seed, **config.model_dump(mode="json")}
    for key, had in {"preset": facts.preset, "seed": facts.seed, **facts.settings}.items():
        if given[key] not in (None, had):
            raise FlawspotError(
                f"{saved.path}: its run has {key} = {had}, not {given[key]}, "
                "and --resume cannot change that"
            )
    return facts.preset, facts.seed, config


def check_data(saved: SavedRun, data: Path, split: TrainingSplit, classes: Sequence[str]) -> None:
    if digest(split, classes) != saved.facts.data:
        raise DataError(
            f"{data}: its images, labels or split are not those of {saved.path}. Read it with "
            "the same options as before, or start again without --resume"
        )


def set_aside(checkpoint: Path) -> None:
    """A forgotten --resume must not cost the earlier run."""
    if checkpoint.exists():
        checkpoint.replace(backup := checkpoint.with_name(f"{checkpoint.name}.bak"))
        log.warning(
            "Starting afresh. To resume the unfinished run instead, remove .bak from %s.", backup
        )
