"""The `IMAGES` argument, and the pictures that `--draw` saves for it."""

import glob
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from flawspot.errors import FlawspotError
from flawspot.files import PathLike, check_output, walk, write_atomically
from flawspot.images import DRAWN, has_image_content, has_image_name
from flawspot.wording import count

log = logging.getLogger(__name__)

Images = PathLike | Iterable[PathLike]


class ImageFile(NamedTuple):
    path: Path
    name: Path  # below the folder that it was found in


def find_images(images: Images) -> list[ImageFile]:
    """Files as given, and the images in and below folders. Finding none is an error."""
    given = [images] if isinstance(images, str | os.PathLike) else list(images)
    if not given or "" in given:  # an unset shell variable must not mean the current folder
        raise FlawspotError("no images were given, or the name of one is empty")
    found = []
    for source in (path for name in given for path in _expand(Path(name))):
        if not source.is_dir():
            found.append(ImageFile(source, Path(source.name)))
        elif paths := [path for path in walk(source) if _shows_a_part(path)]:
            found += [ImageFile(path, path.relative_to(source)) for path in paths]
        else:
            raise FlawspotError(f"{source}: holds no images")
    return found


def _expand(path: Path) -> list[Path]:
    """Windows shells leave wildcards to the program."""
    if path.exists() or "*" not in str(path):
        return [path]
    return sorted(map(Path, glob.glob(str(path)))) or [path]  # noqa: PTH207


def _shows_a_part(path: Path) -> bool:
    return has_image_name(path) or (not path.name.endswith(DRAWN) and has_image_content(path))


class Drawings:
    """Gives each image a picture of its own in `folder`, never in place of an input."""

    def __init__(self, folder: PathLike, files: Iterable[ImageFile]) -> None:
        check_output(Path(folder, DRAWN))
        self._folder = Path(folder).resolve()
        # In lower case, since Windows tells no difference.
        self._taken = {str(f.path.resolve()).lower() for f in files if f.path.name.endswith(DRAWN)}
        self._copies: dict[Path, int] = {}
        self._failures = 0

    def save(self, file: ImageFile, jpeg: bytes) -> None:
        """A picture that cannot be saved costs no result; `finish` raises for it."""
        base = self._folder / file.name.parent / file.name.stem
        target = f"{base}{DRAWN}"
        while target.lower() in self._taken:
            self._copies[base] = self._copies.get(base, 1) + 1
            target = f"{base}-{self._copies[base]}{DRAWN}"
        self._taken.add(target.lower())
        try:
            write_atomically(Path(target), jpeg, sync=False)
        except FlawspotError as error:
            log.warning("%s", error)
            self._failures += 1

    def finish(self) -> None:
        if self._failures:
            raise FlawspotError(f"{self._folder}: {count(self._failures, 'picture')} not saved")
