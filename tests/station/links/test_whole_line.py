"""The real station with a real model, mbpoll as its PLC, Mosquitto, and its page in Chromium."""

import json
import subprocess
import urllib.error
import urllib.request

import numpy as np
import pytest
import simplejpeg
from helpers import FLAWSPOT, write_text
from playwright.sync_api import expect
from station.links.standins import PATIENCE, Mbpoll, free_port, until, write_video

import flawspot
from flawspot.api.serve import start_station
from flawspot.station.links.simulator import simulate_plc
from flawspot.synthetic.panels import make_panel

READY, BUSY, DONE, OK, NG, ERROR, ECHO = range(100, 107)
RECORD = 111


@pytest.fixture(scope="module")
def parts(layout_path):
    """Photos on which the briefly trained model is right: good ones, and one short of a stud."""
    recipe, random = flawspot.load_recipe(layout_path), np.random.default_rng(70)

    def photo(missing):
        for _ in range(100):
            jpeg = simplejpeg.encode_jpeg(make_panel(random, 0, missing).pixels, quality=92)
            if [reason.kind for reason in recipe.inspect(jpeg).reasons] == ["missing"] * missing:
                return jpeg
        pytest.fail("the model is wrong on every panel")

    return photo(0), photo(0), photo(1)


def get(url):
    """Nothing, while no station listens."""
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url)
    except urllib.error.HTTPError as error:
        response = error
    except OSError:
        return {}
    with response:
        return json.load(response)


@pytest.fixture
def launch():
    processes = []

    def launch(*arguments):
        processes.append(subprocess.Popen([*FLAWSPOT, *map(str, arguments)]))
        return processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.wait()


def test_parts_go_from_camera_to_plc_page_and_broker_through_every_outage(
    layout_path, parts, broker, open_page, launch, tmp_path
):
    good, another, incomplete = parts
    http, modbus = free_port(), free_port()
    url, plc = f"http://127.0.0.1:{http}/", Mbpoll(modbus)
    (tmp_path / "camera").mkdir()
    config = write_text(
        tmp_path / "station.toml",
        f"[records]\nfolder = 'records'\n[folders.gige]\npath = 'camera'\nsettle = 0.05\n"
        f"[plc]\nport = {modbus}\ndeadline = 60\ntimeout = 60\n[mqtt]\nport = {broker.port}",
    )
    command = ("serve", layout_path, "--port", http, "--config", config)

    def fire(number, photo):
        plc.when(READY)
        plc.write(10, 0x534E, 0x3000 + ord(str(number)))  # "SN0" and the number
        plc.write(0, 1, 0, number)
        plc.when(BUSY)
        (tmp_path / "camera" / f"{number}.jpg").write_bytes(photo)

    def run(number, photo):
        fire(number, photo)
        status = plc.when(DONE)
        assert (status[ECHO], status[RECORD], status[ERROR]) == (number, number, 0)
        plc.write(0, 0, 1)
        plc.write(1, 0)
        return status

    broker.start()
    messages = broker.subscribe()
    station = launch(*command)
    page = open_page(write_text(tmp_path / "blank.html", ""))
    until(lambda: get(url + "health").get("ok"))
    page.goto(url)

    def shows(selector, text):
        expect(page.locator(selector)).to_contain_text(text, timeout=1000 * PATIENCE)

    assert run(1, good)[OK]
    shows("#serial", "SN01")
    shows("#verdict", "OK")

    status = run(2, incomplete)
    name = get(url + "records/2")["reasons"][0]["name"]
    studs = [stud.name for stud in flawspot.load_recipe(layout_path).rules.studs]
    assert (status[OK], status[NG], status[120]) == (0, 1, 1 << studs.index(name))
    shows("#verdict", "NG")
    shows("#picture", name)
    until(lambda: len(messages) == 2)
    assert json.loads(messages[1]) == get(url + "records/2")

    broker.stop()
    shows("#links", "mqtt down")
    assert run(3, another)[OK]
    assert get(url + "health")["ok"]

    station.kill()
    station.wait()
    shows("#verdict", "NO SIGNAL")
    station = launch(*command)
    until(lambda: get(url + "health").get("ok"))
    assert not plc.when(READY)[OK]

    fire(4, good)  # and the PLC drops, to come back with its next part
    until(lambda: get(url + "records/4").get("verdict") == "OK")
    plc.write(0, 0, 0, 5)
    assert [plc.when(DONE)[register] for register in (OK, ERROR, ECHO)] == [0, 1, 4]
    shows("#verdict", "ERROR")

    broker.start()
    until(lambda: json.loads(messages[-1])["id"] == 4)
    published = {(r["serial"], r["verdict"]) for r in map(json.loads, messages)}
    assert published == {("SN01", "OK"), ("SN02", "NG"), ("SN03", "OK"), ("SN04", "ERROR")}
    assert len(get(url + "records")) == 4  # no file was judged again after the restart


def test_an_unplugged_camera_is_a_recorded_error_until_it_is_back(layout_path, parts, tmp_path):
    video, port = tmp_path / "line.avi", free_port()
    write_video(video, [simplejpeg.decode_jpeg(photo) for photo in parts[:2]], rate=10)
    config = write_text(
        tmp_path / "station.toml",
        "[cameras.top]\nsource = 'line.avi'\nloop = true\ntimeout = 60\n"
        f"[plc]\nport = {port}\ndeadline = 60\ntimeout = 60",
    )
    plc = Mbpoll(port)
    with start_station(layout_path, port=0, records=tmp_path / "records", config=config) as station:
        (before,) = simulate_plc(port=port, parts=1, timeout=PATIENCE)
        video.rename(tmp_path / "away")
        until(lambda: not get(station.url + "health")["ok"])
        assert plc.read(READY) == {READY: 0}
        plc.write(0, 1, 0, 2)
        assert [plc.when(DONE)[register] for register in (OK, ERROR, RECORD)] == [0, 1, 2]
        assert "line.avi" in get(station.url + "records/2")["reasons"][0]["message"]
        (tmp_path / "away").rename(video)
        (after,) = simulate_plc(port=port, parts=1, timeout=PATIENCE)
    assert [(cycle.verdict, cycle.record) for cycle in (before, after)] == [("OK", 1), ("OK", 3)]
