"""Going through image files for `detect` and `inspect`, here or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from flawspot.api.imagefiles import Drawings, ImageFile
from flawspot.errors import needs_extra
from flawspot.images import ImageSource
from flawspot.runtime.overlap import overlapped

Result = TypeVar("Result")
# From an image's name and the image, to its result and perhaps a picture as a JPEG.
Work = Callable[[str, ImageSource], tuple[Result, bytes | None]]


def sweep(
    work: Work[Result], files: Sequence[ImageFile], drawings: Drawings | None, cluster: str | None
) -> Iterator[Result]:
    if cluster is None:
        outcomes = overlapped(lambda file, image: work(str(file.path), image), files)
    else:
        with needs_extra("cluster", "--cluster"):
            from flawspot.api.cluster import on_cluster
        outcomes = on_cluster(work, [file.path for file in files], cluster)
    for file, (result, picture) in zip(files, outcomes, strict=True):
        if drawings and picture:
            drawings.save(file, picture)
        yield result
    if drawings:
        drawings.finish()
