"""Times the station's links: the PLC's handshake, a full watched folder, and an MQTT backlog.

    python benchmarks/links.py RECIPE IMAGE

`flawspot demo` leaves a recipe and images. Needs `mosquitto` on the PATH. All runs on loopback,
with records in a temporary folder.
"""

import argparse
import logging
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from pymodbus.client import ModbusTcpClient

from flawspot.api.serve import start_station
from flawspot.station.contract import Part
from flawspot.station.links.simulator import simulate_plc


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait(condition):
    began = time.perf_counter()
    while not condition():
        time.sleep(0.002)
    return time.perf_counter() - began


@contextmanager
def station(recipe, folder, config):
    (folder / "station.toml").write_text(config)
    with start_station(
        recipe, port=0, records=folder / "records", config=folder / "station.toml"
    ) as running:
        yield running.line


def handshake(recipe, image, folder):
    picture, random = cv2.imread(str(image)), np.random.default_rng(0)
    video = cv2.VideoWriter(
        str(folder / "line.avi"), cv2.VideoWriter.fourcc(*"HFYU"), 30, picture.shape[1::-1]
    )
    for _ in range(60):
        video.write(cv2.add(picture, random.integers(0, 3, picture.shape, np.uint8)))
    video.release()
    port, dead = free_port(), free_port()
    config = f"[cameras.top]\nsource = 'line.avi'\nloop = true\n[plc]\nport = {port}\n"
    for title, more in (("", ""), (", with a dead broker", f"[mqtt]\nport = {dead}")):
        with station(recipe, folder, config + more) as line:
            cycles = list(simulate_plc(port=port, parts=200, every=0))
            inside = {r["id"]: r["timings_ms"]["total"] for r in line.records_after(0, 1000)}
            times = [cycle.milliseconds for cycle in cycles]
            added = statistics.median(c.milliseconds - inside[c.record] for c in cycles)
            print(
                f"Trigger to done at 30 frames a second{title}: median "
                f"{statistics.median(times):.0f} ms, longest {max(times):.0f} ms; the commit, "
                f"Modbus and polling every 5 ms take {added:.1f} ms of it"
            )
    with station(recipe, folder, config), ModbusTcpClient("127.0.0.1", port=port) as client:
        began = time.perf_counter()
        for _ in range(5000):
            client.read_holding_registers(100, count=24)
        print(f"One Modbus read: {(time.perf_counter() - began) / 5:.2f} ms")


def full_folder(recipe, image, folder, files):
    watched = folder / "in"
    watched.mkdir()
    for number in range(files):
        (watched / f"old_{number:06}.jpg").touch()
    with station(recipe, folder, "[folders.in]\npath = 'in'\nsettle = 0\ntimeout = 0.001") as line:
        wait(lambda: line.records_after(files - 1, 1) if files else True)  # empty files are quick
        waits = []
        for number in range(20):
            time.sleep(0.13 * (number % 4))
            (watched / ".draft").write_bytes(image.read_bytes())
            (watched / ".draft").replace(watched / f"new_{number}.jpg")
            waits.append(wait(lambda last=files + number: line.records_after(last, 1)))
        busy = time.process_time()
        time.sleep(10)
        busy = (time.process_time() - busy) / 10
    print(
        f"File to record among {files:,} old files: median {1000 * statistics.median(waits):.0f} "
        f"ms; idle, {busy:.0%} of a core"
    )


def backlog(recipe, image, folder, records=2000):
    port, content = free_port(), image.read_bytes()
    with station(recipe, folder, "") as line:
        for _ in range(records):
            line.judge(Part(lambda: content, "http"))
    config = folder / "mosquitto.conf"
    config.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    with subprocess.Popen(["mosquitto", "-c", config], stderr=subprocess.DEVNULL) as broker:
        try:
            time.sleep(1)
            with station(recipe, folder, f"[mqtt]\nport = {port}") as line:
                seconds = wait(lambda: line.bookmark("mqtt") == records)
        finally:
            broker.terminate()
    print(f"An MQTT backlog of {records:,} records is confirmed and noted in {seconds:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recipe", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("--files", type=int, default=30_000, help="in the full folder")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    for job, *more in ((handshake,), (full_folder, 0), (full_folder, given.files), (backlog,)):
        with tempfile.TemporaryDirectory() as folder:
            job(given.recipe, given.image, Path(folder), *more)


if __name__ == "__main__":
    main()
