import math
import threading
import time
from collections import deque

import cv2
import numpy as np
import pytest
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st
from station.links.standins import PATIENCE, free_port, trigger, until, write_video

from flawspot.station.links.feeds import StreamClock


class Device:
    """A USB camera as V4L2 shows it: four buffers that keep their frames until these are read.

    Each frame's pixels are the time at which its exposure began.
    """

    def __init__(self):
        self.plugged, self.frozen, self.settings = True, False, {}
        self.reading = threading.Event()  # while it is clear, the reader hangs in the driver
        self.reading.set()
        self.hangs = False
        self._buffers, self._frame, self._exposing = deque(), None, time.monotonic()

    def _expose(self):
        time.sleep(0.002)
        began, self._exposing = self._exposing, time.monotonic()
        self._buffers.append(np.frombuffer(np.float64(began).tobytes(), np.uint8).reshape(2, 4))

    def isOpened(self):
        return self.plugged

    def set(self, code, value):
        self.settings[code] = value
        return code != cv2.CAP_PROP_ZOOM

    def grab(self):
        if not self.reading.is_set():
            while len(self._buffers) < 4:
                self._expose()
            self.hangs = True
            self.reading.wait(PATIENCE)
        if not self._buffers:
            self._expose()
        frame = self._buffers.popleft()
        self._frame = self._frame if self.frozen else frame
        return self.plugged

    def retrieve(self):
        return True, self._frame

    def release(self):
        pass


@pytest.fixture
def device(start, monkeypatch):
    device = Device()
    monkeypatch.setattr(cv2, "VideoCapture", lambda source: device)
    yield device
    device.reading.set()
    start("")


def triggered(source="0", more="timeout = 30"):
    return f"[cameras.top]\nsource = {source}\n{more}\n[plc]\nport = {free_port()}\n"


def running(start, text):
    camera = start(text)["top"]
    until(lambda: camera.state().ok)
    return camera


def test_a_trigger_never_gets_a_frame_from_the_drivers_buffers(start, line, device):
    camera = running(start, triggered())
    device.reading.clear()
    until(lambda: device.hangs)
    began = time.monotonic()
    assert camera.judge(trigger(on_armed=device.reading.set)).inspection.verdict == "OK"
    assert np.frombuffer(line.records[0].content.tobytes())[0] >= began


def test_an_unplugged_camera_gives_error_and_comes_back(start, line, device):
    camera = running(start, triggered())
    outcome = camera.judge(trigger(on_armed=lambda: setattr(device, "plugged", False)))
    assert outcome.inspection.reasons[0].message.startswith("top: camera 0 ")
    assert not camera.state().ok
    device.plugged = True
    until(lambda: camera.state().ok)
    camera.judge(trigger())
    assert [record.verdict for record in line.records] == ["ERROR", "OK"]


def test_a_frozen_picture_is_refused_before_the_freeze_is_even_certain(start, device):
    camera = running(start, triggered())
    device.frozen = True
    outcome = camera.judge(trigger(seconds=0.3))
    assert outcome.inspection.reasons[0].message == "top: no new picture came in time"


@pytest.mark.parametrize("fault", ["repeats", "hangs"])
def test_a_frozen_camera_is_shown_and_comes_back(start, device, fault):
    camera = running(start, triggered(more="timeout = 0.3"))
    device.frozen = True
    if fault == "hangs":
        device.reading.clear()
    until(lambda: "is frozen" in camera.state().message)
    assert camera.judge(trigger()).inspection.verdict == "ERROR"
    device.frozen = False
    device.reading.set()
    until(lambda: camera.judge(trigger()).inspection.verdict == "OK")


def test_by_the_clock_an_outage_is_one_error(start, line, device):
    camera = running(start, "[cameras.top]\nsource = '0'\nevery = 0\ntimeout = 30")
    until(lambda: line.records)
    device.plugged = False
    until(lambda: "cannot be opened" in camera.state().message and line.records[-1].message)
    device.plugged = True
    until(lambda: line.records[-1].verdict == "OK")
    assert [record.verdict for record in line.records].count("ERROR") == 1


