import numpy as np
import onnxruntime
import pytest
import torch
from helpers import noise
from torch import nn
from torchvision.ops import generalized_box_iou_loss, sigmoid_focal_loss

from flawspot.runtime.backends import OpenVinoBackend
from flawspot.runtime.manifest import FastSpec
from flawspot.runtime.modelfile import read_model_file
from flawspot.training.assignment import Labels, assign
from flawspot.training.export import to_onnx
from flawspot.training.losses import giou_loss, quality_focal_loss
from flawspot.training.networks.folding import folded
from flawspot.training.networks.network import Network
from flawspot.training.optimiser import orthogonalise
from flawspot.training.weights import stored_network


def network(strides=(8, 16)):
    torch.manual_seed(0)
    built = Network(FastSpec(backbone="mobilenetv4_conv_small", strides=strides, width=32), 2)
    for seed in range(3):  # gives the batch norms statistics to fold
        built(torch.from_numpy(noise(seed, 96, 64)[None]))
    return built.eval()


def assert_graph_agrees(graph, reference, image):
    with torch.no_grad():
        expected = reference(torch.from_numpy(image[None]))
    boxes, scores = OpenVinoBackend(graph)(image)
    np.testing.assert_allclose(boxes, expected.boxes[0], atol=0.02, rtol=1e-3)
    np.testing.assert_allclose(scores, expected.logits[0].sigmoid(), atol=1e-4)


@pytest.mark.parametrize("strides", [(8, 16), (8, 16, 32), (4, 8)])
def test_the_folded_graph_agrees_with_pytorch_at_another_size(strides):
    reference = network(strides)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in folded(reference).modules())
    assert_graph_agrees(to_onnx(reference), reference, noise(9, 128, 160))


@pytest.mark.parametrize("strides", [(8, 16), (8, 16, 32)])
def test_a_second_look_mixes_in_the_same_places_of_the_mirror_image(strides):
    reference, image, width = network(strides), noise(9, 160, 96), 160
    for layer in (*reference.head.sides, *reference.head.classes):
        layer.weight.data *= 10  # so that cells and sides differ
    with torch.no_grad():
        straight, mirrored = (
            reference(torch.from_numpy(view[None].copy())) for view in (image, image[:, ::-1])
        )
    cells = {}  # the centres of no two cells are alike, even on different levels
    for number, (x, y) in enumerate(mirrored.points.tolist()):
        cells[width - x, y] = number
    twins = [cells[x, y] for x, y in straight.points.tolist()]
    x1, y1, x2, y2 = mirrored.boxes[0, twins].T
    back = torch.stack([width - x2, y1, width - x1, y2], dim=1)
    graph = to_onnx(reference, twice=True)
    outputs = onnxruntime.InferenceSession(graph).run(None, {"image": image[None]})
    for boxes, scores in (OpenVinoBackend(graph)(image), [output[0] for output in outputs]):
        np.testing.assert_allclose(boxes, 0.75 * straight.boxes[0] + 0.25 * back, atol=0.02)
        expected = (straight.scores[0] + mirrored.scores[0, twins]) / 2
        np.testing.assert_allclose(scores, expected, rtol=1e-3)
        assert not np.allclose(scores, straight.scores[0], rtol=1e-2)


def test_a_model_files_weights_are_those_of_its_graph(model_path):
    file, _ = read_model_file(model_path)
    assert_graph_agrees(file.graph, stored_network(file, 3, model_path).eval(), noise(9, 128, 96))


def test_losses_agree_with_torchvision():
    torch.manual_seed(0)
    corners = torch.rand(2, 200, 2) * 50
    a, b = torch.cat([corners, corners + 1 + torch.rand(2, 200, 2) * 30], dim=2)
    torch.testing.assert_close(giou_loss(a, b), generalized_box_iou_loss(a, b))
    logits, targets = torch.randn(200) * 3, (torch.rand(200) < 0.5).float()
    expected = sigmoid_focal_loss(logits, targets, alpha=-1, gamma=2)
    torch.testing.assert_close(quality_focal_loss(logits, targets), expected)


@pytest.mark.parametrize("digits", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(2, 32, 200), (2, 200, 32)])
def test_orthogonalising_evens_out_singular_values(shape, digits):
    torch.manual_seed(0)
    matrices = torch.randn(shape) * torch.logspace(0, -1, shape[2])
    values = torch.linalg.svdvals(orthogonalise(matrices.to(digits)).float())
    assert 0.6 < values.min() < values.max() < 1.25


def test_every_label_gets_cells_and_slivers_are_not_background():
    with torch.no_grad():
        predictions = network()(torch.zeros(2, 64, 64, 3, dtype=torch.uint8))
    boxes = torch.tensor([[7.0, 7, 9, 9], [20, 20, 60, 60], [0, 40, 6, 64]])
    labels = Labels(
        torch.tensor([0, 0, 1]), boxes, torch.tensor([0, 1, 1]), torch.tensor([False, False, True])
    )
    targets = assign(predictions, labels, 8, 0.5)
    assert torch.equal(targets.boxes.unique(dim=0), boxes[:2])
    assert (targets.scores[0].amax(dim=0) > 0).all()
    assert not targets.scores[1].any()
    assert targets.counted[0].all()
    assert (predictions.points[~targets.counted[1]][:, 1] > 40).all()
    assert not targets.counted[1].all()


def test_a_batch_of_good_parts_is_all_background():
    predictions = network()(torch.zeros(2, 64, 64, 3, dtype=torch.uint8))
    none = torch.zeros(0, dtype=torch.long)
    targets = assign(predictions, Labels(none, torch.zeros(0, 4), none, none.bool()), 8, 0.5)
    assert targets.counted.all()
    assert not targets.scores.any()
