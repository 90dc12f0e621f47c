"""`flawspot anchors`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from flawspot.api.data import read_data, require_images
from flawspot.api.train import check_seed
from flawspot.datasets.anchors import Distance, Method
from flawspot.datasets.dataset import Format, Unlabelled
from flawspot.errors import DataError, FlawspotError
from flawspot.files import PathLike, check_report
from flawspot.studies.clustering import fit
from flawspot.wording import count

_MOST_ANCHORS = 64


@dataclass(frozen=True)
class Anchors:
    anchors: list[tuple[float, float]]  # width and height, the smallest first
    mean_iou: float  # of each box with the anchor that fits it best
    silhouette: float
    method: Method
    distance: Distance
    boxes: int

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))


def anchors(
    data: PathLike,
    *,
    method: Method = "kmeans++",
    distance: Distance = "iou",
    k: int = 9,
    size: int | None = None,
    seed: int = 0,
    report: PathLike | None = None,
    images: PathLike | None = None,
    format: Format | None = None,
    unlabelled: Unlabelled | None = None,
) -> Anchors:
    """Cluster all the data's boxes, in their images' pixels or stretched to `size` squared."""
    for name, value, kind in (("method", method, Method), ("distance", distance, Distance)):
        if value not in get_args(kind):
            raise FlawspotError(f"{name} must be one of {', '.join(get_args(kind))}, not '{value}'")
    if not 1 <= k <= _MOST_ANCHORS:
        raise FlawspotError(f"-k must be from 1 to {_MOST_ANCHORS}, not {k}")
    if size is not None and size < 1:
        raise FlawspotError(f"--size must be 1 or more, not {size}")
    check_seed(seed)
    if report:
        check_report(Path(report), [Path(data)])
    dataset = read_data(data, images, format, unlabelled)
    require_images(dataset)
    shapes = np.concatenate([sample.shapes(size) for sample in dataset.samples])
    if (distinct := len(np.unique(shapes.round(2), axis=0))) < k:
        sizes = count(distinct, "size")
        raise DataError(f"{data}: its boxes come in {sizes}, too few for {count(k, 'anchor')}")
    result = fit(shapes, k, method, distance, seed)
    if report:
        from flawspot.studies.clustering_report import write_clustering_report

        write_clustering_report(Path(report), Path(data).resolve().name, shapes, size, result, seed)
    sizes_found = [(round(width, 2), round(height, 2)) for width, height in result.anchors.tolist()]
    return Anchors(sizes_found, result.mean_iou, result.silhouette, method, distance, len(shapes))
