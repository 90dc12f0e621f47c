import numpy as np
import pytest
from helpers import noise, sample
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from flawspot.runtime.geometry import Preprocessing
from flawspot.training.config import FastConfig
from flawspot.training.crops import CropSampler
from flawspot.training.hardware import choose_device
from flawspot.training.plan import plan
from flawspot.training.presets import load_config


@settings(max_examples=25)
@given(
    st.sampled_from([0.2, 0.45, 0.7, 1, 1.6]),
    st.integers(130, 700),
    st.integers(130, 700),
    st.integers(0, 99),
)
def test_boxes_stay_on_their_objects(tmp_path_factory, scale, width, height, seed):
    pixels = np.zeros((height, width), np.uint8)
    pixels[30:90, 20:120] = 255
    Image.fromarray(pixels).save(path := tmp_path_factory.mktemp("crop") / "a.png")
    samples = [sample([(20, 30, 120, 90)], size=(width, height), path=path)]
    preprocessing = Preprocessing(scale=scale, multiple=16, crop=96, tile=512)
    config = FastConfig(lighting=0, poor_light=0, turn=0, transpose=True)
    checked = 0
    for crop in CropSampler(samples, ["dent"], preprocessing, config, seed).batch(0):
        rows, columns = np.nonzero(crop.pixels[..., 0] > 127)
        if len(rows) > 50:
            seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            np.testing.assert_allclose(crop.boxes, [seen], atol=0.9)
            checked += 1
    assert checked


@pytest.mark.parametrize(("objects", "settles"), [(500, True), (499, False)])
def test_late_crops_are_plain_unless_objects_are_few(tmp_path, objects, settles):
    Image.new("L", (128, 128)).save(path := tmp_path / "a.png")
    samples = [sample([(5, 5, 30, 30)], size=(128, 128), path=path)] * objects
    preprocessing = Preprocessing(scale=1, multiple=16, crop=64, tile=512)
    sampler = CropSampler(samples, ["dent"], preprocessing, FastConfig(), 0)
    early, late = (np.array([c.transform[0, 0] for c in sampler.batch(p)]) for p in (0.5, 0.9))
    assert early.min() < 0
    assert (np.abs(late - 1).max() < 0.07) == settles


