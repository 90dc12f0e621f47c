"""Options that several commands share."""

import argparse
from collections.abc import Callable

NewCommand = Callable[[str, str], argparse.ArgumentParser]  # from a name and a summary


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="a labelled folder, its main file, or a zip of it"
    )
    add_reading(parser)


def add_part(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--part", metavar="REGEX", help="what names the part in a file's name, such as 'SN[0-9]+'"
    )


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the data")
    group.add_argument("--images", metavar="DIR", help="where the images are, if not in DATA")
    group.add_argument(
        "--format",
        choices=("voc", "yolo", "coco", "labelme", "cvat", "labelstudio", "openimages"),
        help="where DATA holds several",
    )
    group.add_argument(
        "--unlabelled",
        choices=("good", "skip"),
        help="what to do with images that have no label file (default: the format's convention)",
    )
