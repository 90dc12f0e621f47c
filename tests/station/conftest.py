import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import simplejpeg
from helpers import write_text
from station.client import Client

import flawspot
from flawspot.api.serve import start_station
from flawspot.synthetic.panels import make_panel


@pytest.fixture(scope="session")
def photos(layout_path):
    """Encoded photos on which the briefly trained model is right."""
    recipe, random = flawspot.load_recipe(layout_path), np.random.default_rng(71)

    def photo(defects, missing):
        for _ in range(100):
            jpeg = simplejpeg.encode_jpeg(make_panel(random, defects, missing).pixels, quality=92)
            kinds = [reason.kind for reason in recipe.inspect(jpeg).reasons]
            if kinds == ["missing"] * missing + ["defect"] * defects:
                return jpeg
        pytest.fail("the model is wrong on every panel")

    return SimpleNamespace(
        good=photo(0, 0), also_good=photo(0, 0), marked=photo(1, 0), incomplete=photo(0, 1)
    )


@pytest.fixture
def recipe(layout_path, model_path, tmp_path):
    """A copy that a test may edit."""
    shutil.copy(model_path, tmp_path)
    return shutil.copyfile(layout_path, tmp_path / "panel.toml")


@pytest.fixture
def records(tmp_path):
    return tmp_path / "records"


@pytest.fixture
def serve(recipe, records, tmp_path, monkeypatch):
    """Starts a station with the given settings, and ends the one before it."""
    monkeypatch.delenv("FLAWSPOT_TOKEN", raising=False)
    with ExitStack() as stack:

        def serve(settings="", recipes=recipe, port=0):
            stack.close()
            config = write_text(tmp_path / "station.toml", settings)
            station = stack.enter_context(
                start_station(recipes, port=port, records=records, config=config)
            )
            return Client(station.url, station.line, stack.close)

        yield serve
