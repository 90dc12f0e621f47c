"""Small data sets laid out as each labelling tool exports them. Pictures are 64 x 48."""

import json
from urllib.parse import quote
from xml.sax.saxutils import escape, quoteattr

from helpers import write_image, write_text

CLASSES = ["dent", "Kratzer ä"]
DENT = [("dent", (10, 12, 30, 40))]
TWO_BOXES = [*DENT, (CLASSES[1], (1, 2, 7, 5))]


def write(writer, folder, images, unlabelled=()):
    """`images` has the (class, box) pairs of each stem. A writer gives the images' folder."""
    image_folder = writer(folder, images)
    for seed, name in enumerate([*images, *unlabelled]):
        write_image(image_folder / f"{name}.png", seed)
    return folder


def by_name(dataset):
    return {sample.path.stem: sample for sample in dataset.samples}


def voc(folder, images):
    for name, labels in images.items():
        objects = "".join(
            f"\n\t<object><name>{escape(label)}</name><bndbox><xmin>{x1 + 1}</xmin>"
            f"<ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
            for label, (x1, y1, x2, y2) in labels
        )
        size = "<size><width>64</width><height>48</height></size>"
        text = f"<annotation><filename>stale</filename>{size}{objects}\n</annotation>"
        write_text(folder / "Annotations" / f"{name}.xml", text)
    return folder / "JPEGImages"


def _yolo_labels(folder, images):
    for name, labels in images.items():
        lines = [
            f"{CLASSES.index(label)} {(x1 + x2) / 128} {(y1 + y2) / 96} "
            f"{(x2 - x1) / 64} {(y2 - y1) / 48}"
            for label, (x1, y1, x2, y2) in labels
        ]
        write_text(folder / f"{name}.txt", "\n".join(lines))


def yolo(folder, images):
    write_text(folder / "classes.txt", "\n".join(CLASSES))
    _yolo_labels(folder / "labels", images)
    return folder / "images"


def ultralytics(folder, images):
    names = "".join(f"  {number}: {name}\n" for number, name in enumerate(CLASSES))
    write_text(folder / "data.yaml", f"path: ../sets/old\ntrain: images/train\nnames:\n{names}")
    _yolo_labels(folder / "labels" / "train", images)
    return folder / "images" / "train"


def darknet(folder, images):
    write_text(folder / "obj.data", "classes = 2\ntrain = data/train.txt\nnames = data/obj.names")
    write_text(folder / "obj.names", "\n".join(CLASSES))
    write_text(folder / "train.txt", "\n".join(f"data/obj_train_data/{n}.png" for n in images))
    _yolo_labels(folder / "obj_train_data", images)
    return folder / "obj_train_data"


def coco(folder, images, file="labels.json"):
    document = {
        "categories": [{"id": 7 * i + 3, "name": name} for i, name in enumerate(CLASSES)],
        "images": [
            {"id": i, "file_name": f"C:\\old\\{name}.png", "width": 64, "height": 48}
            for i, name in enumerate(images)
        ],
        "annotations": [
            {
                "image_id": i,
                "category_id": 7 * CLASSES.index(label) + 3,
                "bbox": [x1, y1, x2 - x1, y2 - y1],
            }
            for i, labels in enumerate(images.values())
            for label, (x1, y1, x2, y2) in labels
        ],
    }
    write_text(folder / file, document)
    return folder


def labelme(folder, images):
    for name, labels in images.items():
        shapes = [
            {"label": label, "points": [[x2, y1], [x1, y2]], "shape_type": "rectangle"}
            for label, (x1, y1, x2, y2) in labels
        ]
        write_text(folder / f"{name}.json", {"shapes": shapes, "imageWidth": 64, "imageHeight": 48})
    return folder


def cvat(folder, images):
    text = '<?xml version="1.0" encoding="utf-8"?>\n<annotations><meta><task><labels>'
    text += "".join(f"<label><name>{name}</name></label>" for name in CLASSES)
    text += "</labels></task></meta>"
    for name, labels in images.items():
        text += f'\n<image name={quoteattr(f"{name}.png")} width="64" height="48">'
        for label, (x1, y1, x2, y2) in labels:
            text += f'\n<box label="{label}" xtl="{x1:.2f}" ytl="{y1}" xbr="{x2}" ybr="{y2}"></box>'
        text += "</image>"
    write_text(folder / "annotations.xml", f"{text}</annotations>")
    return folder / "images"


def region(kind, value, **more):
    """One of Label Studio's results."""
    return {"original_width": 64, "original_height": 48, "type": kind, "value": value, **more}


def labelstudio(folder, images):
    tasks = []
    for name, labels in images.items():
        results = []
        for label, (x1, y1, x2, y2) in labels:
            place = {"x": x1 / 0.64, "y": y1 / 0.48, "width": (x2 - x1) / 0.64}
            value = {**place, "height": (y2 - y1) / 0.48, "rectanglelabels": [label]}
            results.append(region("rectanglelabels", value))
        image = f"/data/upload/3/0c1f9ab2-{quote(name.replace(' ', '_'))}.png"
        tasks.append({"data": {"image": image}, "annotations": [{"result": results}]})
    write_text(folder / "project.json", tasks)
    return folder / "photos"


