"""`flawspot label`."""

import logging
import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flawspot.api.imagefiles import Images, find_images
from flawspot.errors import FlawspotError
from flawspot.files import PathLike
from flawspot.labelling.app import make_app
from flawspot.labelling.labels import clean_class_name
from flawspot.labelling.serving import listen, open_browser, serving
from flawspot.labelling.store import open_store
from flawspot.labelling.worklist import Worklist
from flawspot.runtime.model import load_model

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25  # on Windows, Ctrl-C does not interrupt an endless wait


@dataclass(frozen=True)
class Labelling:
    """The counts include earlier runs on the same `data`."""

    data: Path
    labelled: int  # images with boxes
    good: int  # images marked good, without boxes
    left_out: int  # not labelled, unreadable, or with proposals still open

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "data": str(self.data)}


def label(
    images: Images,
    *,
    out: PathLike,
    model: PathLike | None = None,
    classes: str | Iterable[str] | None = None,
    port: int | None = None,
    browser: bool = True,
) -> Labelling:
    """Label photos in a local page, until Ctrl-C or its Finish button.

    `out` is a new or empty folder, or one from an earlier run. `model` proposes boxes.
    """
    if not os.fspath(out):  # an unset shell variable must not mean the current folder
        raise FlawspotError("the name of the folder to save to is empty")
    paths = [file.path for file in find_images(images)]
    if missing := next((path for path in paths if not os.path.lexists(path)), None):
        raise FlawspotError(f"{missing}: no such file or folder")
    loaded = load_model(model) if model is not None else None
    given = [classes] if isinstance(classes, str) else classes or []
    names = [_class_name(name) for name in (*given, *(loaded.classes if loaded else ()))]

    with listen(port) as listener, open_store(Path(out)) as store:
        store.add_classes(names)
        worklist = Worklist(store, paths, loaded)
        finished = threading.Event()
        with suppress(KeyboardInterrupt), serving(make_app(worklist, finished), listener) as url:
            log.info("Label at %s and end with Ctrl-C. Every change is saved at once.", url)
            if browser:
                open_browser(url)
            while not finished.wait(_POLL_SECONDS):
                pass
        return Labelling(Path(out), *worklist.counts())


def _class_name(name: str) -> str:
    try:
        return clean_class_name(name)
    except ValueError as error:
        raise FlawspotError(f"{name!r}: {error}") from error
