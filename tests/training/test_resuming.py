import json
import math
import os
import shutil
import sys

import pytest
from helpers import TINY_YOLO, run_python, write_text

import flawspot
from flawspot.errors import FlawspotError
from flawspot.runtime.modelfile import read_model_file
from flawspot.training import budget, fast_loss, run
from flawspot.training.checkpoint import read_checkpoint
from flawspot.training.trainer import Trainer

SMALL = {"from_scratch": True, "settings": {"batch": 4, "crop": 64, "width": 16}}

# Forks, so that PyTorch loads once. Each child is killed a random time after it saved progress.
KILLS = """import json, os, random, signal, sys, time
from pathlib import Path
import flawspot
from flawspot.runtime.modelfile import read_model_file
from flawspot.training import budget, run
from flawspot.training.checkpoint import read_checkpoint

run.Run._checkpoint_is_due = lambda self: True
budget._VALIDATE_AT = (0.3,)
data, out, options = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3])
checkpoint, chance, reached = Path(f"{out}.checkpoint"), random.Random(0), [0]
for _ in range(3):
    if not (child := os.fork()):
        flawspot.train(data, out=out, resume=True, **options)
        os._exit(0)
    target = reached[-1] + chance.randint(8, 14)
    while not (checkpoint.exists() and read_checkpoint(checkpoint).facts.steps >= target):
        assert os.waitpid(child, os.WNOHANG) == (0, 0)
        time.sleep(0.03)
    time.sleep(chance.uniform(0, 0.05))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    reached.append(read_checkpoint(checkpoint).facts.steps)
    if out.exists():
        read_model_file(out)
"""


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(budget, "_VALIDATE_AT", ())
    monkeypatch.setattr(run.Run, "_checkpoint_is_due", lambda self: True)


def cut_off(monkeypatch, at, data, out, **options):
    step = Trainer.step
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", lambda t, p: step(t, p) if t.steps < at else sys.exit())
        with pytest.raises(SystemExit):
            flawspot.train(data, out=out, **options)


def outcome(path):
    model = read_model_file(path)[0]
    record = model.manifest.training
    return model.weights, record.losses, [(c.step, c.ap) for c in record.checkpoints]


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_run_killed_again_and_again_ends_as_if_it_never_was(few_panels, tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "_VALIDATE_AT", (0.3,))
    options = SMALL | {"steps": 70, "seed": 5}
    done = run_python(KILLS, few_panels, out := tmp_path / "killed", json.dumps(options))
    assert done.returncode == 0, done.stderr
    assert 24 <= read_checkpoint(tmp_path / "killed.checkpoint").facts.steps < 70
    flawspot.train(few_panels, out=out, resume=True)
    flawspot.train(few_panels, out=tmp_path / "whole", **options)
    assert outcome(out) == outcome(tmp_path / "whole")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["killed", "whole"]


def test_a_published_preset_resumes_exactly(few_panels, tmp_path, monkeypatch):
    options = {"preset": "yolov3", "steps": 13, "settings": TINY_YOLO | {"vary_size": True}}
    cut_off(monkeypatch, 4, few_panels, tmp_path / "cut", **options)
    flawspot.train(few_panels, out=tmp_path / "cut", resume=True, **options)
    flawspot.train(few_panels, out=tmp_path / "whole", **options)
    assert outcome(tmp_path / "cut") == outcome(tmp_path / "whole")


def test_a_run_that_replaced_its_own_start_resumes(model_path, few_panels, tmp_path, monkeypatch):
    out = shutil.copy(model_path, tmp_path / "m")
    cut_off(monkeypatch, 2, few_panels, out, init=out, steps=3, settings={"learning_rate": 0.05})
    assert out.read_bytes() != model_path.read_bytes()
    assert flawspot.train(few_panels, out=out, init=out, resume=True).steps == 3
    assert outcome(out)[0] == outcome(model_path)[0]  # so wild a rate cannot beat it


def test_only_the_same_run_is_resumed(few_panels, tmp_path, monkeypatch):
    data, out = shutil.copytree(few_panels, tmp_path / "data"), tmp_path / "m"
    cut_off(monkeypatch, 1, data, out, steps=9, **SMALL)
    saved = (checkpoint := tmp_path / "m.checkpoint").read_bytes()

    def refused(cause, **options):
        with pytest.raises(FlawspotError, match=cause):
            flawspot.train(data, out=out, resume=True, **options)

    refused("seed = 0, not 1", seed=1)
    refused("batch = 4, not 8", settings={"batch": 8})
    write_text(data / "labels" / "panel_001.txt", "0 0.5 0.5 0.1 0.1")
    refused("labels or split are not those")
    cut_off(monkeypatch, 0, data, out, steps=9, **SMALL)  # --resume was forgotten
    assert (tmp_path / "m.checkpoint.bak").read_bytes() == saved
    checkpoint.write_bytes(saved[:-9])
    refused("m.checkpoint: is damaged")
    checkpoint.replace(out)
    refused("its run has ended")


def test_a_loss_that_turns_nan_leaves_the_last_good_model(few_panels, tmp_path, monkeypatch):
    loss = fast_loss.FastObjective.__call__
    monkeypatch.setattr(
        fast_loss.FastObjective,
        "__call__",
        lambda *a: loss(*a) * (math.nan if a[-1].progress >= 0.5 else 1),
    )
    with pytest.raises(FlawspotError, match="broke down at step 5"):
        flawspot.train(few_panels, out=tmp_path / "m", steps=10, **SMALL)
    model = flawspot.load_model(tmp_path / "m")
    assert model.manifest.training.steps == 5
    assert len(model.detect(few_panels / "images" / "panel_001.jpg", 0))


@pytest.mark.skipif(os.name == "nt", reason="it needs a limit on the size of files")
def test_a_full_disk_costs_no_file(model_path, few_panels, tmp_path, monkeypatch):
    import resource

    out = shutil.copy(model_path, tmp_path / "m")
    cut_off(monkeypatch, 2, few_panels, out, steps=4, **SMALL)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, usual[1]))
    try:
        with pytest.raises(FlawspotError, match="checkpoint: cannot be written"):
            flawspot.train(few_panels, out=out, resume=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert flawspot.train(few_panels, out=out, resume=True).steps == 4
