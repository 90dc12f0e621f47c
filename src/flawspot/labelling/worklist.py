"""The photos to label: opening one, proposing boxes for it, and saving its labels."""

import hashlib
import math
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from flawspot.errors import DataError, ImageError
from flawspot.images import read_encoded
from flawspot.labelling import photos
from flawspot.labelling.labels import FINISHED, Box, Labels, State
from flawspot.labelling.photos import Photo, to_bmp
from flawspot.labelling.store import Conflict, Store
from flawspot.runtime.model import Model
from flawspot.wording import as_text


@dataclass
class _Item:
    path: Path
    name: str
    key: str | None = None  # None until the file has been read
    is_copy: bool = False  # it lies in the store, and its original was not given


class Worklist:
    """The given photos, then the store's other ones. Several threads may share one."""

    def __init__(self, store: Store, paths: Iterable[Path], model: Model | None = None) -> None:
        self._store = store
        self._model = model
        self._lock = threading.Lock()
        self._latest: Photo | None = None  # opening, showing and saving decode it once
        # An id is not a place in the list, so a tab left over from another run cannot mix them up.
        here = os.fsencode(store.folder.resolve())
        self._items = {
            hashlib.sha256(here + os.fsencode(item.path.absolute())).hexdigest()[:16]: item
            for item in _gather(store, paths)
        }

    def overview(self) -> dict[str, Any]:
        """`sizes` has, for each class, how often each width and each height occurs."""
        with self._lock:
            sizes: dict[str, list[Counter[int]]] = defaultdict(lambda: [Counter(), Counter()])
            for box in (box for labels in self._store.labels.values() for box in labels.boxes):
                if box.score is None:
                    for counter, side in zip(sizes[box.label], box.sides, strict=True):
                        counter[math.ceil(side)] += 1
            return {
                "data": as_text(self._store.folder),
                "model": self._model is not None,
                "classes": self._store.classes,
                "sizes": sizes,
                "images": [
                    {"id": id, "name": item.name, "state": self._state(item)}
                    for id, item in self._items.items()
                ],
            }

    def counts(self) -> tuple[int, int, int]:
        """Photos with boxes, good photos, and listed photos that training does not get."""
        with self._lock:
            stored = Counter(labels.state for labels in self._store.labels.values())
            left_out = sum(self._state(item) not in FINISHED for item in self._items.values())
        return stored["labelled"], stored["good"], left_out

    def add_class(self, name: str) -> tuple[str, ...]:
        with self._lock:
            self._store.add_classes([name])
            return self._store.classes

    def open(self, id: str) -> dict[str, Any]:
        """An unlabelled photo comes with the model's proposals. Nothing is written."""
        with self._lock:
            photo = self._photo(self._item(id))
            labels, revision = self._store.read(photo.key)
        if self._model and labels.state == "unlabelled":
            labels = _propose(self._model, photo)
        return {"key": photo.key, "size": photo.size, "revision": revision, "labels": labels}

    def picture(self, id: str, key: str) -> bytes:
        with self._lock:
            photo = self._same_photo(self._item(id), key)
        return to_bmp(photo.pixels)

    def save(self, id: str, key: str, revision: str, labels: Labels) -> str:
        """`key` and `revision` say which photo and which labels the user saw."""
        with self._lock:
            item = self._item(id)
            photo = self._same_photo(item, key)
            width, height = photo.size
            for x1, y1, x2, y2 in (box.box for box in labels.boxes):
                if x1 >= width or y1 >= height or x2 <= 0 or y2 <= 0:
                    raise DataError("a box lies outside the picture")
            revision = self._store.write(photo, labels, revision)
            if labels.state not in FINISHED and not item.is_copy:
                self._store.drop_copy(key)
            return revision

    def _item(self, id: str) -> _Item:
        if id not in self._items:
            raise DataError("this image is not among those being labelled; reload the page")
        return self._items[id]

    def _state(self, item: _Item) -> State:
        labels = self._store.labels.get(item.key or "")
        return labels.state if labels else "unlabelled"

    def _photo(self, item: _Item) -> Photo:
        encoded = read_encoded(item.path)
        if not item.is_copy or not item.key:
            item.key = photos.key_of(item.path, encoded)
        if not self._latest or self._latest.key != item.key:
            self._latest = photos.decode(item.path, item.key, encoded)
        return self._latest

    def _same_photo(self, item: _Item, key: str) -> Photo:
        photo = self._photo(item)
        if photo.key != key:
            raise Conflict("its file now holds another photo")
        return photo


def _gather(store: Store, paths: Iterable[Path]) -> list[_Item]:
    copies = {copy.resolve() for copy in store.copies.values()}
    given = [path for real, path in {p.resolve(): p for p in paths}.items() if real not in copies]
    items = list(map(_Item, given, _short_names(given)))
    # Only a photo that is named like a stored one has to be read now.
    stems = {key.rpartition("-")[0] for key in (*store.labels, *store.copies)}
    for item in items:
        if photos.key_stem(item.path) in stems:
            with suppress(ImageError):  # the page says so when the photo is opened
                item.key = photos.key_of(item.path, read_encoded(item.path))
    keys = {item.key for item in items}
    others = [(key, copy) for key, copy in store.copies.items() if key not in keys]
    return items + [_Item(copy, copy.name, key, is_copy=True) for key, copy in others]


def _short_names(paths: Sequence[Path]) -> list[str]:
    """Without the folders that all share, so that namesakes can be told apart."""
    parts = [path.absolute().parts for path in paths]
    levels = zip(*(part[:-1] for part in parts), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [as_text("/".join(part[shared:])) for part in parts]


def _propose(model: Model, photo: Photo) -> Labels:
    boxes = []
    try:  # 16-bit values are shown on a scale of their own, and the model needs its own
        found = model.detect(photo.encoded)
    except ImageError:  # they lie outside that scale
        return Labels()
    for label, score, corners in found:
        x1, y1 = (
            min(round(edge), side - 1) for edge, side in zip(corners, photo.size, strict=False)
        )
        x2, y2 = max(round(corners[2]), x1 + 1), max(round(corners[3]), y1 + 1)
        boxes.append(Box(label=label, box=(x1, y1, x2, y2), score=round(score, 2)))
    return Labels(boxes=tuple(boxes))
