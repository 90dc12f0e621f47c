"""Changing a recipe, master checks, drift and metrics."""

import re
from datetime import datetime

import cv2
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from station.links.standins import until

import flawspot
from flawspot.images import read_image
from flawspot.station import drift
from flawspot.station.contract import Part
from flawspot.station.settings import ShiftSettings

BY = {"by": "engineer 1"}


def test_a_recipe_goes_live_only_on_request_and_a_broken_one_never(serve, recipe, photos):
    client, text = serve(), recipe.read_text()
    old = client.inspect(photos.incomplete)
    recipe.write_text(text.replace("optional = false", "optionl = true"))
    assert client.request("POST", "/recipes/panel/reload", {"by": " "})[0] == 422
    status, answer = client.request("POST", "/recipes/panel/reload", BY)
    assert (status, "optionl: unknown key" in answer["error"]) == (422, True)
    assert client.health()["ok"]
    assert answer["error"] in client.health()["notices"]

    name = old["reasons"][0]["name"]
    recipe.write_text(re.sub(f'("{name}".*)false', r"\1true", text))
    assert client.line.recipes.edited() == ["panel"]
    assert client.inspect(photos.incomplete)["recipe_digest"] == old["recipe_digest"]
    digest = client.post("/recipes/panel/reload", BY)["digest"]
    new = client.inspect(photos.incomplete)
    assert (old["verdict"], new["verdict"], new["recipe_digest"]) == ("NG", "OK", digest)
    assert client.get(f"/records/{old['id']}") == old
    assert answer["error"] not in client.health()["notices"]
    assert [(event["kind"], event["by"]) for event in client.get("/events")[:2]] == [
        ("recipe", "engineer 1"),
        ("recipe-refused", "engineer 1"),
    ]


def test_a_master_that_passes_holds_the_recipe_also_across_a_restart(serve, photos):
    client = serve()
    client.post("/master", {"next": True}, "PUT")
    assert client.inspect(b"")["master"]  # it proves nothing, so the master is awaited still
    master = client.inspect(photos.good)
    assert (master["master"], master["verdict"]) == (True, "ERROR")
    assert client.inspect(photos.good)["causes"] == ["held"]
    client = serve()
    assert client.health()["problems"] == ["panel is held, since it failed its master check"]
    assert client.inspect(b"", master=True)["verdict"] == "ERROR"
    assert not client.health()["ok"]
    assert client.inspect(photos.marked, master=True)["verdict"] == "NG"
    assert client.inspect(photos.good)["verdict"] == "OK"
    assert client.get("/charts/pareto") == {
        "counts": {"OK": 1, "NG": 0, "ERROR": 1, "yield": 0.5},
        "causes": [{"cause": "held", "parts": 1}],
    }


def test_a_hold_that_found_the_disk_full_is_recorded_later(serve, photos, monkeypatch):
    client = serve()

    def full():
        raise flawspot.FlawspotError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(client.line.store, "writing", full)
        assert client.inspect(photos.good, master=True)["id"] is None
    until(client.line.can_judge)
    assert serve().inspect(photos.good)["causes"] == ["held"]


def test_each_shift_can_require_a_master_that_shows_its_known_fault(
    serve, recipe, photos, monkeypatch
):
    stud = flawspot.load_recipe(recipe).inspect(photos.incomplete).reasons[0].name
    client = serve(f'[shifts]\nmaster = "require"\nmaster_shows.panel = ["{stud} missing"]')
    monkeypatch.setattr(ShiftSettings, "began", lambda self, now: 0)
    assert client.inspect(photos.good)["verdict"] == "ERROR"
    wrong = client.inspect(photos.marked, master=True)
    assert f"did not find {stud} missing" in wrong["reasons"][-1]["message"]
    client.inspect(photos.incomplete, master=True)
    assert client.inspect(photos.good)["verdict"] == "OK"

    next_shift = datetime.fromisoformat(client.get("/status")["time"]).timestamp()
    monkeypatch.setattr(ShiftSettings, "began", lambda self, now: next_shift)
    assert client.inspect(photos.good)["verdict"] == "ERROR"
    client.post("/recipes/panel/release", BY)
    assert client.inspect(photos.good)["verdict"] == "OK"
    assert client.get("/events")[0]["by"] == "engineer 1"


@pytest.mark.parametrize(
    ("now", "began"), [("02T05:59", "01T22:30"), ("02T06:00", "02T06:00"), ("02T23:00", "02T22:30")]
)
def test_a_shift_runs_past_midnight(now, began):
    now, began = (datetime.fromisoformat(f"2027-03-{text}").timestamp() for text in (now, began))
    assert ShiftSettings(starts=["22:30", "6:00"]).began(now) == began


def test_drift_is_noticed_while_parts_still_pass(serve, recipe, photos, monkeypatch):
    monkeypatch.setattr(drift, "WINDOW", 3)
    monkeypatch.setattr(drift, "_REST", 0)
    # Just above the score of a defect, so that the marked part is a narrow OK.
    text = re.sub(r"threshold = [\d.]+  # NG", "threshold = 0.99  # NG", recipe.read_text())
    score = (loaded := flawspot.load_recipe(recipe)).inspect(photos.marked).reasons[0].score
    recipe.write_text(text.replace("threshold = 0.99", f"threshold = {score + 0.001}"))
    client, good = serve(), read_image(photos.good)

    def drifted(pixels):
        verdicts = {client.line.judge(Part(lambda: pixels, "x")).inspection.verdict for _ in "abc"}
        assert "ERROR" not in verdicts
        return lambda: client.health()["recipes"][0]["drift"]

    blurred = (cv2.GaussianBlur(good, (0, 0), sigma) for sigma in np.arange(2, 0, -0.2))
    softest = next(pixels for pixels in blurred if loaded.inspect(pixels).verdict != "ERROR")
    drifted(good)
    until(lambda: client.line.history.query("SELECT 1 FROM versions WHERE usual_scores NOTNULL"))
    assert client.health()["recipes"][0]["drift"] == []
    client = serve()  # the usual scores are remembered
    for measure, pixels in [
        ("scores", read_image(photos.marked)),
        ("brightness", (good * 0.6).astype(np.uint8)),
        ("sharpness", softest),
    ]:
        now = drifted(pixels)
        until(lambda now=now, measure=measure: measure in now())
        assert any(measure in notice for notice in client.health()["notices"])
    now = drifted(good)
    until(lambda: not now())


def test_a_name_cannot_act_in_the_log(serve, records):
    serve().post("/recipes/panel/release", {"by": "a\nINFO b\x1b[2J\x08\x9b傷"})
    log = (records / "station.log").read_text(encoding="utf-8")
    assert "(a\n\tINFO b\\x1b[2J\\x08\\x9b傷)" in log


def test_prometheus_can_read_the_metrics(serve, photos):
    client = serve()
    for image in (photos.good, photos.good, photos.marked):
        client.inspect(image)
    client.inspect(photos.marked, master=True)
    client.inspect(photos.good, recipe="a name from outside")
    families = text_string_to_metric_families(client.get("/metrics").decode())
    values = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    parts = {key[1:]: value for key, value in values.items() if key[0] == "flawspot_parts_total"}
    assert parts == {
        ("panel", "OK"): 2,
        ("panel", "NG"): 1,
        ("panel", "ERROR"): 0,
        ("", "ERROR"): 1,
    }
    assert (values["flawspot_verdict_seconds_count",], values["flawspot_healthy",]) == (5, 1)
