import copy

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import noise

from flawspot.runtime.backends import OpenVinoBackend
from flawspot.runtime.manifest import FastSpec, YoloSpec
from flawspot.training.export import to_onnx
from flawspot.training.networks.channels import channel_groups, cut_to
from flawspot.training.networks.network import Network
from flawspot.training.networks.pruning import prune, thinned
from flawspot.training.networks.quantising import RoundedConv, quantised
from flawspot.training.teacher import Teacher, _cells_at

IMAGES = torch.from_numpy(np.stack([noise(seed, 96, 96) for seed in range(8)]))


def network(strides=(8, 16), slim=False):
    torch.manual_seed(0)
    spec = FastSpec(backbone="mobilenetv4_conv_small", strides=strides, width=48, slim=slim)
    built = Network(spec, 2)
    for layer in built.modules():
        layer.momentum = 1
    with torch.no_grad():
        built(IMAGES)
    return spec, built.eval().requires_grad_(False)


@pytest.mark.parametrize(("strides", "slim"), [((8, 16, 32), True), ((4, 8), False)])
def test_a_pruned_network_is_rebuilt_from_its_description(strides, slim):
    spec, pruned = network(strides, slim)
    whole = sum(weight.numel() for weight in pruned.parameters())
    channels = prune(pruned, thinned(pruned, 0.5), [IMAGES])
    assert sum(weight.numel() for weight in pruned.parameters()) < 0.5 * whole
    rebuilt = Network(spec.model_copy(update={"channels": channels}), 2).eval()
    rebuilt.load_state_dict(pruned.state_dict())
    torch.testing.assert_close(rebuilt(IMAGES).logits, pruned(IMAGES).logits)


def test_twin_channels_are_pruned_without_loss():
    _, whole = network()
    group = channel_groups(whole)[name := "backbone.stages.1.1.dw_mid.conv"]
    for layer in group.carriers:
        for tensor in layer.state_dict().values():
            if tensor.ndim:
                tensor[1::2] = tensor[::2]
    pruned, cut = copy.deepcopy(whole), copy.deepcopy(whole)
    prune(pruned, {name: group.size // 2}, [IMAGES])
    cut_to(cut, {name: group.size // 2})
    errors = [(other(IMAGES).logits - whole(IMAGES).logits).abs().max() for other in (pruned, cut)]
    assert errors[0] < 0.01 * errors[1]


def test_an_int8_graph_agrees_in_pytorch_and_both_runtimes():
    _, whole = network()
    graph = to_onnx(rounded := quantised(whole, [IMAGES]))
    with torch.no_grad():
        exact, expected = (n(IMAGES[:1]).scores[0].numpy() for n in (whole, rounded))
    spread = exact.std()
    assert 0 < np.abs(expected - exact).mean() < 0.3 * spread
    _, own = OpenVinoBackend(graph)(IMAGES[0].numpy())
    _, (other,) = onnxruntime.InferenceSession(graph).run(None, {"image": IMAGES[:1].numpy()})
    for scores in (own, other):  # one value rounded the other way spreads, as rounding itself does
        assert np.abs(scores - expected).mean() <= np.abs(expected - exact).mean()


def test_an_int8_graph_can_look_twice():
    rounded = quantised(whole := network()[1], [IMAGES])
    with torch.no_grad():
        exact = whole.look_twice(IMAGES[:1])[1][0].numpy()
    _, scores = OpenVinoBackend(to_onnx(rounded, twice=True))(IMAGES[0].numpy())
    assert 0 < np.abs(scores - exact).mean() < 0.3 * exact.std()


def test_weights_stay_within_seven_bits_however_they_are_trained():
    """Without VNNI, larger ones overflow."""
    rounded = quantised(network()[1], [IMAGES])
    layer = next(layer for layer in rounded.modules() if isinstance(layer, RoundedConv))
    layer.conv.weight.data *= 3
    levels = layer.weights() / layer.weight_steps.view(-1, 1, 1, 1)
    assert levels.round().abs().max() == 63


def test_a_student_that_equals_its_teacher_has_nothing_to_learn():
    _, student = network()
    teacher = Teacher(student, (96, 96), (8, 16))
    own = student(IMAGES)
    assert teacher.loss(IMAGES, own, 1)[0] == pytest.approx(0, abs=1e-3)
    assert teacher.loss(IMAGES, own._replace(logits=own.logits + 1), 1)[0] > 0.1
    assert teacher.loss(IMAGES, own._replace(boxes=own.boxes + 6), 1)[0] > 0.01


def test_places_find_the_anchors_that_cover_them_in_a_published_network():
    anchors = tuple((side, side) for side in range(8, 80, 8))
    spec = YoloSpec(strides=(8, 16, 32), width=0.0625, depth=0.1, cbam=False, anchors=anchors)
    priors = Network(spec, 1)(torch.zeros(2, 64, 128, 3, dtype=torch.uint8)).priors
    places = torch.rand(50, 2, generator=torch.Generator().manual_seed(0))
    found = priors[_cells_at(places, (128, 64), spec.strides, len(priors))]
    pixels = places[:, None] * torch.tensor([128, 64])
    assert torch.equal(found[..., :2], (pixels / found[..., 2:3]).floor())
    assert (found[..., 3] == torch.arange(8, 80, 8)).all()
