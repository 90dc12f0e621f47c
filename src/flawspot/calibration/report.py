"""The pages that `calibrate` and `validate` write."""

import hashlib
import io
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np

from flawspot.calibration.bounds import upper_bound
from flawspot.calibration.calibrating import Calibrated
from flawspot.calibration.parts import Part, Photo
from flawspot.calibration.tally import Tally, wrong_photos
from flawspot.inspection.marking import draw_verdict
from flawspot.inspection.recipe import Recipe
from flawspot.pages.chart import chart
from flawspot.pages.render import write_page

_PICTURE_SIDE = 560


def write_verdict_report(
    path: Path,
    recipe_file: Path,
    content: bytes,
    recipe: Recipe,
    parts: Sequence[Part],
    counts: Tally,
    calibrated: Calibrated | None = None,
) -> None:
    """With `calibrated`, the page of a calibration; else the one to sign."""

    def picture(photo: Photo) -> bytes:
        pixels, result = recipe.model.read(photo.path), photo.judged(recipe.checks)
        zoom = _PICTURE_SIDE / max(pixels.shape)
        return draw_verdict(pixels, result, recipe.rules, recipe.model.classes, zoom).to_jpeg()

    wrong = [photo for part in parts for photo in wrong_photos(part, recipe.checks)]
    write_page(
        path,
        "verdicts.html",
        name=recipe_file.name,
        sha256=hashlib.sha256(content).hexdigest(),
        recipe=recipe,
        tally=counts,
        calibrated=calibrated,
        trade_off=_trade_off(calibrated) if calibrated else None,
        escapes=[photo for photo in wrong if not photo.good],
        overkills=[photo for photo in wrong if photo.good],
        picture=picture,
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %z"),
        version=version("flawspot"),
    )


def _trade_off(result: Calibrated) -> bytes:
    good, bad = result.good_margins, result.bad_margins
    turns = np.append(good, bad)
    reach = np.abs(turns[np.isfinite(turns)]).max(initial=1) + 0.3
    shifts = np.linspace(-min(reach, 5), min(reach, 5), 401)
    escapes, rejected = (bad < shifts[:, None]).sum(axis=1), (good >= shifts[:, None]).sum(axis=1)
    svg = io.BytesIO()
    label = "thresholds moved together, in logits: stricter to the left"
    with chart(svg, 8.5, label, "percent of parts") as axes:
        for name, counts, of, colour in (
            ("escapes", escapes, len(bad), "C3"),
            ("overkill", rejected, len(good), "C0"),
        ):
            axes.plot(shifts, 100 * counts / max(of, 1), color=colour, label=name)
            bounds = [100 * upper_bound(int(count), of) for count in counts]
            axes.plot(shifts, bounds, "--", color=colour, linewidth=1, label=f"{name}, 95% bound")
        axes.axhline(100 * result.max_escape, color="grey", linestyle=":", label="escape target")
        axes.axvline(0, color="black", linewidth=1, label="chosen")
        axes.set_yscale("symlog", linthresh=1)
        axes.set_yticks(
            [0, 1, 2, 5, 10, 20, 50, 100], ["0", "1", "2", "5", "10", "20", "50", "100"]
        )
        axes.set_ylim(-0.05, 110)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return svg.getvalue()
