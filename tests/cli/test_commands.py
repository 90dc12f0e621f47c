import json
import shutil

import pytest
from helpers import edited_manifest, run_python, write_text

from flawspot.cli.main import main
from flawspot.images import read_image


@pytest.fixture
def run(capsys):
    def call(*words):
        capsys.readouterr()
        status = main(list(map(str, words)))
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def parts(panels, good_photo, tmp_path):
    """A bad part, a cut file and a good part, in that order."""
    folder = tmp_path / "parts"
    folder.mkdir()
    shutil.copy(panels / "bad" / "bad_01.jpg", folder / "a.JPG")
    (folder / "b.jpg").write_bytes((folder / "a.JPG").read_bytes()[:4000])
    shutil.copy(good_photo, folder / "c.jpg")
    return folder


def lines(out):
    return [json.loads(line) for line in out.splitlines()]


def test_detect_prints_a_line_an_image_and_goes_on_after_a_bad_one(run, model_path, parts):
    status, out, err = run("detect", model_path, parts, "--json")
    first, cut, last = lines(out)
    assert status == 2
    assert first["detections"][0].keys() == {"label", "score", "box"}
    assert cut.keys() == {"image", "error"}
    assert last["image"] == str(parts / "c.jpg")
    assert err.count("\n") == 1
    assert "b.jpg: damaged" in err


def test_inspect_exits_with_the_worst_verdict(run, recipe_path, parts):
    status, out, _ = run("inspect", recipe_path, parts, "--json")
    assert (status, [line["verdict"] for line in lines(out)]) == (2, ["NG", "ERROR", "OK"])
    assert lines(out)[0]["reasons"][0].keys() == {"kind", "label", "score", "box", "message"}
    assert run("inspect", recipe_path, parts / "a.JPG", parts / "c.jpg")[0] == 1
    assert run("inspect", recipe_path, parts / "c.jpg")[0] == 0


def test_a_photo_in_an_unreadable_format_is_not_passed_over(run, recipe_path, tmp_path, panels):
    shutil.copy(panels / "good" / "good_01.jpg", tmp_path)
    (tmp_path / "part.HEIC").write_bytes(b"....ftypheic")
    assert run("inspect", recipe_path, tmp_path)[0] == 2


def test_no_photo_is_missed_for_its_name_and_no_name_means_no_images(run, recipe_path, parts):
    (parts / "b.jpg").unlink()
    (parts / "a.JPG").rename(parts / "SN124")
    write_text(parts / "notes.txt", "not a picture")
    for images, status in ((parts, 1), (parts / "*.jpg", 0), (parts / "*.png", 2), ("", 2)):
        assert run("inspect", recipe_path, images)[0] == status


def test_a_picture_that_cannot_be_saved_costs_no_verdict(run, recipe_path, panels, tmp_path):
    (tmp_path / "bad_01.marked.jpg").mkdir()
    status, out, err = run("inspect", recipe_path, panels / "bad", "--json", "--draw", tmp_path)
    assert (status, len(lines(out))) == (2, 6)
    assert "bad_01.marked.jpg: cannot be written" in err


def test_drawing_gives_each_image_its_own_picture_and_spares_the_originals(run, recipe_path, parts):
    shutil.copy(parts / "c.jpg", parts / "a.png")
    originals = {path: path.read_bytes() for path in parts.iterdir()}
    for _ in range(2):
        assert len(lines(run("inspect", recipe_path, parts, "--json", "--draw", parts)[1])) == 4
    assert all(path.read_bytes() == content for path, content in originals.items())
    assert len(list(parts.iterdir())) == 8
    bands = [read_image(parts / f"{name}.marked.jpg")[-2, -2].argmax() for name in ("a", "a-2")]
    assert bands == [0, 1]  # red for NG, green for OK


