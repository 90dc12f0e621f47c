"""Commands and their options. Option names are the Python functions' argument names."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import flawspot
from flawspot.cli import data, station
from flawspot.cli.options import add_data, add_json, add_part, add_reading
from flawspot.errors import FlawspotError


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An option that is not given stays out of the call, so that defaults live in one place.
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise FlawspotError(f"{message} (see `{self.prog} --help`)")


class _Setting(argparse.Action):
    """A value is read as in a configuration file, but a word needs no quotes."""

    def __call__(self, parser: argparse.ArgumentParser, found: Any, text: Any, *_: Any) -> None:
        import tomllib

        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            parser.error(f"--set takes KEY=VALUE, not '{text}'")
        with suppress(tomllib.TOMLDecodeError):
            value = tomllib.loads(f"value = {value}")["value"]
        vars(found).setdefault(self.dest, {})[key] = value


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"flawspot {flawspot.__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="flawspot",
        description="Train a defect detector on labelled photos, then get OK or NG for each part.",
        epilog="Exit status: 0 for success, 1 when inspect found an NG or calibrate could not "
        "prove its target, 2 for any error.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )

    demo = command("demo", "do the whole job on generated parts, in about two minutes")
    demo.add_argument("--out", metavar="DIR", help="where to put it all (default: flawspot-demo)")
    demo.add_argument("--minutes", type=float, metavar="N", help="time to train (default: 1.6)")
    demo.add_argument("--serve", action="store_true", help="end with a running line in the browser")

    _add_labelling(command("label", "label photos in the browser"))

    data.add_commands(command)

    train = command("train", "train a detector on labelled data")
    add_data(train)
    add_part(train)
    _add_training(train)

    evaluate = command("eval", "score a model on labelled data")
    evaluate.add_argument(
        "model", metavar="MODEL", help="a file that `train` wrote, or any detector's COCO results"
    )
    add_data(evaluate)
    evaluate.add_argument(
        "--split",
        choices=("train", "val", "test", "all"),
        help="the images to score (default: test, else validation, else all)",
    )
    evaluate.add_argument(
        "--report", metavar="FILE.html", help="write a page of charts and mistakes"
    )
    evaluate.add_argument(
        "--stress", action="store_true", help="also score under dim light, glare, blur and noise"
    )
    add_json(evaluate)

    detect = command("detect", "find objects in images")
    _add_model(detect)
    _add_images(detect)
    detect.add_argument(
        "--min-score", type=float, metavar="S", help="from 0 to 1 (default: the model's thresholds)"
    )

    teach = command("teach", "write a recipe from a model and images of good parts")
    _add_model(teach)
    teach.add_argument("good_images", nargs="+", metavar="GOOD_IMAGES", help="files or folders")
    teach.add_argument("--out", required=True, metavar="RECIPE", help="the TOML file to write")
    teach.add_argument(
        "--expect",
        action="append",
        metavar="CLASS",
        help="a class, such as stud, that must be where good parts have it; may be repeated",
    )
    teach.add_argument(
        "--ignore",
        action="append",
        metavar="CLASS",
        help="a class that is not judged; may be repeated",
    )

    calibrate = command("calibrate", "set a recipe's thresholds to bound its escapes")
    _add_parts(calibrate)
    add = calibrate.add_argument
    add("--out", required=True, metavar="RECIPE", help="the file to write; it may be the same")
    add("--max-escape", type=rate, metavar="RATE", help="such as 0.05 or 5%% (default: 1%%)")
    add("--model", metavar="MODEL", help="move the recipe to this model, keeping your edits")
    add("--report", metavar="FILE.html", help="the page with the trade-off (default: beside --out)")

    validate = command("validate", "count a recipe's wrong verdicts on other parts, for sign-off")
    _add_parts(validate)
    validate.add_argument("--report", metavar="FILE.html", help="write the page to sign")

    inspect = command("inspect", "give each part a verdict: OK, NG or ERROR")
    inspect.add_argument("recipe", metavar="RECIPE", help="a file that `teach` wrote")
    _add_images(inspect)

    station.add_commands(command)

    _add_anchors(command("anchors", "cluster the sizes of the boxes, as YOLOv3 does"))
    _add_ablation(command("ablate", "run a paper's ablation study on labelled data"))

    _add_compression(command("compress", "make a model faster, within a limit on its accuracy"))

    export = command("export", "write a model as a plain ONNX file")
    _add_model(export)
    export.add_argument("--out", required=True, metavar="FILE.onnx", help="the file to write")
    return parser


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that `train` wrote")


def _add_images(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGES", help="files or folders")
    parser.add_argument("--draw", metavar="DIR", help="save each picture with its boxes drawn")
    parser.add_argument("--device", choices=("cpu", "cuda"), help="(default: cpu)")
    parser.add_argument(
        "--cluster", metavar="ADDRESS", help="send the images to this Dask scheduler's workers"
    )
    add_json(parser)


def _add_parts(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("recipe", metavar="RECIPE", help="a file that `teach` wrote")
    add("parts", nargs="?", metavar="PARTS", help="labelled data; or use --good and --bad")
    add("--good", action="append", metavar="DIR", help="photos of good parts; may be repeated")
    add("--bad", action="append", metavar="DIR", help="photos of bad parts; may be repeated")
    add_part(parser)
    add_json(parser)
    add_reading(parser)


def rate(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def _add_training(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="MODEL", help="the file to write")
    add(
        "--preset",
        metavar="NAME",
        help="fast (the default), accurate, yolov3, yolov3-all or yolov3-studs",
    )
    add("--minutes", type=float, metavar="N", help="wall time of the whole command (fast: 5)")
    add("--seed", type=int, metavar="N", help="for the split and the training (default: 0)")
    add("--resume", action="store_true", help="go on with a run to --out that was cut off")
    _add_length_and_settings(parser)
    add = parser.add_argument_group(
        "starting weights (default: a pretrained backbone for fast, else random)"
    ).add_argument
    add("--init", metavar="MODEL", help="continue from a model; new classes are added")
    _add_fresh_weights(add)


def _add_compression(parser: argparse.ArgumentParser) -> None:
    _add_model(parser)
    add_data(parser)
    add_part(parser)
    add = parser.add_argument
    add("--out", required=True, metavar="MODEL", help="the file to write")
    add("--minutes", type=float, metavar="N", help="wall time of the whole command (default: 10)")
    add("--max-loss", type=rate, metavar="RATE", help="of AP50 (default: 0.005)")
    add("--seed", type=int, metavar="N", help="(default: 0)")
    add_json(parser)
    group = parser.add_argument_group(
        "the student of a preset other than fast (default: pretrained)"
    )
    _add_fresh_weights(group.add_argument)


def _add_fresh_weights(add: Callable[..., object]) -> None:
    add("--from-scratch", action="store_true", help="start from random weights; downloads nothing")
    add(
        "--backbone-weights",
        metavar="FILE",
        help="a local file: timm's .safetensors, or Darknet's weights",
    )


def _add_labelling(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", nargs="+", metavar="IMAGES", help="files or folders")
    add("--out", required=True, metavar="DATA", help="the folder to fill; give it again to go on")
    add("--model", metavar="MODEL", help="propose boxes with this model")
    add("--class", dest="classes", action="append", metavar="NAME", help="may be repeated")
    add("--port", type=int, metavar="N", help="(default: a free one)")
    add("--no-browser", dest="browser", action="store_false", help="only print the address")


def _add_anchors(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    add = parser.add_argument
    add("--method", choices=("kmeans", "kmeans++", "kmedians"), help="(default: kmeans++)")
    add("--distance", choices=("iou", "euclidean"), help="(default: iou)")
    add("-k", type=int, metavar="N", help="the number of anchors (default: 9)")
    add("--size", type=int, metavar="N", help="first stretch each image to N x N pixels")
    add("--seed", type=int, metavar="N", help="for the first centres (default: 0)")
    add("--report", metavar="FILE.html", help="write a page that compares all the methods")
    add_json(parser)


def _add_ablation(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    add = parser.add_argument
    add("--study", required=True, choices=("stamping", "studs"), help="which paper's")
    add("--out", required=True, metavar="DIR", help="the study's folder; give it again to resume")
    add("--seeds", type=int, metavar="N", help="runs of each row (default: 3)")
    add("--full-size", action="store_true", help="the published networks and length; needs a GPU")
    add("--other-detectors", action="store_true", help="add Faster R-CNN and SSD (studs only)")
    add("--jobs", type=int, metavar="N", help="runs at a time; one a core is quickest (default: 1)")
    _add_length_and_settings(parser)
    add_json(parser)


def _add_length_and_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--steps", type=int, metavar="N", help="stop after this many batches")
    add("--epochs", type=float, metavar="N", help="stop after this many passes over the data")
    add("--config", metavar="FILE.toml", help="settings that replace the preset's")
    add(
        "--set",
        dest="settings",
        action=_Setting,
        metavar="KEY=VALUE",
        help="one setting, such as cbam=true or width=0.25; may be repeated",
    )
