import os
from pathlib import Path

import pytest
from hypothesis import settings

import flawspot
from flawspot.synthetic.folders import write_labelled, write_photos

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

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
        panels / "data", out=panels / "panel.flawspot", steps=500, from_scratch=True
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
