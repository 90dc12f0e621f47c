"""The report's charts, as SVG."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flawspot.evaluation.metrics import RECALL_LEVELS, Metrics
from flawspot.runtime.manifest import TrainingRecord

_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "text.parse_math": False,  # a class name may hold dollar signs
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
}


@contextmanager
def _chart(svg: io.BytesIO, width: float, x: str, y: str) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, 3.6), layout="constrained")
        yield figure.add_subplot(xlabel=x, ylabel=y)
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )


def precision_recall(metrics: Metrics) -> bytes:
    svg = io.BytesIO()
    with _chart(svg, 7.5, "recall", "precision") as axes:
        rows = {name: row for name, row in metrics.classes.items() if row.recall is not None}
        lines = []
        for place, row in enumerate(rows.values()):
            dashes = ("-", "--", ":")[place // 10 % 3]  # there are ten colours
            lines += axes.plot(RECALL_LEVELS, row.curve, dashes)
            axes.plot([row.recall or 0], [row.precision], "o", color=lines[-1].get_color())
        axes.set(xlim=(0, 1.02), ylim=(0, 1.03))
        names = [f" {name[:40]}" for name in rows]  # a leading underscore would hide the name
        axes.legend(
            lines,
            names,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            ncols=1 + len(rows) // 16,
        )
    return svg.getvalue()


def training_loss(record: TrainingRecord) -> bytes:
    svg = io.BytesIO()
    with _chart(svg, 4.8, "step", "training loss") as axes:
        axes.plot([step for step, _ in record.losses], [loss for _, loss in record.losses])
        axes.set_ylim(bottom=0)
    return svg.getvalue()


def training_accuracy(record: TrainingRecord) -> bytes:
    svg = io.BytesIO()
    images = "validation" if record.validated_on else "training"
    with _chart(svg, 4.8, "step", f"on the {images} images") as axes:
        steps = [checkpoint.step for checkpoint in record.checkpoints]
        axes.plot(steps, [c.ap50 for c in record.checkpoints], "o-", label="AP50")
        axes.plot(steps, [c.ap for c in record.checkpoints], "s-", label="AP")
        axes.axvline(record.steps, color="grey", linestyle=":", label="weights kept")
        axes.set(ylim=(0, 1.03), xlim=(0, None))
        axes.legend(frameon=False)
    return svg.getvalue()
