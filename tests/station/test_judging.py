"""A part that was not judged and recorded is never OK."""

import json
import os
import shutil
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import cv2
import numpy as np
import pytest
from station.links.standins import PATIENCE, until

import flawspot
from flawspot.errors import FlawspotError, ImageError
from flawspot.images import read_image
from flawspot.labelling.photos import encode
from flawspot.station.contract import Part
from flawspot.station.web import shapes


def test_the_answer_is_that_of_inspect_and_of_the_record(serve, recipe, records, photos):
    client, loaded = serve(), flawspot.load_recipe(recipe)
    deep = encode(read_image(photos.good).astype(np.uint16) * 257, ".png")
    for image in (photos.good, photos.marked, photos.incomplete, deep, photos.good[:2000]):
        answer = client.inspect(image, serial="傷 &=1")
        assert answer.items() >= json.loads(json.dumps(loaded.inspect(image).to_json())).items()
        assert client.get(f"/records/{answer['id']}") == answer
        assert client.get(f"/records/{answer['id']}/image") == image
        assert (records / answer["image_file"]).read_bytes() == image
        assert (answer["serial"], answer["recipe"]) == ("傷 &=1", "panel")
        assert answer["model_sha256"] == loaded.model.sha256
        assert answer["recipe_digest"] == loaded.rules.digest()
        assert abs(datetime.fromisoformat(answer["time"]).timestamp() - time.time()) < 600
        assert answer["timings_ms"]["total"] >= answer["timings_ms"]["decode"] > 0
        shapes.Record.model_validate(answer)
    assert client.inspect(b"")["verdict"] == "ERROR"
    shapes.Health.model_validate(client.health())
    for id in (7, 0, -1, 10**30):
        assert client.request("GET", f"/records/{id}")[0] == 404
    assert client.request("POST", "/inspect", photos.good, recipy="x") == (
        422,
        {"error": "recipy: unknown key"},
    )


def test_a_serial_number_is_kept_exactly_or_refused(serve, photos):
    client = serve()
    for query, cause in [("serial=%E41", "not UTF-8"), ("serial=1&serial=2", "given twice")]:
        with closing(client.connect()) as connection:
            connection.request("POST", f"/inspect?{query}", photos.good)
            answer = connection.getresponse()
            assert (answer.status, cause in json.load(answer)["error"]) == (422, True)


def test_of_several_recipes_one_must_be_chosen(serve, recipe, photos):
    client = serve(recipes=[recipe, shutil.copy(recipe, recipe.with_name("other.toml"))])
    assert client.inspect(photos.good, recipe="other")["verdict"] == "OK"
    for query, cause in [({}, "no recipe was chosen"), ({"recipe": "x"}, "no recipe 'x'")]:
        answer = client.inspect(photos.good, **query)
        assert (answer["verdict"], answer["recipe"]) == ("ERROR", None)
        assert cause in answer["reasons"][0]["message"]
        assert client.get(f"/records/{answer['id']}/image") == photos.good


def test_every_failure_on_the_way_is_a_recorded_error(serve, photos, monkeypatch):
    client = serve()

    def verdict(capture, **more):
        outcome = client.line.judge(Part(capture, "camera", "caf\udce9.jpg", **more))
        record = client.get(f"/records/{outcome.id}")
        assert record["verdict"] == outcome.inspection.verdict
        return record["verdict"], *record["causes"]

    def lost():
        raise ImageError("the camera is lost")

    def good():
        return photos.good

    assert verdict(good, serial="\udce9\0") == ("OK",)
    assert verdict(lost) == ("ERROR", "no picture")
    assert verdict(lambda: None) == ("ERROR", "unreadable image")
    assert verdict(lambda: np.zeros((320, 480), np.uint8)) == ("ERROR", "unfit image")
    assert verdict(good, deadline=time.monotonic() - 1) == ("ERROR", "too late")
    monkeypatch.setattr(flawspot.Recipe, "examine", lambda *_: 1 / 0)
    assert verdict(good) == ("ERROR", "internal fault")


def test_a_verdict_that_is_late_for_the_line_is_turned_to_error(serve, photos, monkeypatch):
    client = serve()
    first = client.inspect(photos.good)
    for _ in range(2):
        client.line.overrule_late(first["id"], "the PLC did not read it")
    latest = client.get("/status")["latest"]
    assert (latest["verdict"], len(latest["reasons"])) == ("ERROR", 1)

    part, add = Part(lambda: photos.good, "plc", deadline=float("inf")), client.line.store.add

    def slow_flush(*arguments):
        vars(part)["deadline"] = 0
        return add(*arguments)

    monkeypatch.setattr(client.line.store, "add", slow_flush)
    assert client.line.judge(part).inspection.verdict == "ERROR"
    assert client.get("/charts/pareto") == {
        "counts": {"OK": 0, "NG": 0, "ERROR": 2, "yield": 0},
        "causes": [{"cause": "too late", "parts": 2}],
    }


