"""What only a GPU can show. Where there is one, every other test that trains uses it too."""

import numpy as np
import pytest
import torch

import flawspot
from flawspot.runtime.modelfile import read_model_file
from flawspot.training import hardware, optimiser, run, trainer

needs_gpu = pytest.mark.skipif(not hardware.has_gpu(), reason="there is no GPU")


def trained(data, out, steps, **settings):
    flawspot.train(data, out=out, steps=steps, from_scratch=True, settings=settings)
    return read_model_file(out)[0]


@needs_gpu
def test_recording_changes_no_weight(few_panels, tmp_path, monkeypatch):
    recordings = []

    def noted(work, *examples):
        recordings.append(work)
        return hardware.recorded(work, *examples)

    weights = []
    for record in (noted, lambda work, *_: work):
        for module in (trainer, optimiser):
            monkeypatch.setattr(module, "recorded", record)
        weights.append(trained(few_panels, tmp_path / "model", 30).weights)
    assert len(recordings) == 2
    assert weights[0] == weights[1]


@needs_gpu
def test_a_gpu_starts_as_the_processor_does(few_panels, tmp_path, monkeypatch):
    settings = {"precision": "f32", "rearrange": False, "poor_light": 0, "learning_rate": 1e-5}
    on_gpu = trained(few_panels, tmp_path / "gpu", 15, **settings)
    monkeypatch.setattr(run, "choose_device", lambda: torch.device("cpu"))
    on_cpu = trained(few_panels, tmp_path / "cpu", 15, **settings)
    losses = (model.manifest.training.losses for model in (on_gpu, on_cpu))
    np.testing.assert_allclose(*losses, rtol=0.05)


@pytest.mark.parametrize(("card", "used"), [((6, 1), "cpu"), ((7, 5), "cuda"), ((12, 1), "cuda")])
def test_a_card_too_old_for_pytorch_is_passed_over(monkeypatch, card, used):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: card)
    assert hardware.choose_device().type == used
