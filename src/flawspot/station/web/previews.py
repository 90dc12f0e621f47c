"""Pictures and boxes that are made for the page."""

import base64
import json
import sqlite3
from typing import Any

import numpy as np

from flawspot.boxes import clip, sides
from flawspot.drawing import Canvas
from flawspot.errors import ImageError
from flawspot.images import Pixels, read_image
from flawspot.inspection.marking import draw_map
from flawspot.inspection.recipe import Recipe
from flawspot.station.judging import Judge
from flawspot.station.records.pictures import load_picture
from flawspot.station.records.search import Search

_LONGEST_SIDE = 1600


def preview(pixels: Pixels) -> bytes:
    return Canvas(pixels, min(_LONGEST_SIDE / max(pixels.shape[:2]), 1)).to_jpeg()


def trial(recipe: Recipe, encoded: bytes) -> dict[str, Any]:
    pixels = recipe.model.read(encoded)
    found = recipe.inspect(pixels).to_json()
    return {
        "would_be": found["verdict"],
        "reasons": found["reasons"],
        "size": pixels.shape[1::-1],
        "picture": f"data:image/jpeg;base64,{base64.b64encode(preview(pixels)).decode()}",
    }


def part_picture(judge: Judge, name: str) -> bytes:
    """A recent part, moved to where the recipe's map has it."""
    for verdict in ("OK", "NG"):
        for row in judge.history.newest(Search(recipe=name, verdict=verdict), 1):
            if row["image_file"]:
                pixels, live = stored_pixels(judge, row), judge.recipes.live.get(name)
                if live and (pose := live.recipe.inspect(pixels).pose):
                    pixels = draw_map(pixels, pose, live.recipe.rules).pixels
                return preview(pixels)
    raise ImageError(f"no recent part of {name} has its image")


def proposal(judge: Judge, row: sqlite3.Row) -> dict[str, Any]:
    """The boxes that a review starts from: the record's defects, and all the studs.

    A record holds no stud that was in place, but training would learn an unboxed one as background.
    """
    rules = judge.history.rules(row["version"]) if row["version"] else None
    others = [*rules.expect, *rules.ignore] if rules else []
    found = [(r["label"], r["box"]) for r in json.loads(row["reasons"]) if r["kind"] == "defect"]
    if others and (live := judge.recipes.live.get(row["recipe"])):
        detections = live.recipe.model.detect(stored_image(judge, row))
        found += [(label, box) for label, _, box in detections if label in others]
    boxes = np.array([box for _, box in found]).reshape(-1, 4)
    boxes = clip(boxes, row["width"] or 0, row["height"] or 0).round(2)
    return {
        "defects": [*rules.defects] if rules else [],
        "others": others,
        "boxes": [
            {"label": label, "box": box.tolist()}
            for (label, _), box in zip(found, boxes, strict=True)
            if sides(box).min() > 0
        ],
    }


def stored_pixels(judge: Judge, row: sqlite3.Row) -> Pixels:
    live = judge.recipes.live.get(row["recipe"])
    return (live.recipe.model.read if live else read_image)(stored_image(judge, row))


def stored_image(judge: Judge, row: sqlite3.Row) -> bytes:
    return load_picture(judge.store.folder, row["image_file"], row["image_crc"])
