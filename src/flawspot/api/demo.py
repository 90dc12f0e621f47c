"""`flawspot demo`."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flawspot.api.demoline import running_line
from flawspot.api.eval import Evaluation, eval
from flawspot.api.inspect import inspect
from flawspot.api.teach import teach
from flawspot.api.train import require_training, train
from flawspot.drawing import Canvas
from flawspot.errors import FlawspotError, RecipeError
from flawspot.files import PathLike, write_atomically
from flawspot.images import read_image
from flawspot.inspection.verdict import Inspection
from flawspot.synthetic.folders import write_labelled, write_photos

log = logging.getLogger(__name__)

_NOTICE = "GENERATED.txt"
_NOTICE_TEXT = (
    b"`flawspot demo` generated these parts. None is a photo. Running it again replaces them.\n"
)


@dataclass(frozen=True)
class Demo:
    folder: Path
    evaluation: Evaluation
    good: list[Inspection]  # verdicts on fresh panels without defects,
    bad: list[Inspection]  # with,
    incomplete: list[Inspection]  # and with a stud left out
    report: Path
    overview: Path


def demo(
    *,
    out: PathLike = "flawspot-demo",
    minutes: float = 1.6,
    serve: bool = False,
    on_result: Callable[[Demo], None] | None = None,
) -> Demo:
    """Do the whole job on generated panels, training for `minutes`. Downloads nothing.

    With `serve` it ends by running a line until Ctrl-C. `on_result` is called before that.
    """
    require_training("demo")
    result = _train_and_inspect(Path(out), minutes)
    if on_result:
        on_result(result)
    if serve:
        with running_line(result.folder / "panel.toml", browser=True) as station:
            log.info("A simulated PLC triggers a video of generated panels. Ctrl-C stops it.")
            station.wait()
    return result


def _train_and_inspect(out: Path, minutes: float) -> Demo:
    if out.exists() and not (out / _NOTICE).exists() and (out.is_file() or any(out.iterdir())):
        raise FlawspotError(f"{out}: is not empty and not an earlier demo; choose another --out")
    write_atomically(out / _NOTICE, _NOTICE_TEXT)
    model, recipe, report = out / "panel.flawspot", out / "panel.toml", out / "report.html"

    log.info("1/4 Drawing stamped panels. All parts in this demo are generated, not photographed.")
    write_labelled(out / "data", 150, seed=1)
    taught = write_photos(out / "good", "good", 10, defects=0, seed=2)
    good = write_photos(out / "parts", "good", 10, defects=0, seed=3)
    bad = write_photos(out / "parts", "bad", 10, defects=2, seed=4)
    incomplete = write_photos(out / "parts", "incomplete", 5, defects=0, seed=5, missing=1)

    log.info("2/4 Training from scratch, so that nothing is downloaded.")
    train(out / "data", out=model, minutes=minutes, from_scratch=True)
    log.info("3/4 Writing the report and teaching a recipe.")
    evaluation = eval(model, out / "data", report=report)
    try:
        teach(model, taught, out=recipe, expect="stud")
    except RecipeError as error:
        raise FlawspotError(
            f"in {minutes:g} minutes this machine trained too weak a model to teach a recipe with; "
            "give the demo more --minutes"
        ) from error

    log.info("4/4 Inspecting fresh panels.")
    verdicts = inspect(recipe, [*good, *bad, *incomplete], draw=out / "inspected")
    pictures = [
        read_image(out / "inspected" / f"{path.stem}.marked.jpg")
        for path in (good[0], *bad[:2], incomplete[0])
    ]
    sheet = np.vstack([np.hstack(pictures[:2]), np.hstack(pictures[2:])])
    overview = out / "overview.jpg"
    write_atomically(overview, Canvas(sheet).to_jpeg())
    first_bad, first_incomplete = len(good), len(good) + len(bad)
    groups = verdicts[:first_bad], verdicts[first_bad:first_incomplete], verdicts[first_incomplete:]
    return Demo(out, evaluation, *groups, report, overview)
