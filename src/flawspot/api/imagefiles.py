"""The `IMAGES` argument, and where `--draw` puts the picture for each."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from flawspot.errors import FlawspotError
from flawspot.files import PathLike, check_output, walk
from flawspot.images import SUFFIXES

Images = PathLike | Iterable[PathLike]

_DRAWN = ".marked.jpg"


class ImageFile(NamedTuple):
    path: Path
    drawing: Path | None


def find_images(images: Images, draw: PathLike | None = None) -> list[ImageFile]:
    """Files as given, and the images in and below folders. Finding none is an error."""
    sources = [Path(images)] if isinstance(images, str | os.PathLike) else list(map(Path, images))
    if not sources:
        raise FlawspotError("no images were given")
    found: list[tuple[Path, Path]] = []  # (path, name below its folder)
    for source in sources:
        if not source.is_dir():
            found.append((source, Path(source.name)))
            continue
        paths = [path for path in walk(source) if path.suffix.lower() in SUFFIXES]
        if draw is not None:  # what an earlier run drew is no part
            paths = [path for path in paths if not _drawn_into(path, Path(draw))]
        if not paths:
            raise FlawspotError(f"{source}: holds no images")
        found += [(path, path.relative_to(source)) for path in paths]
    if draw is None:
        return [ImageFile(path, None) for path, _ in found]

    check_output(Path(draw, _DRAWN))
    folder = Path(draw).resolve()
    # In lower case, since Windows tells no difference.
    taken = {str(path.resolve()).lower() for path, _ in found if path.name.endswith(_DRAWN)}
    copies: dict[Path, int] = {}
    files = []
    for path, name in found:
        base = name.parent / name.stem
        target = f"{base}{_DRAWN}"
        while str(folder / target).lower() in taken:
            copies[base] = copies.get(base, 1) + 1
            target = f"{base}-{copies[base]}{_DRAWN}"
        taken.add(str(folder / target).lower())
        files.append(ImageFile(path, Path(draw, target)))
    return files


def _drawn_into(path: Path, folder: Path) -> bool:
    return path.name.endswith(_DRAWN) and path.resolve().is_relative_to(folder.resolve())
