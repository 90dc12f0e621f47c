"""Which image a label file speaks of, and which split the data puts it in."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path, PurePath, PureWindowsPath
from urllib.parse import unquote

from flawspot.datasets.dataset import SPLITS, Problem, Split, split_in_name, split_named
from flawspot.datasets.discovery import Discovery
from flawspot.datasets.formats.entries import Entry
from flawspot.datasets.names import as_uploaded, before_upload, folded
from flawspot.wording import count, some

_FEW_NAMESAKES = 16  # more are narrowed down by folder first, or time would grow with their square
_TELL_NOTHING = {"images", "jpegimages", "labels", "annotations"}  # of which photo is meant


class ImageIndex:
    """Looks images up by name, since the paths inside label files are often stale."""

    def __init__(self, found: Discovery) -> None:
        self._found = found
        self._by_stem = _grouped(found.images, lambda image: folded(image.stem))
        self._by_name = _grouped(found.images, lambda image: folded(image.name))
        self._image_folders = {image.parent for image in found.images}
        self._image_folder_names = {folded(folder.name) for folder in self._image_folders}
        self._label_folder_names = {folded(e.file.parent.name) for e in found.reading.entries}
        self._place = cache(_place)
        mirrors = (f for f in self._image_folders if len(self._place(f)) < len(f.parts))
        self._image_places = set(map(self._place, mirrors))
        self._by_tail: dict[int, dict[tuple[str, ...], list[Path]]] = {}  # for a list of namesakes
        self._folder_split = cache(self._split_of_folder)
        self._folder_splits = set(map(self._folder_split, self._image_folders))
        self._declared_split = cache(self._declared_split_of_folder)
        self._listed_split: dict[Path, Split] = {}
        self.problems = list(self._read_lists())

    def images_for(self, entry: Entry) -> list[Path]:
        """The best candidates: one, unless the image is missing or the choice is ambiguous."""
        written = PureWindowsPath(entry.image_name)  # it takes both kinds of slash
        split = self.split_of_entry(entry)
        for namesakes in self._namesakes(entry, written):
            if len(namesakes) > _FEW_NAMESAKES:
                place = self._place(entry.file.parent) + _place(written.parent) * entry.listed
                namesakes = self._in_likest_folders(namesakes, place)
            candidates = [c for c in namesakes if self._may_pair(entry, written, split, c)]
            if len(candidates) > 1:
                ranks = [self._rank(entry, written, split, c) for c in candidates]
                best = max(ranks)
                return [c for c, rank in zip(candidates, ranks, strict=True) if rank == best]
            if candidates:
                return candidates
        return []

    def split_of(self, image: Path, entry: Entry | None) -> Split | None:
        return (
            self._listed_split.get(image)
            or self._declared_split(image.parent)
            or (self.split_of_entry(entry) if entry else None)
            or self._folder_split(image.parent)
        )

    def _namesakes(self, entry: Entry, written: PurePath) -> Iterator[list[Path]]:
        # A file for one image goes by its own name first: copies keep the original's inside.
        own = [] if entry.listed else [entry.file.stem]
        for name in own:
            yield self._by_stem.get(folded(name), [])
            yield self._by_name.get(folded(name), [])  # some tools write `a.jpg.txt`
        yield self._by_name.get(folded(written.name), [])
        for name in (written.name, written.stem):
            yield self._by_stem.get(folded(name), [])
        for name in (*own, written.stem):
            yield self._by_stem.get(folded(unquote(name)), [])
            if original := before_upload(name):
                yield self._by_upload.get(original, [])

    @cached_property
    def _by_upload(self) -> dict[str, list[Path]]:
        return _grouped(self._found.images, lambda image: as_uploaded(image.stem))

    def _in_likest_folders(self, namesakes: list[Path], place: tuple[str, ...]) -> list[Path]:
        by_tail = self._by_tail.setdefault(id(namesakes), {})
        for image in () if by_tail else namesakes:
            for tail in _tails(self._place(image.parent)):
                by_tail.setdefault(tail, []).append(image)
        return next(by_tail[tail] for tail in _tails(place) if tail in by_tail)

    def _may_pair(self, entry: Entry, written: PurePath, split: Split | None, image: Path) -> bool:
        """False for a namesake that is evidently another picture."""
        folder, theirs = entry.file.parent, folded(image.parent.name)
        if image.parent == folder:
            return True
        if entry.listed:
            stated = folded(written.parent.name)
            if stated in self._image_folder_names:
                return stated == theirs
            # Files that split one folder between them do not make its name a split.
            return split not in self._folder_splits or self._fits(split, image)
        if folder in self._image_folders:  # these labels lie beside their images
            return False
        place = self._place(folder)  # `left/labels` is for `left/images`, if there is one
        if place in self._image_places and self._place(image.parent)[: len(place)] != place:
            return False
        own = folded(folder.name)
        mirrored = own in self._image_folder_names or theirs in self._label_folder_names
        if mirrored and own != theirs:
            return False
        return self._fits(split, image)

    def _fits(self, split: Split | None, image: Path) -> bool:
        return split is None or self._folder_split(image.parent) in (None, split)

    def _rank(
        self, entry: Entry, written: PurePath, split: Split | None, image: Path
    ) -> tuple[int, ...]:
        tails = zip(reversed(written.parts), reversed(image.parts), strict=False)
        same_tail = next((i for i, (a, b) in enumerate(tails) if a != b), len(written.parts))
        same_split = self._folder_split(image.parent) == split
        nearness = -len(set(entry.file.parent.parts) ^ set(image.parent.parts))
        if entry.listed:
            return same_tail, same_split, nearness
        return same_split, nearness, image.stem == entry.file.stem, same_tail

    def _read_lists(self) -> Iterator[Problem]:
        lists = sorted(
            self._found.description.image_lists, key=lambda each: SPLITS.index(each.split)
        )
        for file, split, names in lists:
            missing, twice = [], []
            for name in names:
                if not (images := self.images_for(Entry(file, name, listed=True))):
                    missing.append(name)
                elif {self._listed_split.setdefault(image, split) for image in images} != {split}:
                    twice.append(name)
            for found, fault in ((missing, "not found"), (twice, "already in another split")):
                if found:
                    message = f"lists {count(len(found), 'image')} {fault}: {some(found)}"
                    yield Problem(file, message, "split")

    def split_of_entry(self, entry: Entry) -> Split | None:
        split = entry.split or self._folder_split(entry.file.parent)
        return split or (split_in_name(entry.file.stem) if entry.listed else None)

    def _split_of_folder(self, folder: Path) -> Split | None:
        """Only names below the data's own folder count."""
        root = next((root for root in self._found.roots if folder.is_relative_to(root)), folder)
        return next(filter(None, map(split_named, folder.relative_to(root).parts)), None)

    def _declared_split_of_folder(self, folder: Path) -> Split | None:
        declared, real = self._found.description.split_folders, folder.resolve()
        return next((declared[place] for place in (real, *real.parents) if place in declared), None)


def _grouped(images: Iterable[Path], key: Callable[[Path], str]) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for image in images:
        groups[key(image)].append(image)
    return groups


def _place(folder: PurePath) -> tuple[str, ...]:
    """Equal for a folder of labels and the folder of images that mirrors it."""
    return tuple(name for part in folder.parts if (name := folded(part)) not in _TELL_NOTHING)


def _tails(parts: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The longest first, down to the empty one."""
    return (parts[cut:] for cut in range(len(parts) + 1))