def openimages(folder, images):
    rows = ["ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsOccluded,IsGroupOf"]
    for name, labels in images.items():
        for label, (x1, y1, x2, y2) in labels:
            corners = f"{x1 / 64},{x2 / 64},{y1 / 48},{y2 / 48}"
            rows.append(f"{name},xclick,/m/{CLASSES.index(label)},1,{corners},0,0")
    write_text(folder / "annotations" / "boxes.csv", "\n".join(rows))
    names = "\n".join(f"/m/{number},{name}" for number, name in enumerate(CLASSES))
    write_text(folder / "annotations" / "class-descriptions-boxable.csv", names)
    return folder / "images"


WRITERS = {  # and the format that each is read as
    voc: "voc",
    yolo: "yolo",
    ultralytics: "yolo",
    darknet: "yolo",
    coco: "coco",
    labelme: "labelme",
    cvat: "cvat",
    labelstudio: "labelstudio",
    openimages: "openimages",
}

# Other shapes than plain boxes, each on the picture `a.png`.
VOC_SHAPES = """<annotation xmlns="urn:x">
<object><name>dent</name><robndbox><cx>30</cx><cy>20</cy><w>20</w><h>10</h>
<angle>1.5707963267948966</angle></robndbox></object>
<object><name>dent</name><bndbox><xmin>11</xmin><ymin>21</ymin><xmax>30</xmax><ymax>24</ymax>
</bndbox><attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>
<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part></object></annotation>"""
CVAT_SHAPES = """<annotations><image name="a.png" subset="Train" width="64" height="48">
<box label="dent" xtl="10" ytl="20" xbr="30" ybr="24" rotation="90.00"/>
<ellipse label="dent" cx="30" cy="20" rx="10" ry="4" rotation="90"/>
<polygon label="dent" points="1.5,2;9,3;4,8.5"><attribute name="deep">true</attribute></polygon>
<polyline label="dent" points="5,9;40,9"/><tag label="night shift"/>
<mask label="dent" rle="0, 12" left="3" top="4" width="4" height="3"/></image></annotations>"""
CVAT_TRACKS = """<annotations><meta><original_size><width>64</width><height>48</height>
</original_size></meta><track id="0" label="dent">
<box frame="0" outside="0" xtl="1" ytl="2" xbr="9" ybr="8"/>
<box frame="1" outside="0" xtl="2" ytl="2" xbr="10" ybr="8"/>
<box frame="2" outside="1" xtl="2" ytl="2" xbr="10" ybr="8"/></track></annotations>"""
COCO_SHAPES = """{"images": [{"id": "1", "file_name": "a.png"}],
"info": {"contributor": "Label Studio"}, "categories": [{"id": 4, "name": "dent"}], "annotations": [
{"image_id": 1.0, "category_id": "4", "bbox": [], "segmentation": [[1.5, 2, 9, 3, 4, 8.5]]},
{"image_id": 1, "category_id": 4, "bbox": [10, 20, 20, 4], "attributes": {"rotation": 90}},
{"image_id": 1, "category_id": 4, "bbox": [3, 4, 4, 3], "iscrowd": 1, "segmentation": {"a": 1}}]}"""
LABELME_SHAPES = """{"flags": {"night shift": true}, "imagePath": "..\\\\x\\\\a.png", "shapes": [
{"label": "dent", "shape_type": "circle", "points": [[20, 20], [23, 24]]},
{"label": "dent", "shape_type": "line", "points": [[5, 9], [40, 9]]},
{"label": "dent", "shape_type": "polygon", "points": [[1.5, 2], [9, 3], [4, 8.5]]}]}"""
_BRUSH = bytes.fromhex("00003000391bff040b00bfffbbc02fffeef00bfffca78c00")
_QUARTER = {"x": 25, "y": 25, "width": 25, "height": 25}
_STUDIO_RESULTS = [
    region("rectanglelabels", {**_QUARTER, "rotation": 90, "rectanglelabels": ["dent"]}),
    region("rectangle", _QUARTER, id="r", from_name="box"),
    region("labels", {**_QUARTER, "labels": ["dent"]}, id="r"),
    region("choices", {**_QUARTER, "choices": ["deep"]}, id="r"),
    region("polygon", {"points": [[0, 0], [50, 25], [25, 50]]}, id="p", from_name="dent"),
    region("ellipselabels", {"x": 50, "y": 50, "radiusX": 25, "radiusY": 12.5, "labels": ["dent"]}),
    # Label Studio's own `mask2rle` gave this for the pixels from (3, 4) to (7, 7).
    region("brushlabels", {"rle": list(_BRUSH), "brushlabels": ["dent"]}),
    {"type": "relation", "from_id": "r", "to_id": "p"},
    {"type": "choices", "value": {"choices": ["night shift"]}},
]
STUDIO_SHAPES = json.dumps(
    [
        {
            "data": {"note": "http://[", "image": "/data/local-files/?d=line%202/a.png"},
            "annotations": [{"result": [], "was_cancelled": True}, {"result": _STUDIO_RESULTS}],
            "predictions": [{"result": _STUDIO_RESULTS[:1]}],
        }
    ]
)
STUDIO_MIN = """[{"image": "s3://photos/a.png?signed=1", "annotation_id": 1, "label": [{"x": 25,
"y": 25, "width": 25, "height": 25, "rotation": 0, "rectanglelabels": ["dent"]}]}]"""
