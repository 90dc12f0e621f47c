from functools import partial
from types import SimpleNamespace

import pytest
from station.links.standins import until

import flawspot
from flawspot.cli.main import main
from flawspot.errors import FlawspotError


def test_the_demo_leaves_pictures_a_report_and_a_recipe(tmp_path, capsys, monkeypatch):
    # A length in steps, so that what is learnt does not depend on the machine's speed.
    monkeypatch.setattr("flawspot.api.demo.train", partial(flawspot.train, steps=350))
    assert main(["demo", "--out", str(tmp_path), "--minutes", "10"]) == 0
    assert "generated" in (printed := capsys.readouterr().out)
    assert "NG: " in printed.splitlines()[-1]
    assert " is missing at " in printed.splitlines()[-1]
    assert len(list((tmp_path / "inspected").iterdir())) == 25
    assert (tmp_path / "report.html").stat().st_size > 10_000
    assert (tmp_path / "overview.jpg").exists()
    assert not flawspot.load_recipe(tmp_path / "panel.toml").model.manifest.training.pretrained


def test_the_demo_does_not_write_among_a_users_files(tmp_path):
    (tmp_path / "report.html").touch()
    with pytest.raises(FlawspotError, match="not empty"):
        flawspot.demo(out=tmp_path)


def test_the_demo_gives_its_result_and_then_runs_a_line(layout_path, edited, tmp_path, monkeypatch):
    edited(layout_path).rename(tmp_path / "panel.toml")
    trained, events = SimpleNamespace(folder=tmp_path), []

    def watch(station):
        def judged():
            records = station.line.records_after(0, 1000)
            return {"OK", "NG"} <= {record["verdict"] for record in records} and records

        events.append(until(judged)[0]["serial"])

    monkeypatch.setattr("flawspot.api.demo._train_and_inspect", lambda *_: trained)
    monkeypatch.setattr("flawspot.api.demoline._SECONDS_A_PART", 0)
    monkeypatch.setattr("flawspot.api.serve.open_browser", lambda url: events.append("browser"))
    monkeypatch.setattr("flawspot.api.serve.Station.wait", watch)
    flawspot.demo(out=tmp_path, serve=True, on_result=events.append)
    assert events == [trained, "browser", "DEMO-1"]
