"""Which image a label file speaks of, and which split the data puts it in."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path, PureWindowsPath

from flawspot.datasets.dataset import Split, split_named
from flawspot.datasets.discovery import Discovery
from flawspot.datasets.formats.entries import Entry


class ImageIndex:
    """Looks images up by name, since the paths inside label files are often stale."""

    def __init__(self, found: Discovery) -> None:
        self._found = found
        self._by_name = defaultdict(list)
        for image in found.images:
            for name in (image.stem, image.name):  # some tools write `a.jpg.txt`
                self._by_name[name.casefold()].append(image)
        self._image_folders = {image.parent for image in found.images}
        self._image_folder_names = {folder.name for folder in self._image_folders}
        self._label_folder_names = {entry.file.parent.name for entry in found.reading.entries}
        self._folder_split = cache(self._split_of_folder)

    def named(self, name: str) -> list[Path]:
        return self._by_name.get(name.casefold(), [])

    def images_for(self, entry: Entry) -> list[Path]:
        """The best candidates: one, unless the image is missing or the choice is ambiguous."""
        written = PureWindowsPath(entry.image_name)  # it takes both kinds of slash
        listed = self._found.format == "coco"
        split = self._split_of_entry(entry)
        # A file for one image goes by its own name first: copies keep the original's inside.
        for stem in [written.stem] if listed else [entry.file.stem, written.name, written.stem]:
            candidates = [c for c in self.named(stem) if self._may_pair(entry, written, split, c)]
            if len(candidates) > 1:
                ranks = [self._rank(entry.file, written, split, c) for c in candidates]
                best = max(ranks)
                return [c for c, rank in zip(candidates, ranks, strict=True) if rank == best]
            if candidates:
                return candidates
        return []

    def split_of(self, image: Path, entry: Entry | None) -> Split | None:
        reading = self._found.reading
        if reading.split_by_path:
            real = image.parent.resolve() / image.name
            for place in (image.resolve(), *real.parents):
                if split := reading.split_by_path.get(place):
                    return split
        return (
            reading.split_by_name.get(image.stem)
            or reading.split_by_name.get(image.name)
            or (self._split_of_entry(entry) if entry else None)
            or self._folder_split(image.parent)
        )

    def _may_pair(
        self, entry: Entry, written: PureWindowsPath, split: Split | None, image: Path
    ) -> bool:
        """False for a namesake that is evidently another picture."""
        folder = entry.file.parent
        if image.parent == folder:
            return True
        if self._found.format == "coco":
            stated = written.parent.name
            return stated == image.parent.name or stated not in self._image_folder_names
        if folder in self._image_folders:  # these labels lie beside their images
            return False
        mirrored = (
            folder.name in self._image_folder_names or image.parent.name in self._label_folder_names
        )
        if mirrored and folder.name != image.parent.name:
            return False
        return split is None or self._folder_split(image.parent) in (None, split)

    def _rank(
        self, file: Path, written: PureWindowsPath, split: Split | None, image: Path
    ) -> tuple[int, ...]:
        tails = zip(reversed(written.parts), reversed(image.parts), strict=False)
        same_tail = next((i for i, (a, b) in enumerate(tails) if a != b), len(written.parts))
        same_split = self._folder_split(image.parent) == split
        nearness = -len(set(file.parent.parts) ^ set(image.parent.parts))
        if self._found.format == "coco":
            return same_tail, same_split, nearness
        return same_split, nearness, same_tail

    def _split_of_entry(self, entry: Entry) -> Split | None:
        words = re.split(r"[\W_]", entry.file.stem) if self._found.format == "coco" else []
        named = next(filter(None, map(split_named, reversed(words))), None)
        return self._folder_split(entry.file.parent) or named

    def _split_of_folder(self, folder: Path) -> Split | None:
        """Only names below the data's own folder count."""
        root = next((root for root in self._found.roots if folder.is_relative_to(root)), folder)
        return next(filter(None, map(split_named, folder.relative_to(root).parts)), None)
