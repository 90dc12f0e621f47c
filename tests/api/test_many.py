"""Many images, threads and processes give what one does."""

import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import cv2
import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from distributed import LocalCluster
from helpers import FLAWSPOT, noise, write_image
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import flawspot
from flawspot.api import cluster
from flawspot.errors import FlawspotError
from flawspot.runtime import backends, cuda, overlap
from flawspot.runtime.modelfile import read_model_file


@pytest.fixture(scope="module")
def archive(panels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    for name in ("good", "bad"):
        shutil.copytree(panels / name, folder / name)
    (folder / "bad" / "bad_02_cut.jpg").write_bytes((folder / "bad/bad_01.jpg").read_bytes()[:900])
    return [folder / "bad", folder / "absent.jpg", folder / "good"]


def as_json(results):
    return [result.to_json() for result in results]


def test_a_folder_gives_what_its_images_give_one_by_one(model, panels):
    for result in flawspot.detect(model.path, panels / "bad"):
        alone = model.detect(result.image)
        assert result.detections.labels == alone.labels
        np.testing.assert_allclose(result.detections.boxes, alone.boxes, atol=1e-3)


def test_the_first_run_of_a_process_is_alone(model, monkeypatch):
    """Two at once can deadlock inside OpenVINO."""
    (shared := flawspot.load_model(model.path, threads=2)).detect(noise(0))
    monkeypatch.setattr(backends, "_has_run", threading.Event())
    with ThreadPoolExecutor() as pool, backends._first_run:
        assert not wait([pool.submit(shared.detect, noise(0))], timeout=1).done
    assert backends._has_run.is_set()


def test_a_piped_image_is_read_once(model_path, good_photo):
    command = [*FLAWSPOT, "detect", model_path, "/dev/stdin"]
    assert b"stud" in subprocess.check_output(command, input=good_photo.read_bytes())


def test_overlapping_keeps_order_and_bounds_the_pixels_under_way(tmp_path, monkeypatch):
    monkeypatch.setattr(overlap, "THREADS", 4)
    monkeypatch.setattr(overlap, "_MOST_PIXELS", 2 * 64 * 48)
    items = [SimpleNamespace(path=write_image(tmp_path / f"{n}.png"), n=n) for n in range(12)]
    started, pair = [], threading.Barrier(2, timeout=60)

    def work(item, _):
        started.append(item.n)
        if item.n < 2:
            pair.wait()
        time.sleep(0.01 * (item.n % 3))
        return item.n

    for expected, n in enumerate(overlap.overlapped(work, items)):
        assert n == expected
        assert max(started) <= n + 1
    assert sorted(started) == list(range(12))


@pytest.mark.parametrize("count", [0, 1, 7, 150])
def test_each_item_comes_with_its_own_image_or_the_path_of_a_bad_one(tmp_path, count):
    items = [SimpleNamespace(path=tmp_path / f"{n}.png", n=n) for n in range(count)]
    for n, item in enumerate(items):
        whole = cv2.imencode(".png", np.full((9, 9), n * 400, np.uint16))[1].tobytes()
        if n % 9 != 3:
            item.path.write_bytes({5: whole[:-20], 6: b"text"}.get(n % 9, whole))
    results = list(overlap.overlapped(lambda item, image: (item, image), items))
    assert [item for item, _ in results] == items
    for item, image in results:
        if item.n % 9 in (3, 5, 6):
            assert image == item.path
        else:
            assert image.tolist() == [[item.n * 400] * 9] * 9


def test_results_before_an_error_are_not_lost(tmp_path):
    path, results = write_image(tmp_path / "a.png"), []
    items = [SimpleNamespace(path=path, n=n) for n in range(500)]
    with pytest.raises(ZeroDivisionError):
        results.extend(overlap.overlapped(lambda item, _: 21 // (21 - item.n), items))
    assert len(results) == 21


@pytest.mark.parametrize(("side", "text", "most"), [(50, 0, 16), (600, 0, 3), (50, 900_000, 5)])
def test_bundles_are_bounded_by_the_room_that_their_files_take(tmp_path, side, text, most):
    (notes := PngInfo()).add_text("note", "a" * text, zip=True)
    Image.new("L", (side, side)).save(path := tmp_path / "a.png", pnginfo=notes)
    sizes = [len(bundle) for bundle, _ in overlap._bundles([SimpleNamespace(path=path)] * 300)]
    assert (max(sizes), sum(sizes), sizes[-1]) == (most, 300, 1)


def test_a_bundle_is_dropped_when_its_reader_leaves(tmp_path, monkeypatch):
    """Ctrl-C must not wait for a slow network to get through all of it."""
    monkeypatch.setattr(overlap, "THREADS", 1)
    ended = threading.Event()
    monkeypatch.setattr(overlap, "Event", lambda: ended)
    path, done, size = write_image(tmp_path / "a.png"), [], overlap._BUNDLE_IMAGES

    def work(item, _):
        done.append(item)
        if len(done) > size:
            assert ended.wait(60)

    results = overlap.overlapped(work, [SimpleNamespace(path=path)] * 200)
    next(results)
    results.close()
    assert size <= len(done) <= size + 1


def test_two_dask_workers_agree_with_one_process(
    recipe_path, model_path, archive, tmp_path, monkeypatch
):
    monkeypatch.setattr(cluster, "_MOST_IMAGES", 2)
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **settings) as workers:
        address = workers.scheduler_address
        there = flawspot.inspect(recipe_path, archive, cluster=address, draw=tmp_path / "there")
        found = flawspot.detect(model_path, archive, cluster=address)
        with workers.get_client() as client:
            tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(tasks) == 2
    assert all(tasks.values())
    assert as_json(there) == as_json(flawspot.inspect(recipe_path, archive, draw=tmp_path / "here"))
    assert as_json(found) == as_json(flawspot.detect(model_path, archive))
    assert [result.verdict for result in there].count("ERROR") == 2
    here, there = (
        {p.name: p.read_bytes() for p in (tmp_path / side).iterdir()} for side in ("here", "there")
    )
    assert here == there


def test_a_cluster_without_workers_is_an_error(model_path, archive, monkeypatch):
    monkeypatch.setattr(cluster, "_WAIT_SECONDS", 2)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as empty,
        pytest.raises(FlawspotError, match="has no workers"),
    ):
        flawspot.detect(model_path, archive, cluster=empty.scheduler_address)
    with pytest.raises(FlawspotError, match="is empty"):
        flawspot.detect(model_path, archive, cluster="")


def test_two_processes_under_torchrun_take_the_steps_of_one(few_panels, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    settings = {"optimiser": "sgd", "learning_rate": 0.1, "precision": "f32", "batch": 9}
    options = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    train = ["-m", "flawspot", "train", few_panels, "--from-scratch", "--out", tmp_path / "two"]
    done = subprocess.run(
        [*torchrun, *train, "--steps", "2", *options], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert "2 processes" in done.stderr
    assert done.stdout.count("Next, see") == 1
    flawspot.train(few_panels, out=tmp_path / "one", from_scratch=True, steps=2, settings=settings)
    one, two = (read_model_file(tmp_path / name)[0] for name in ("one", "two"))
    np.testing.assert_allclose(
        two.manifest.training.losses, one.manifest.training.losses, rtol=2e-3
    )
    one, two = (safetensors.numpy.load(file.weights) for file in (one, two))
    for name, weights in one.items():
        np.testing.assert_allclose(two[name], weights, atol=2e-3, rtol=2e-3, err_msg=name)


def test_cuda_is_never_replaced_by_the_processor_in_silence(model, good_photo, monkeypatch):
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        with pytest.raises(FlawspotError, match="needs onnxruntime-gpu"):
            flawspot.detect(model.path, good_photo, device="cuda")
        monkeypatch.setattr(cuda, "_PROVIDER", "CPUExecutionProvider")
    on_gpu = flawspot.load_model(model.path, device="cuda")
    found, expected = on_gpu.detect(good_photo), model.detect(good_photo)
    assert found.labels == expected.labels
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.05)
