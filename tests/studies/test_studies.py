import csv
import json
import shutil

import numpy as np
import pytest
from helpers import TINY_YOLO, write_text
from scipy.stats import ttest_ind

import flawspot
from flawspot.cli.main import main
from flawspot.errors import FlawspotError
from flawspot.studies import trials
from flawspot.studies.designs import STAMPING, STUDS
from flawspot.studies.summary import judge, least_difference
from flawspot.training.presets import load_config

HOSTILE = "=<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def data(few_panels, tmp_path_factory):
    folder = shutil.copytree(few_panels, tmp_path_factory.mktemp("study") / "data")
    write_text(folder / "classes.txt", f"{HOSTILE}\ndent\nstud")
    return folder


def test_each_row_differs_from_its_base_by_its_own_changes():
    def differences(design):
        full = load_config(design.preset, None, {})
        base, *rows = (design.config(row, full) for row in design.rows)
        assert rows[-1] == full
        return base, [{key for key, value in row if value != getattr(base, key)} for row in rows]

    base, rows = differences(STAMPING)
    assert rows[:3] == [{"cbam"}, {"box_loss", "objectness_loss"}, {"fourth_scale"}]
    assert (len(rows), base.optimiser, base.anchor_method) == (4, "adam", "kmeans++")
    base, rows = differences(STUDS)
    s, k, f = {"size", "fourth_scale"}, {"anchor_method"}, {"objectness_loss", "class_loss"}
    assert rows == [s, k, f, s | k, s | f, s | k | f]
    assert (base.size, base.box_weight, base.background_weight) == (416, 5, 0.5)


def test_the_least_difference_is_where_a_t_test_turns():
    a, b = np.array([0.5, 0.52, 0.55]), np.array([0.49, 0.53, 0.55])
    least = least_difference([a.tolist(), b.tolist()], 3, 3)
    assert ttest_ind(a, b - b.mean() + a.mean() + least).pvalue == pytest.approx(0.05)


def test_findings():
    base, *rows = everything = [[0.50, 0.52], [0.60, 0.61], [0.53, 0.54], [0.40, 0.42], [0.9]]
    expected = ["better", "within the spread", "worse", "unknown: one seed"]
    assert [judge(row, base, everything) for row in rows] == expected


def test_a_study_resumes_and_reports(data, tmp_path, monkeypatch, open_page):
    options = {"study": "studs", "out": tmp_path, "seeds": 1, "steps": 2, "settings": TINY_YOLO}
    run, ran = trials.Trial.run, []

    def interrupted_once(trial):
        ran.append(trial.row.name)
        if len(ran) == 3:
            raise KeyboardInterrupt
        return run(trial)

    monkeypatch.setattr(trials.Trial, "run", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        flawspot.ablate(data, **options)
    result = flawspot.ablate(data, other_detectors=True, **options)
    names = [row.name for row in STUDS.rows + STUDS.rivals]
    assert ran == names[:3] + names[2:]
    assert [row.row.name for row in result.rows] == names
    assert all(row.first.operations > 0 < row.milliseconds for row in result.rows)

    table = list(csv.reader(result.csv.read_text("utf-8-sig").splitlines()))
    assert len(table) == 10
    assert f"ap50 {HOSTILE}" in table[0]
    assert not any(cell[:1] in tuple("=+-@") for line in table for cell in line)
    page = open_page(result.report)
    assert page.locator("#results tr").count() == 10
    assert HOSTILE in page.locator("#classes").inner_text()

    with pytest.raises(FlawspotError, match=r"differs in steps \(2, not 3\)"):
        flawspot.ablate(data, **options | {"steps": 3})
    with pytest.raises(FlawspotError, match="not empty and not a study"):
        flawspot.ablate(data, **options | {"out": data})
    with pytest.raises(FlawspotError, match="change F switches it"):
        flawspot.ablate(data, **options | {"settings": {"class_loss": "cross-entropy"}})


def test_the_command_runs_rows_side_by_side(panels, tmp_path, capsys):
    words = f"--study stamping --seeds 2 --jobs 2 --steps 1 --json --out {tmp_path}".split()
    words += [f"--set={key}={value}" for key, value in TINY_YOLO.items()]
    assert main(["ablate", str(panels / "data"), *words]) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [len(row["ap50_by_seed"]) for row in rows] == [2] * 5
    assert rows[0]["parameters"] == rows[2]["parameters"] < rows[1]["parameters"]
    assert "test images" in (tmp_path / "report.html").read_text()


def test_anchors_and_their_report(data, tmp_path, capsys, open_page):
    words = ["anchors", str(data), "--method", "kmedians", "-k", "4", "--json"]
    assert main([*words, "--report", str(tmp_path / "a.html")]) == 0
    result = json.loads(capsys.readouterr().out)
    assert len(result["anchors"]) == 4
    assert np.abs(np.subtract(result["anchors"], 21)).max(axis=1).min() < 0.5  # the studs
    assert 0.7 < result["mean_iou"] < 1
    page = open_page(tmp_path / "a.html")
    assert (page.locator("#methods tr").count(), page.locator("img").count()) == (7, 15)
    with pytest.raises(FlawspotError, match="too few for 64 anchors"):
        flawspot.anchors(data, k=64)
