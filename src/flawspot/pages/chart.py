"""An empty chart in the reports' style, which is saved as SVG once it has been drawn on."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_NOT_XML = bytes(set(range(32)) - set(b"\t\n\r"))  # one of these in a name would spoil a chart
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
def chart(svg: io.BytesIO, width: float, x: str, y: str) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, 3.6), layout="constrained")
        yield figure.add_subplot(xlabel=x, ylabel=y)
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(drawn := io.BytesIO(), format="svg", metadata=metadata)
        svg.write(drawn.getvalue().translate(None, _NOT_XML))
