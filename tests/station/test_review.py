"""Improving from mistakes: reviews, their export for training, and replay."""

import io
import json
import re
import shutil
import zipfile

import numpy as np
import pytest

import flawspot
from flawspot.cli.main import main
from flawspot.datasets.loading import load_dataset
from flawspot.errors import FlawspotError

DENT = {"label": "dent", "box": [200, 150, 230.5, 180]}


def proposed(client, record):
    return client.get(f"/records/{record['id']}/proposal")["boxes"]


def test_a_review_keeps_the_stations_verdict_and_earlier_reviews(serve, photos):
    client = serve()
    record, other = client.inspect(photos.good), client.inspect(photos.marked)
    assert client.review(record, "OK")[0] == 200
    assert client.review(record, "NG", reviewer=" reviewer 2 ", note="a crack") == (
        200,
        {**record, "reviewed": "NG"},
    )
    reviews = client.get(f"/records/{record['id']}/reviews")
    assert [(r["reviewer"], r["verdict"], r["note"]) for r in reviews] == [
        ("reviewer 1", "OK", ""),
        ("reviewer 2", "NG", "a crack"),
    ]
    for state, found in {"escape": record, "overruled": record, "open": other}.items():
        assert [r["id"] for r in client.get("/records", review=state)] == [found["id"]]

    studs = proposed(client, record)
    for verdict, boxes, more, message in [
        ("OK", None, {"reviewer": " "}, "reviewer"),
        ("OK", None, {"note": "\ud800"}, "note"),
        ("NG", studs, {}, "box its defect"),
        ("OK", studs[1:], {}, "1 more of 'stud'"),
        ("ERROR", [], {}, "not for training"),
        ("NG", [{"label": "dent", "box": [1, 1, 9999, 9]}], {}, "outside the picture"),
    ]:
        status, answer = client.review(record, verdict, boxes, **more)
        assert status == 422
        assert message in answer["error"]
    assert client.get(f"/records/{record['id']}/reviews") == reviews
    assert client.review({"id": 99}, "OK")[0] == 404


def test_reviewed_parts_export_as_data_that_training_reads(
    serve, photos, records, tmp_path, capsys
):
    client = serve()
    escape, good, marked, incomplete = map(client.inspect, vars(photos).values())
    assert client.request("GET", "/reviewed.zip")[0] == 422
    client.review(escape, "OK", proposed(client, escape))
    client.review(escape, "NG", [*proposed(client, escape), DENT])
    client.review(marked, "NG")
    for record in (good, incomplete):
        client.review(record, record["verdict"], proposed(client, record))
    client.inspect(photos.marked)

    zipfile.ZipFile(io.BytesIO(client.get("/reviewed.zip"))).extractall(tmp_path / "zip")
    command = ["records", str(records), "--reviewed", str(tmp_path / "data"), "--json"]
    for _ in range(2):
        assert main([*command, "--csv", str(tmp_path / "all.csv")]) == 0
        assert json.loads(capsys.readouterr().out)["reviewed"] == {
            "parts": 3,
            "skipped": [{"id": marked["id"], "reason": "its review keeps it out of training"}],
        }
    assert len((tmp_path / "all.csv").read_text(encoding="utf-8").splitlines()) == 6
    for data in (tmp_path / "zip/reviewed", tmp_path / "data"):
        samples = {sample.path.read_bytes(): sample for sample in load_dataset(data).samples}
        assert {image: sample.labels for image, sample in samples.items()} == {
            photos.good: ("stud",) * 7 + ("dent",),
            photos.also_good: ("stud",) * 7,
            photos.incomplete: ("stud",) * 6,
        }
        assert np.allclose(samples[photos.good].boxes[-1], DENT["box"])


def test_replay_lists_what_would_change_and_what_it_skipped(serve, recipe, records, photos, capsys):
    client = serve("records.ok_images = false")
    unkept, escaping, steady, damaged, empty = (
        client.inspect(image, serial="P1")
        for image in (photos.good, photos.marked, photos.incomplete, photos.marked, b"")
    )
    client.review(escaping, "NG")
    client.line.overrule_late(steady["id"], "the PLC did not read it")
    (records / damaged["image_file"]).write_bytes(photos.good)
    assert flawspot.replay(recipe, records=records).changed == []

    lenient = recipe.with_name("new.toml")
    lenient.write_text(
        re.sub(r"threshold = [\d.]+  # NG", "threshold = 0.99 #", recipe.read_text())
    )
    assert main(["replay", str(lenient), "--records", str(records), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["replayed"] == 2
    assert [(c["id"], c["was"], c["now"], c["truth"]) for c in result["changed"]] == [
        (escaping["id"], "NG", "OK", "NG")
    ]
    assert result["known"] == {"NG": {"parts": 1, "passed_before": 0, "passed_now": 1}}
    skipped = {each["id"]: each["reason"] for each in result["skipped"]}
    assert skipped.pop(unkept["id"]) == "its image was not kept"
    assert "has changed since" in skipped.pop(damaged["id"])
    assert skipped == {empty["id"]: "no recipe judged it: unreadable image"}
    main(["replay", str(lenient), "--records", str(records)])
    assert "NG    -> OK    record 2 P1 (known to be NG)" in capsys.readouterr().out
    assert flawspot.replay(lenient, records=records, until="2001-01-01").replayed == 0

    client = serve(recipes=shutil.copy(recipe, recipe.with_name("door.toml")))
    client.inspect(photos.marked)
    client.stop()
    with pytest.raises(FlawspotError, match="--of: door, panel"):
        flawspot.replay(lenient, records=records)
    of_door = flawspot.replay(lenient, records=records, of="door")
    assert (len(of_door.changed), of_door.other_recipes) == (1, {"panel": 5})
    with pytest.raises(FlawspotError, match="holds no station's records"):
        flawspot.replay(lenient, records=records.parent)