def test_good_parts_and_their_false_alarms_are_sampled(tmp_path):
    pixels = np.zeros((900, 900), np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    samples = [
        sample([(5, 5, 30, 30)], size=(900, 900), path=path),
        sample(size=(900, 900), path=path),
    ]
    preprocessing = Preprocessing(scale=1, multiple=16, crop=64, tile=512)
    sampler = CropSampler(samples, ["dent"], preprocessing, FastConfig(batch=200), 0)
    good = [crop for crop in sampler.batch(0) if crop.image == 1]
    for crop in (good * 80)[:80]:
        sampler.revisit(*crop.origin(crop.transform @ (700, 200, 1)), 0.9)
    places = [crop.transform @ (700, 200, 1) for crop in sampler.batch(0) if crop.image == 1]
    assert sum(((place > 0) & (place < 64)).all() for place in places) > 15


@pytest.mark.parametrize(
    ("side", "image", "scale", "strides"),
    [
        (240, 4000, 0.1, (8, 16)),  # large objects are shrunk
        (10, 4000, 1, (8, 16)),  # small ones are not
        (4, 640, 2, (8, 16)),  # tiny ones are enlarged
        (150, 200, 0.96, (8, 16, 32)),  # a small image keeps its texture
    ],
)
def test_the_plan_follows_the_labels(side, image, scale, strides):
    preprocessing, network = plan([sample([(0, 0, side, side)], size=(image, image))], FastConfig())
    assert (preprocessing.scale, network.strides) == (scale, strides)
    assert side * scale < preprocessing.crop <= image * scale


@pytest.mark.parametrize(
    ("side", "image", "scale", "crop"),
    [(150, 200, 1.4, 256), (200, 200, 1.4, 288), (240, 4000, 0.15, 96), (10, 4000, 1, 96)],
)
def test_more_detail_enlarges_only_small_images(side, image, scale, crop):
    samples = [sample([(0, 0, side, side)], size=(image, image))]
    preprocessing, _ = plan(samples, FastConfig(detail=1.5))
    assert (preprocessing.scale, preprocessing.crop) == (scale, crop)


@settings(max_examples=10)
@given(st.integers(0, 99))
def test_spliced_crops_keep_labels_on_their_objects(tmp_path_factory, seed):
    folder, samples = tmp_path_factory.mktemp("splice"), []
    for number, (x, y) in enumerate([(20, 30), (50, 10)]):
        pixels = np.zeros((100, 100), np.uint8)
        pixels[y : y + 30, x : x + 40] = 180 + 70 * number
        Image.fromarray(pixels).save(path := folder / f"{number}.png")
        samples.append(sample([(x, y, x + 40, y + 30)], ["ab"[number]], path=path))
    preprocessing = Preprocessing(scale=1, multiple=16, crop=64, tile=512)
    config = FastConfig(splice=0.7, lighting=0, turn=0, poor_light=0, zoom=1, batch=16)
    whole, sliced = (CropSampler(samples, "ab", preprocessing, config, seed) for _ in "ab")
    crops = whole.batch(0)
    assert any(crop.beyond for crop in crops)
    for crop in crops:
        pixels = np.array(crop.pixels.tolist())[..., 0]
        unlabelled = pixels > 0
        for box, class_id in zip(crop.boxes, crop.class_ids, strict=True):
            (x1, y1), (x2, y2) = np.ceil(box[:2]).astype(int), box[2:].astype(int)
            assert (pixels[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1] == 180 + 70 * class_id).all()
            unlabelled[max(y1 - 2, 0) : y2 + 2, max(x1 - 2, 0) : x2 + 2] = False
            image, place = crop.origin((box[:2] + box[2:]) / 2)
            own = samples[image].boxes[0]
            assert image == class_id
            assert ((own[:2] <= place) & (place <= own[2:])).all()
        assert unlabelled.sum() <= 80  # the blurred rim of an object just out of view
    for expected, crop in zip(crops[5:9], sliced.batch(0, slice(5, 9)), strict=True):
        assert crop.pixels.tolist() == expected.pixels.tolist()


@settings(max_examples=10)
@given(st.sampled_from([0.3, 0.7, 1.6]), st.integers(0, 99))
def test_painting_on_a_device_gives_the_same_crops(tmp_path_factory, scale, seed):
    folder, samples = tmp_path_factory.mktemp("paint"), []
    for number, (mode, size) in enumerate([("RGB", (300, 170)), ("L", (90, 410))]):
        picture = Image.fromarray(noise(seed + number)).resize(size).convert(mode)
        picture.save(path := folder / f"{number}.png")
        samples.append(sample([(20, 30, 70, 90)], size=size, path=path))
    preprocessing = Preprocessing(scale=scale, multiple=16, crop=64, tile=512)
    config = FastConfig(poor_light=0, turn=20, transpose=True, rearrange=False, batch=12)
    plain, painting = (CropSampler(samples, ["dent"], preprocessing, config, seed) for _ in "ab")
    painting.paint_on(choose_device(), 1 << 30)
    for expected, crop in zip(plain.batch(0)[3:], painting.batch(0, slice(3, None)), strict=True):
        assert np.abs(crop.pixels.cpu().numpy() - expected.pixels.astype(int)).max() <= 3
        np.testing.assert_array_equal(crop.boxes, expected.boxes)


@pytest.mark.parametrize(("crop", "varied"), [(128, True), (64, False)])
def test_accurate_varies_crops_only_where_they_show_most_of_an_image(tmp_path, crop, varied):
    Image.new("L", (128, 128)).save(path := tmp_path / "a.png")
    samples = [sample([(5, 5, 30, 30)], size=(128, 128), path=path)] * 500
    samples += [sample([], size=(128, 128), path=path)] * 500
    preprocessing = Preprocessing(scale=1, multiple=16, crop=crop, tile=512)
    config = load_config("accurate", None, {"batch": 40})
    crops = CropSampler(samples, ["dent"], preprocessing, config, 0).batch(0)
    assert any(own.beyond for own in crops) == varied
    assert (max(abs(own.transform[0, 0]) for own in crops) > 1.3) == varied