@pytest.mark.parametrize("frames", ["png", "jpeg"])
def test_a_cameras_frame_is_kept_as_it_was_judged(serve, recipe, records, photos, frames):
    client = serve(f'records.frames = "{frames}"')
    pixels = cv2.add(read_image(photos.marked), (6, 0, 0, 0))
    outcome = client.line.judge(Part(lambda: pixels, "camera"))
    stored = records / client.get(f"/records/{outcome.id}")["image_file"]
    assert outcome.inspection.reasons
    assert flawspot.load_recipe(recipe).inspect(stored).reasons == outcome.inspection.reasons
    assert np.array_equal(read_image(stored), pixels) == (frames == "png")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_image_and_its_folders_are_synced_before_the_record(
    serve, records, photos, monkeypatch
):
    client, synced, fsync = serve(), {}, os.fsync

    def watched(descriptor):
        fsync(descriptor)
        synced[os.readlink(f"/proc/self/fd/{descriptor}")] = client.line.records_after(0, 1)  # noqa: PTH115

    monkeypatch.setattr(os, "fsync", watched)
    image = records / client.inspect(photos.good)["image_file"]
    assert synced == {str(path): [] for path in (image, *image.parents[:4])}
    with client.line.store.writing() as database:
        assert database.execute("PRAGMA synchronous").fetchone() == (2,)


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be deleted")
@pytest.mark.parametrize("file", ["records.sqlite", "records.sqlite-wal"])
def test_no_part_passes_once_the_database_is_deleted(serve, records, photos, file):
    client = serve()
    (records / file).unlink()
    answer = client.inspect(photos.good)
    assert (answer["id"], answer["verdict"]) == (None, "ERROR")
    assert not client.health()["ok"]
    assert not list(records.rglob("*.jpg"))


def test_without_room_for_its_image_a_file_is_left_to_be_judged_again(serve, records, photos):
    client = serve()
    (records / "images").write_text("in the way")
    assert client.inspect(photos.good)["causes"] == ["not recorded"]
    part = Part(lambda: photos.good, "folder", once="a\udce9.jpg")
    assert client.line.judge(part).id is None
    assert not client.line.can_judge()
    assert not client.line.has_judged(part.once)
    (records / "images").unlink()
    until(client.line.can_judge)
    assert client.line.judge(part).inspection.verdict == "OK"
    client.line.set_bookmark("mqtt", 2)

    line = serve().line
    assert (line.has_judged(part.once), line.has_judged("b.jpg")) == (True, False)
    assert (line.bookmark("mqtt"), line.bookmark("other")) == (2, 0)
    assert [record["verdict"] for record in line.records_after(0, 9)] == ["ERROR", "OK"]


def test_a_station_that_hangs_says_so(serve, photos, monkeypatch):
    client, flushed = serve(), threading.Event()
    monkeypatch.setattr("flawspot.station.judging._STUCK_SECONDS", 0)
    monkeypatch.setattr("flawspot.station.condition._SLOW_SECONDS", 0)
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.wait(PATIENCE))
    with ThreadPoolExecutor() as pool:
        pool.submit(client.inspect, photos.good)
        until(lambda: not client.line.can_judge())
        assert "hangs" in client.health()["problems"][0]
        until(lambda: client.get("/status")["waiting"])
        flushed.set()
    assert client.health()["ok"]


def test_parts_that_come_together_each_get_their_own_verdict_and_record(serve, photos):
    client, kinds = serve(), [(photos.good, "OK"), (photos.marked, "NG"), (b"x", "ERROR")]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: client.inspect(kinds[n % 3][0], serial=n), range(24)))
    for number, answer in enumerate(answers):
        assert (answer["serial"], answer["verdict"]) == (str(number), kinds[number % 3][1])
    assert client.line.records_after(0, 99) == sorted(answers, key=lambda answer: answer["id"])


def test_a_database_of_another_schema_or_program_is_left_alone(serve, records):
    serve().stop()
    path = records / "records.sqlite"
    for change, message in [
        ("PRAGMA user_version = 2", "has schema 2.*upgrade flawspot"),
        ("PRAGMA application_id = 0", "is not a flawspot station's database"),
    ]:
        with closing(sqlite3.connect(path)) as database:
            database.execute(change)
        before = path.read_bytes()
        with pytest.raises(FlawspotError, match=message):
            serve()
        assert path.read_bytes() == before
