import os
import shutil
from pathlib import Path

import pytest
from helpers import program
from hypothesis import settings
from playwright.sync_api import sync_playwright

import flawspot
from flawspot.synthetic.folders import write_labelled, write_photos

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run two at a time, and idle threads spin

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def panels(tmp_path_factory):
    """Generated panels: labelled ones in `data`, and fresh ones in `good` and `bad`."""
    folder = tmp_path_factory.mktemp("panels")
    write_labelled(folder / "data", 100, seed=11)
    write_photos(folder / "good", "good", 6, defects=0, seed=12)
    write_photos(folder / "bad", "bad", 6, defects=3, seed=13)
    return folder


@pytest.fixture(scope="session")
def few_panels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    write_labelled(folder, 15, seed=14)
    return folder


@pytest.fixture(scope="session")
def training(panels):
    return flawspot.train(
        panels / "data", out=panels / "panel.flawspot", steps=800, from_scratch=True
    )


@pytest.fixture(scope="session")
def model_path(training):
    return training.model


@pytest.fixture(scope="session")
def model(model_path):
    return flawspot.load_model(model_path)


@pytest.fixture(scope="session")
def recipe_path(model_path, panels):
    return flawspot.teach(
        model_path, panels / "good", out=panels / "panel.toml", ignore="stud"
    ).recipe


@pytest.fixture(scope="session")
def good_photo(recipe_path, panels):
    """One on which the briefly trained model raises no false alarm."""
    results = flawspot.inspect(recipe_path, panels / "good")
    return next(Path(result.image) for result in results if result.verdict == "OK")


@pytest.fixture(scope="session")
def layout_path(model_path, panels):
    """A recipe that checks studs and defects together."""
    out = panels / "layout.toml"
    return flawspot.teach(model_path, panels / "good", out=out, expect="stud").recipe


@pytest.fixture
def edited(model_path, tmp_path):
    """Gives a copy of a recipe with some text replaced, and more added at its end."""

    def edit(recipe, *replacements, end=""):
        text = recipe.read_text()
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new, 1)
        shutil.copy(model_path, tmp_path)
        (tmp_path / "edited.toml").write_text(f"{text}\n{end}", encoding="utf-8")
        return tmp_path / "edited.toml"

    return edit


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def open_page():
    """Opens a report in Chromium, and checks that it loads nothing and shows every picture."""
    chromium = program("chromium")

    def show(report):
        page, requests = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    with sync_playwright() as playwright:
        yield show


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log file names that are not UTF-8, which xdist cannot send between processes."""
    report = yield
    report.sections = [(k, v.encode(errors="replace").decode()) for k, v in report.sections]
    return report
