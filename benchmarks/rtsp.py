"""Whether a trigger gets a fresh frame from a real RTSP server, also while things go wrong.

    python benchmarks/rtsp.py

Needs `mediamtx` and `ffmpeg` on the PATH, and POSIX signals. Each frame shows the time of its
making as a bar code. The exit status is 1 if a trigger was given a frame from before it.
"""

import argparse
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

from flawspot.errors import FlawspotError
from flawspot.images import as_grey
from flawspot.station.links.camera import Camera
from flawspot.station.links.settings import CameraSettings
from flawspot.station.links.source import Trigger
from flawspot.synthetic.panels import make_panel

WIDTH, HEIGHT, RATE = 640, 480, 25
BITS, BAR = 20, 8  # the bar code, and the pixels of one bar
START = time.monotonic()


class Stream:
    """A camera on loopback: frames go through an H.264 encoder to the server."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.url, self.frozen = f"rtsp://{self.address}/line", False
        panels = [make_panel(np.random.default_rng(seed), defects=0) for seed in range(5)]
        self.parts = cycle([cv2.resize(as_grey(p.pixels), (WIDTH, HEIGHT)) for p in panels])
        self.part = next(self.parts)
        self._config = folder / "mediamtx.yml"
        others = "".join(f"{protocol}: no\n" for protocol in ("rtmp", "hls", "webrtc", "srt"))
        self._config.write_text(
            f"logLevel: error\nrtspAddress: {self.address}\nrtspTransports: [tcp]\n{others}"
            "paths:\n  line:\n"
        )

    def start(self):
        self.server = subprocess.Popen(["mediamtx", self._config], cwd=self._config.parent)
        time.sleep(1)
        arguments = (
            f"-v fatal -f rawvideo -pix_fmt gray -s {WIDTH}x{HEIGHT} -r {RATE} -i - "
            f"-pix_fmt yuv420p -c:v libx264 -preset ultrafast -tune zerolatency -g {RATE} "
            f"-f rtsp -rtsp_transport tcp {self.url}"
        )
        self.encoder = subprocess.Popen(
            ["ffmpeg", *arguments.split()], stdin=subprocess.PIPE, bufsize=0
        )
        threading.Thread(target=self._film, args=(self.encoder.stdin,), daemon=True).start()

    def stop(self):
        for process in (self.server, self.encoder):
            process.kill()
            process.wait()

    def _film(self, pipe):
        due, random = time.monotonic(), np.random.default_rng(0)
        with suppress(BrokenPipeError):
            while True:
                if not self.frozen:  # a frame that the pipe holds up still has its own time
                    bits = int(1000 * (due - START)) >> np.arange(BITS) & 1
                    frame = cv2.add(self.part, random.integers(0, 4, (HEIGHT, WIDTH), np.uint8))
                    frame[:BAR, : BAR * BITS] = np.repeat(40 + 160 * bits, BAR)
                pipe.write(frame.tobytes())
                due += 1 / RATE
                time.sleep(max(0, due - time.monotonic()))


class Stopwatch:
    """Stands in for the station, and gives the time at which the frame was made."""

    def judge(self, part):
        with suppress(FlawspotError):
            bars = part.capture()[BAR // 2, BAR // 2 : BAR * BITS : BAR, 0] > 120
            return START + (bars << np.arange(BITS)).sum() / 1000
        return None


def run(stream, camera, title, seconds):
    """Changes the part and triggers, without pause. Gives the number of stale frames."""
    leads, waits, errors, end = [], [], 0, time.monotonic() + seconds
    while (now := time.monotonic()) < end:
        stream.part = next(stream.parts)
        if made := camera.judge(Trigger(1, None, "", False, now + 2, lambda: None)):
            leads.append(1000 * (made - now))
            waits.append(1000 * (time.monotonic() - now))
        else:
            errors += 1
            time.sleep(0.25)
    stale = sum(lead < 0 for lead in leads)
    times = f"{min(leads):.0f} | {statistics.median(waits):.0f}" if leads else "- | -"
    print(f"| {title} | {len(leads)} | {stale} | {errors} | {times} |", flush=True)
    return stale


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--latency", type=float, help="the camera's setting, in seconds")
    latency = parser.parse_args().latency
    with tempfile.TemporaryDirectory() as folder:
        stream = Stream(Path(folder))
        stream.start()
        settings = CameraSettings(source=stream.url, latency=latency)
        camera = Camera("top", settings, Stopwatch(), Path(folder))
        camera.start()
        phase = partial(run, stream, camera)
        print("| Stream | Frames | Stale | ERROR | Least ms after the trigger | Median wait, ms |")
        print("|---|---|---|---|---|---|")
        try:
            stale = phase("connecting", 8) + phase("steady", 10)
            stream.server.send_signal(signal.SIGSTOP)
            threading.Timer(3, stream.server.send_signal, [signal.SIGCONT]).start()
            stale += phase("held up for 3 s", 8)
            stream.frozen = True
            stale += phase("frozen behind a running encoder", 10)
            stream.stop()
            stale += phase("server killed", 3)
            stream.frozen = False
            stream.start()
            stale += phase("server back", 12)
        finally:
            camera.stop()
            stream.stop()
    return int(stale > 0)


if __name__ == "__main__":
    sys.exit(main())