def test_check_shows_what_was_read_and_fails_if_labels_were_lost(run, few_panels, tmp_path):
    data = shutil.copytree(few_panels, tmp_path / "data")
    status, out, _ = run("check", data, "--json")
    result = json.loads(out)
    assert (status, result["images"], result["boxes"], result["problems"]) == (0, 15, 135, [])
    assert result["classes"]["stud"] == 105
    write_text(data / "labels" / "panel_001.txt", "oops")
    (data / "labels" / "panel_002.txt").unlink()
    status, out, err = run("check", data)
    assert status == 2
    assert "panel_001.txt: line 1" in out
    assert "1 image with no label file" in err
    assert "--unlabelled skip" in err


def test_eval_prints_json_and_says_what_it_scored(run, model_path, few_panels):
    status, out, err = run("eval", model_path, few_panels, "--json")
    assert status == 0
    assert json.loads(out)["classes"]["dent"].keys() >= {"ap50", "precision", "recall", "f1"}
    assert "Scored all the data: 15 images. None of them trained the model" in err


def test_train_prints_its_choices_its_result_and_the_next_step(run, few_panels, tmp_path):
    status, out, err = run(
        "train", few_panels, "--out", tmp_path / "m", "--from-scratch", "--steps", 1
    )
    assert status == 0
    assert "scaled by" in err
    assert "It finds" in out
    assert "flawspot teach" in out


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("check {empty}", "{empty}"),
        ("check {empty}/absent", "absent"),
        ("train {empty} --out {empty}", "is a folder"),
        ("eval {recipe} {data}", "panel.toml"),
        ("eval {model} {data} --split test", "no 'test' split"),
        ("detect {model} {empty}", "holds no images"),
        ("detect {model} {data} --min-score 7", "from 0 to 1"),
        ("detect {model} {data} --draw {model}", "not a writable folder"),
        ("inspect {model} {data}", "panel.flawspot"),
        ("inspect {recipe} {data} {empty}", "holds no images"),
        ("export {model} --out {model}", "also an input"),
        ("detect {model}", "IMAGES"),
        ("inspekt", "inspekt"),
    ],
)
def test_bad_input_is_one_line_and_status_2(
    run, command, named, model_path, recipe_path, few_panels, tmp_path
):
    places = {"empty": tmp_path, "model": model_path, "recipe": recipe_path, "data": few_panels}
    status, out, err = run(*(word.format(**places) for word in command.split()))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert named.format(**places) in err


def test_a_class_name_cannot_steer_the_terminal(run, model_path, parts, tmp_path):
    model = edited_manifest(model_path, tmp_path / "m", classes=["a", "b", "\x1b[2J\nOK"])
    assert "\\x1b[2J\\nOK" in run("detect", model, parts / "c.jpg")[1]


def test_help_imports_no_heavy_library():
    code = """import atexit, sys; from flawspot.cli.main import main
atexit.register(lambda: print({"numpy", "pydantic", "torch"} & set(sys.modules)))
main(["--help"])"""
    assert run_python(code).stdout.endswith("set()\n")


def test_without_pytorch_models_run_and_training_names_its_extra(
    model_path, recipe_path, few_panels, parts, tmp_path
):
    code = """import json, sys
sys.modules.update(dict.fromkeys(["torch", "timm", "rich", "safetensors"]))
from flawspot.cli.main import main
print([main(words) for words in json.loads(sys.argv[1])])"""
    commands = [
        ["inspect", recipe_path, parts / "a.JPG", "--draw", tmp_path],
        ["eval", model_path, few_panels, "--report", tmp_path / "r.html"],
        ["export", model_path, "--out", tmp_path / "m.onnx"],
        ["train", few_panels, "--out", tmp_path / "m"],
        ["demo", "--out", tmp_path / "demo"],
    ]
    done = run_python(code, json.dumps(commands, default=str))
    assert done.stdout.endswith("[1, 0, 0, 2, 2]\n")
    assert done.stderr.count('pip install ".[train]"') == 2
