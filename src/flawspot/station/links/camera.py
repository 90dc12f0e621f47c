"""A camera that is read all the time, so that a trigger never gets a frame from a buffer."""

import math
import threading
import time
import zlib
from collections import deque
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from cv2.typing import MatLike

from flawspot.errors import FlawspotError
from flawspot.images import Pixels
from flawspot.station.contract import Line, LinkState, Outcome, Part
from flawspot.station.links.background import BackgroundLink
from flawspot.station.links.feeds import Video, feed_for
from flawspot.station.links.scene import Scene
from flawspot.station.links.settings import CameraSettings
from flawspot.station.links.source import Trigger

_CHECK_SECONDS = 0.2  # after a new picture, frames go unconverted so long if nobody waits
_LEAST_TICK_SECONDS = 0.01


class Camera(BackgroundLink):
    needed_to_judge = True

    def __init__(self, name: str, settings: CameraSettings, line: Line, base: Path) -> None:
        super().__init__(name)
        self._settings, self._line = settings, line
        self._feed = feed_for(settings, base, self._stopping)
        self._seen = deque[int](maxlen=self._feed.remembered)  # checksums
        self._changed_at = 0.0
        self._scene = Scene()
        self._news = threading.Condition()
        self._waiting = 0
        self._frame: tuple[float, MatLike] = (-math.inf, np.empty(0))  # taken, BGR

    def start(self) -> None:
        super().start()
        if self._settings.every is not None:
            self._keep_running(self._judge_by_the_clock)

    def state(self) -> LinkState:
        # Decided here, since the reading thread may hang in the driver.
        if self._state.ok and time.monotonic() > self._changed_at + self._settings.timeout:
            return LinkState(False, self._frozen)
        return self._state

    def judge(self, trigger: Trigger) -> Outcome:
        after = time.monotonic()
        trigger.on_armed()
        return self._line.judge(trigger.part(partial(self._take_part, after, trigger.deadline)))

    @property
    def _frozen(self) -> str:
        return f"{self._feed.title} is frozen: no new picture for {self._settings.timeout:g} s"

    def _take_part(self, after: float, deadline: float) -> Pixels:
        with self._news:
            frame = self._take(after, deadline)
            if not self._scene.has_changed:
                raise FlawspotError(
                    f"{self.name}: nothing has moved since the last part, so the camera may be "
                    "frozen; to judge one part again and again, set same_scene = true"
                )
            if self._settings.kind == "rtsp" and not self._settings.same_scene:
                self._scene.mark(frame)
        return _pixels(frame)

    def _take(self, after: float, deadline: float) -> MatLike:
        with self._news:
            self._waiting += 1
            try:
                while self._frame[0] < after:
                    if not (state := self.state()).ok:
                        raise FlawspotError(f"{self.name}: {state.message}")
                    if (left := deadline - time.monotonic()) <= 0:
                        raise FlawspotError(f"{self.name}: no new picture came in time")
                    self._news.wait(min(left, _CHECK_SECONDS))
                return self._frame[1]
            finally:
                self._waiting -= 1

    def _work(self) -> None:
        timeout = self._settings.timeout
        give_up, next_check, knows_previous = math.inf, 0.0, False
        for capture, taken in self._feed.frames():
            if self._stopping.is_set() and not self._waiting:
                self._state = LinkState(False, "stopped")
                return
            now = time.monotonic()
            give_up = min(give_up, now + timeout)
            if not self._waiting and now < next_check:
                knows_previous = False
                continue
            decoded, frame = capture.retrieve()
            # A live sensor never gives the same pixels twice.
            if decoded and (checksum := zlib.crc32(frame.data)) not in self._seen:
                if self._seen and taken > -math.inf:
                    self._changed_at, give_up = now, now + timeout
                    next_check = now + min(_CHECK_SECONDS, timeout / 4)
                    self._report(True, f"{self._feed.title}, {frame.shape[1]} x {frame.shape[0]}")
                    with self._news:
                        self._scene.watch(frame)
                        if knows_previous:  # else it may have frozen since the last check
                            self._frame = (taken, frame)
                            self._news.notify_all()
                self._seen.append(checksum)
            knows_previous = decoded
            if now > give_up:
                raise FlawspotError(self._frozen)

    def _judge_by_the_clock(self) -> None:
        """An outage gives one ERROR record, and not one for each tick."""
        settings, due = self._settings, time.monotonic()
        patience = settings.timeout + (settings.latency or 0)
        took_one = False

        def capture() -> Pixels:
            nonlocal took_one
            took_one = False
            frame = self._take(now, now + patience)
            took_one = True
            return _pixels(frame)

        while not self._stopping.wait(max(0, due - time.monotonic())):
            now = time.monotonic()
            if took_one or self.state().ok:
                self._line.judge(Part(capture, self.name, self.name, settings.recipe))
                due = max(due + (settings.every or 0), now + _LEAST_TICK_SECONDS)
            else:
                due = now + _CHECK_SECONDS


class Playback(BackgroundLink):
    """A video file that nothing triggers: every frame is a part."""

    def __init__(self, name: str, settings: CameraSettings, line: Line, base: Path) -> None:
        super().__init__(name)
        self._recipe, self._line = settings.recipe, line
        self._video = Video(settings, base, self._stopping)

    def _work(self) -> None:
        for capture, _ in self._video.frames():
            if self._stopping.is_set():
                return
            self._report(True, f"playing {self._video.title}")
            name = f"frame {capture.get(cv2.CAP_PROP_POS_FRAMES):.0f}"
            self._line.judge(Part(partial(_retrieve, capture, name), self.name, name, self._recipe))


def _retrieve(capture: cv2.VideoCapture, name: str) -> Pixels:
    decoded, frame = capture.retrieve()
    if not decoded:
        raise FlawspotError(f"{name}: cannot be decoded")
    return _pixels(frame)


def _pixels(frame: MatLike) -> Pixels:
    return np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) if frame.ndim == 3 else frame)
