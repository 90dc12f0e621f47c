"""`flawspot convert`."""

import logging
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flawspot.api.data import read_data, require_images
from flawspot.datasets.archives import is_zip
from flawspot.datasets.dataset import Format, Problem, Unlabelled, count_labels
from flawspot.datasets.discovery import data_folder
from flawspot.datasets.writing import WRITERS, Files, Target, files_for
from flawspot.errors import FlawspotError
from flawspot.files import PathLike, check_output
from flawspot.wording import count

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Conversion:
    out: Path
    format: Target
    images: int
    boxes: int
    problems: tuple[Problem, ...]

    def to_json(self) -> dict[str, Any]:
        problems = [problem.to_json() for problem in self.problems]
        return {**vars(self), "out": str(self.out), "problems": problems}


def convert(
    data: PathLike,
    *,
    to: Target,
    out: PathLike,
    images: PathLike | None = None,
    format: Format | None = None,
    unlabelled: Unlabelled | None = None,
) -> Conversion:
    """Write labelled data in another format, with copies of its images, to a new folder."""
    if to not in WRITERS:
        raise FlawspotError(f"--to must be one of {', '.join(WRITERS)}, not '{to}'")
    searched = Path(data) if images or is_zip(Path(data)) else data_folder(Path(data))
    _check_folder(out, [Path(path).resolve() for path in (searched, images) if path])
    dataset = read_data(data, images, format, unlabelled)
    require_images(dataset)
    _write_folder(Path(out), files_for(dataset, to))
    if to == "yolo" and (crowds := sum(int(sample.crowd.sum()) for sample in dataset.samples)):
        log.warning("YOLO has no crowds. Written as plain boxes: %s.", count(crowds, "crowd area"))
    if to == "yolo" and not dataset.split("val"):
        log.info("The data has no validation split. Ultralytics needs a `val` in data.yaml.")
    boxes = count_labels(dataset.samples).total()
    return Conversion(Path(out), to, len(dataset.samples), boxes, dataset.shown_problems())


def _check_folder(out: PathLike, inputs: list[Path]) -> None:
    if not os.fspath(out):  # an unset shell variable must not mean the current folder
        raise FlawspotError("the name of the folder to write is empty")
    if (folder := Path(out).resolve()).is_file() or any(folder.glob("[!.]*")):
        raise FlawspotError(f"{out}: already holds something; give --out a new or empty folder")
    for path in inputs:
        if folder.is_relative_to(path):
            raise FlawspotError(f"{out}: is inside {path}, which would then hold every image twice")
    check_output(folder / "labels")


def _write_folder(out: Path, files: Files) -> None:
    """All is written to a hidden folder first: half the data would pass for the whole."""
    draft, is_new = out / ".flawspot-draft", not out.exists()
    shutil.rmtree(draft, ignore_errors=True)  # a killed run's
    try:
        for name, content in files:
            (path := draft / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copyfile(content, path)
            else:
                path.write_bytes(content)
        for path in sorted(draft.iterdir()):
            path.rename(out / path.name)
    except OSError as error:
        raise FlawspotError(f"{out}: cannot be written ({error.strerror})") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if is_new:
            with suppress(OSError):  # it has been filled
                out.rmdir()
