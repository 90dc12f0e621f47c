"""The station as a process: signals, kills and a full disk."""

import queue
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import pytest
from helpers import FLAWSPOT, write_text
from station.client import launched
from station.links.standins import PATIENCE, until

from flawspot.api.serve import start_station
from flawspot.station.records.history import History

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="it needs Linux's signals and limits"
)

ROOT = Path(__file__).parents[2]
WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
from flawspot.cli.main import main
sys.exit(main())
"""


def test_it_needs_no_pytorch_and_finishes_its_parts_on_sigterm(recipe, records, photos):
    command = [sys.executable, "-c", WITHOUT_TORCH, "serve", recipe, "--port", 0]
    answers = []

    def send():
        with suppress(OSError, HTTPException):
            while True:
                answers.append(client.inspect(photos.good))

    with ThreadPoolExecutor() as pool, launched([*command, "--records", records]) as running:
        process, client = running
        for _ in range(4):
            pool.submit(send)
        until(lambda: len(answers) > 8)
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE) == 0
        assert process.stderr.read() == "Stopped\n"
    assert {answer["verdict"] for answer in answers} == {"OK"}
    assert not (records / "records.sqlite-wal").exists()
    assert History(records).records_after(0, 9999) == sorted(answers, key=lambda a: a["id"])
    assert "panel is live" in (records / "station.log").read_text()


def test_every_verdict_that_was_received_survives_a_kill(recipe, panels):
    command = [sys.executable, ROOT / "benchmarks/station_kills.py", recipe, panels / "bad"]
    run = subprocess.run([*command, "--rounds", "2"], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "| verdicts without their record and image | 0 |" in run.stdout


def on_small_disk(folder, script="true"):
    """What to put before a command so that `folder` holds 4 MB for it; None if not allowed."""
    folder.mkdir()
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = 'mount -t tmpfs -o size=4m tmpfs "$0"'
    if subprocess.run([*unshare, mount, folder], capture_output=True, check=False).returncode:
        return None
    return [*unshare, f'{mount} && {script}; exec "$@"', folder]


def test_a_full_disk_gives_error_until_there_is_room_again(recipe, records, photos):
    # Without a small disk, a limit on the size of files makes the same writes fail.
    confined = on_small_disk(records)
    command = [*FLAWSPOT, "serve", recipe, "--port", 0, "--records", records]

    def set_full(full):
        import resource

        ballast = Path(f"/proc/{process.pid}/root{records}/ballast")
        if not confined:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1000 if full else -1, -1))
        elif full:
            with pytest.raises(OSError, match="No space left"):
                ballast.write_bytes(bytes(4 << 20))
        else:
            ballast.unlink()

    with launched([*(confined or ()), *command]) as (process, client):
        before = client.inspect(photos.good)
        set_full(True)
        for _ in range(3):
            answer = client.inspect(photos.good)
            assert (answer["verdict"], answer["causes"]) == ("ERROR", ["not recorded"])
        assert "records cannot be written" in client.health()["problems"][0]
        assert client.get("/status")["latest"] == answer
        assert client.request("POST", "/recipes/panel/reload", {"by": "x"})[0] == 422
        set_full(False)
        until(lambda: client.health()["ok"])
        after = client.inspect(photos.good)
        assert client.get("/records", verdict="OK") == [after, before]
        assert client.get(f"/records/{after['id']}/image") == photos.good


def test_retention_makes_room_to_start_on_a_full_disk(serve, recipe, records, photos, tmp_path):
    disk = tmp_path / "disk"
    fill = f'cp -r {shlex.quote(str(records))}/* "$0" && cat /dev/zero > "$0/ballast" 2>&-'
    if not (confined := on_small_disk(disk, fill)):
        pytest.skip("a small disk cannot be mounted here")
    client = serve()
    reviewed, rejected = client.inspect(photos.good), client.inspect(photos.marked)
    client.review(reviewed, "NG")
    expired = client.inspect(photos.good + bytes(1_000_000))
    client.stop()

    command = [*confined, *FLAWSPOT, "serve", recipe, "--port", "0", "--records", disk]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert "its disk is full" in refused.stderr
    config = write_text(tmp_path / "keep.toml", "records.keep_ok_images_days = 1e-9")
    with launched([*command, "--config", config]) as (_, client):
        until(lambda: not client.get(f"/records/{expired['id']}")["image_file"])
        assert client.get(f"/records/{reviewed['id']}/image") == photos.good
        assert client.get(f"/records/{rejected['id']}/image") == photos.marked
        assert client.inspect(photos.good)["verdict"] == "OK"


def test_it_opens_the_browser_when_asked(recipe, records, monkeypatch):
    opened = queue.Queue()
    monkeypatch.setattr("webbrowser.open", opened.put)
    with start_station(recipe, port=0, records=records, browser=True) as station:
        assert opened.get(timeout=PATIENCE) == station.url