def test_a_setting_that_the_camera_refuses_is_not_passed_over(start, device):
    text = "[cameras.top]\nsource = 0\nevery = 1\nsize = [640, 480]\nproperties = {zoom = 2}"
    camera = start(text)["top"]
    until(lambda: camera.state().message == "camera 0 does not accept zoom = 2")
    assert device.settings[cv2.CAP_PROP_FRAME_HEIGHT] == 480


def test_every_frame_of_a_video_is_judged_in_its_own_colours(start, line, tmp_path):
    frames = [noise(seed) for seed in (0, 1, 1, 2)]
    write_video(tmp_path / "line.avi", frames)
    (tmp_path / "line.avi").rename(tmp_path / "línea 1%d.avi")
    video = start("[cameras.top]\nsource = 'línea 1%d.avi'")["top"]
    until(lambda: "has ended" in video.state().message)
    assert line.names() == ["frame 1", "frame 2", "frame 3", "frame 4"]
    assert np.array_equal([record.content for record in line.records], frames)


def test_a_video_stands_in_for_a_camera_until_it_ends(start, tmp_path):
    write_video(tmp_path / "line.avi", [noise(seed) for seed in range(8)])
    looping = running(start, triggered("'line.avi'", "loop = true\ntimeout = 30"))
    assert {looping.judge(trigger()).inspection.verdict for _ in range(10)} == {"OK"}
    camera = start(triggered("'line.avi'"))["top"]
    until(lambda: "has ended" in camera.state().message)
    assert camera.judge(trigger()).inspection.verdict == "ERROR"


class Stream(Device):
    """Whatever the sensor sees, with an encoder's noise and a clock in the corner."""

    def __init__(self):
        super().__init__()
        self.scene, self._random = noise(0, 32, 24), np.random.default_rng(0)

    def get(self, code):
        return 1000 * self._exposing

    def retrieve(self):
        frame = cv2.resize(self.scene, (160, 120)) // 2
        frame += self._random.integers(0, 8, frame.shape, np.uint8)
        frame[:5, :50] = self._random.integers(256)
        return True, frame


@pytest.mark.parametrize(("same_scene", "again"), [("false", "ERROR"), ("true", "OK")])
def test_a_stream_that_still_shows_the_last_part_is_refused(start, monkeypatch, same_scene, again):
    stream = Stream()
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: stream)
    more = f"timeout = 30\nlatency = 0.02\nsame_scene = {same_scene}"
    camera = running(start, triggered("'rtsp://127.0.0.1/line'", more))
    assert [camera.judge(trigger()).inspection.verdict for _ in range(2)] == ["OK", again]
    stream.scene = noise(1, 32, 24)
    assert camera.judge(trigger()).inspection.verdict == "OK"
    start("")


def test_a_streams_password_is_never_shown(start, capfd, caplog):
    place = f"127.0.0.1:{free_port()}"
    camera = start(triggered(f"'rtsp://admin:secret@{place}/live?key=secret'"))["top"]
    until(lambda: camera.state().message == f"the stream from {place} cannot be opened")
    assert "secret" not in capfd.readouterr().err + caplog.text


@given(
    backlog=st.floats(0, 5),
    stalls=st.dictionaries(st.integers(100, 400), st.floats(0, 4), max_size=4),
    rate=st.floats(0.9999, 1.0001),
)
def test_a_frame_that_was_held_up_keeps_its_age(backlog, stalls, rate):
    clock, arrival, dated = StreamClock(), 1000 + backlog, 0
    for number in range(500):
        taken = 1000 + number / 25
        arrival = max(arrival + 0.01, taken + 0.05) + stalls.get(number, 0) * (dated > 0)
        due = clock.due(number / 25 * rate, arrival)
        if due > -math.inf:
            assert due == pytest.approx(taken + 0.05, abs=0.06)
            dated += 1
    assert dated > 250
