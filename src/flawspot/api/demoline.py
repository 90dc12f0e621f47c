"""The demo's line: a video of generated panels for a camera, and the simulator for a PLC."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np

from flawspot.api.serve import Station, start_station
from flawspot.errors import FlawspotError
from flawspot.files import write_atomically
from flawspot.labelling.serving import listen
from flawspot.station.links.simulator import simulate_plc
from flawspot.synthetic.panels import HEIGHT, WIDTH, make_panel

_PARTS = {(0, 0): 30, (2, 0): 7, (0, 1): 5, (1, 1): 5}  # frames, by (defects, missing studs)
_RATE = 10  # frames a second
_SECONDS_A_PART = 2.0
_CONFIG = """\
name = "Demo line, with generated parts"

[cameras.camera]
source = "line.avi"
loop = true

[plc]
port = {port}

[records]
folder = "records"
frames = "jpeg"
keep_days = 0.1
"""


@contextmanager
def running_line(recipe: Path, browser: bool) -> Iterator[Station]:
    """Its video, configuration and records lie beside the recipe."""
    _film(recipe.with_name("line.avi"))
    with listen(0) as probe:  # a real station on this PC keeps its ports
        port = probe.getsockname()[1]
    config = recipe.with_name("station.toml")
    write_atomically(config, _CONFIG.format(port=port).encode())
    ending = threading.Event()

    def trigger() -> None:
        while not ending.is_set():
            with suppress(FlawspotError):  # the page says why the station is not ready
                list(simulate_plc(port=port, parts=1, serial="DEMO-", timeout=3))
            ending.wait(_SECONDS_A_PART)

    plc = threading.Thread(target=trigger, daemon=True)
    with start_station(recipe, port=0, config=config, browser=browser) as station:
        plc.start()
        try:
            yield station
        finally:
            ending.set()
            plc.join()


def _film(path: Path) -> None:
    lossless, random = cv2.VideoWriter.fourcc(*"FFV1"), np.random.default_rng(6)
    video = cv2.VideoWriter(str(path.absolute()), cv2.CAP_FFMPEG, lossless, _RATE, (WIDTH, HEIGHT))
    if not video.isOpened():
        raise FlawspotError(f"{path}: cannot be written")
    for defects, missing in random.permutation(list(Counter(_PARTS).elements())):
        panel = make_panel(random, defects, missing)
        video.write(cv2.cvtColor(panel.pixels, cv2.COLOR_RGB2BGR))
    video.release()
