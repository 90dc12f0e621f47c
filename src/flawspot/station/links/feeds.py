"""USB cameras, RTSP streams and video files, each as frames with the time of their taking.

A frame's time is the earliest at which it can have been taken, as `time.monotonic` reads.
"""

import math
import re
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from flawspot.errors import FlawspotError
from flawspot.station.links.settings import CameraSettings

_DRIVER_BUFFERS = 4  # OpenCV's V4L2 back end has 4, and its Media Foundation back end 3
_RTSP_LATENCY = 0.5
_CLOCK_DRIFT = 2e-4  # how much slower than this PC's a camera's clock may run
_CAUGHT_UP = (0.5, 0.05)  # a stream is live once, over so many seconds, it gains less than this

Frames = Iterator[tuple[cv2.VideoCapture, float]]  # the capture has just grabbed the frame


class Feed(ABC):
    remembered = 256  # a frame that equals one of so many earlier ones is not a new picture

    def __init__(self, settings: CameraSettings, title: str) -> None:
        self.title = title
        self._settings = settings
        # OpenCV would warn at each attempt to reconnect, and name no cause.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)

    @abstractmethod
    def frames(self) -> Frames:
        """Connects, and raises a FlawspotError when the connection is lost."""

    @contextmanager
    def _opened(self, capture: cv2.VideoCapture) -> Iterator[cv2.VideoCapture]:
        try:
            if not capture.isOpened():
                raise FlawspotError(f"{self.title} cannot be opened")
            yield capture
        finally:
            capture.release()

    def _grab(self, capture: cv2.VideoCapture) -> None:
        if not capture.grab():
            raise FlawspotError(f"{self.title} was lost")


class Usb(Feed):
    def __init__(self, settings: CameraSettings) -> None:
        super().__init__(settings, f"camera {settings.source}")
        wanted: dict[str, float] = {}
        if settings.format:  # first, since the format decides which sizes there are
            wanted["fourcc"] = cv2.VideoWriter.fourcc(*settings.format)
        if settings.size:
            wanted["frame_width"], wanted["frame_height"] = settings.size
        self._properties = {}
        for name, value in (wanted | settings.properties).items():
            code = getattr(cv2, f"CAP_PROP_{name.upper()}", None)
            if code in (None, cv2.CAP_PROP_BUFFERSIZE):
                raise FlawspotError(f"{self.title}: '{name}' is not a property that can be set")
            self._properties[name] = (code, value)

    def frames(self) -> Frames:
        # A frame lies in a buffer that was handed back to the driver at most `_DRIVER_BUFFERS`
        # grabs ago, and its exposure may have begun a frame before that.
        grabs = deque([-math.inf], maxlen=_DRIVER_BUFFERS + 2)
        with self._opened(cv2.VideoCapture(self._settings.source)) as capture:
            for name, (code, value) in self._properties.items():
                if not capture.set(code, value):
                    raise FlawspotError(f"{self.title} does not accept {name} = {value:g}")
            while True:
                grabs.append(time.monotonic())
                self._grab(capture)
                yield capture, grabs[0] - (self._settings.latency or 0)


class StreamClock:
    """Places a stream's timestamps on this PC's clock, by the frame that arrived soonest.

    A frame that was held up in the network or the decoder thus keeps its true age.
    """

    def __init__(self) -> None:
        self._offset = math.inf
        self._last_arrival = 0.0
        self._mark = (-math.inf, math.inf)  # a time, and the offset then
        self._live = False

    def due(self, stamp: float, arrival: float) -> float:
        """When the frame would have arrived at best; -inf during the backlog after connecting."""
        drift = _CLOCK_DRIFT * (arrival - self._last_arrival)
        self._offset, self._last_arrival = min(self._offset + drift, arrival - stamp), arrival
        if not self._live and arrival >= self._mark[0] + _CAUGHT_UP[0]:
            self._live = self._mark[1] - self._offset < _CAUGHT_UP[1]
            self._mark = (arrival, self._offset)
        return stamp + self._offset if self._live else -math.inf


class Rtsp(Feed):
    def __init__(self, settings: CameraSettings) -> None:
        # Passwords come before an @, or in the path or query.
        host = re.split("[/?]", str(settings.source).partition("://")[2].rpartition("@")[2])[0]
        super().__init__(settings, f"the stream from {host}")

    def frames(self) -> Frames:
        settings, clock = self._settings, StreamClock()
        latency = _RTSP_LATENCY if settings.latency is None else settings.latency
        milliseconds = math.ceil(1000 * settings.timeout)
        options = {
            cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: milliseconds,
            cv2.CAP_PROP_READ_TIMEOUT_MSEC: milliseconds,
            cv2.CAP_PROP_N_THREADS: 1,  # each further decoding thread holds a frame back
        }
        flat = [number for pair in options.items() for number in pair]
        with self._opened(cv2.VideoCapture(str(settings.source), cv2.CAP_FFMPEG, flat)) as capture:
            while True:
                self._grab(capture)
                now = time.monotonic()
                due = clock.due(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, now)
                if -math.inf < due < now - settings.timeout:
                    raise FlawspotError(f"{self.title} lags; lower its size or frame rate")
                yield capture, due - latency


class Video(Feed):
    """Plays at the speed at which it was filmed, as if it were a camera."""

    remembered = 1

    def __init__(self, settings: CameraSettings, base: Path, stopping: threading.Event) -> None:
        self._path = (base / str(settings.source)).absolute()
        super().__init__(settings, str(self._path))
        self._stopping = stopping
        self._ended = False

    def frames(self) -> Frames:
        while not self._ended:
            if not self._path.is_file():
                raise FlawspotError(f"{self.title}: no such video file")
            with self._opened(cv2.VideoCapture(str(self._path), cv2.CAP_FFMPEG)) as capture:
                rate = capture.get(cv2.CAP_PROP_FPS)
                self._grab(capture)
                due, more = time.monotonic(), True
                while more:
                    due = max(due + 1 / (rate if rate > 0 else 25), time.monotonic())
                    self._stopping.wait(due - time.monotonic())
                    yield capture, due
                    more = capture.grab()
            self._ended = not self._settings.loop
        raise FlawspotError(f"{self.title} has ended")


def feed_for(settings: CameraSettings, base: Path, stopping: threading.Event) -> Feed:
    if settings.kind == "video":
        return Video(settings, base, stopping)
    return Usb(settings) if settings.kind == "usb" else Rtsp(settings)
