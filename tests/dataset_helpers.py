"""Writers of small datasets in every format, for the tests of toyssd.datasets."""

import json
from pathlib import Path
from zlib import crc32

import numpy as np
from helpers import (
    SMALL_SETTINGS,
    format_voc_xml,
    get_annotations,
    save_image,
    write_file,
)
from PIL import Image

import toyssd

ROW = "0 .25 .3 .3 .4"

BOX = (10, 5, 40, 25)


def write_yolo(root, *names, row=ROW):
    """Write root/NAME.jpg for each of `names`, with `row` beside it, or under `labels` for `images`."""
    for name in names:
        save_image(root / f"{name}.jpg", crc32(f"{root.name}/{name}".encode()))
        write_file(root / f"{name.replace('images', 'labels')}.txt", row)
    return root


def summarize_splits(*arguments, **settings):
    """Load a dataset, and return the stem and class of the images in each split."""
    dataset = toyssd.load_dataset(*arguments, **settings)
    assert all(box[1:] == BOX for boxes in get_annotations(dataset).values() for box in boxes)
    return {
        name: " ".join(f"{Path(s.name).stem}:{dataset.classes[s.class_ids[0]]}" for s in samples)
        for name, samples in dataset.splits.items()
    }


CATS = {"train": "a:cat b:cat", "val": "c:cat"}

ANNOTATIONS = {"a": [("cat", 0, 5, 40.5, 25), ("hot dog", 50, 10, 90, 50)], "b": [("hot dog", 10, 10, 30, 20)], "c": []}

NAMES = ["cat", "hot dog"]


def write_voc(directory, expected):
    for name, boxes in expected.items():
        head = rf"<filename>{name}.JPG</filename><path>C:\Users\me\{name}.JPG</path>"
        part = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></part>"
        write_file(
            directory / "Annotations" / f"{name}.xml",
            format_voc_xml(*boxes, head=head).replace("<bndbox>", part + "<bndbox>"),
        )


def write_coco(directory, expected):
    categories = [{"id": 0, "name": "all", "supercategory": "none"}]
    categories += [{"id": 3 + 7 * i, "name": name, "supercategory": "all"} for i, name in enumerate(NAMES)]
    annotations = [
        {"image_id": 5 * number, "category_id": 3 + 7 * NAMES.index(name), "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for number, boxes in enumerate(expected.values())
        for name, x1, y1, x2, y2 in boxes
    ]
    images = [{"id": 5 * number, "file_name": f"D:\\x\\{name}.jpg"} for number, name in enumerate(expected)]
    write_file(
        directory / "labels.json", json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


def create_yolo_writer(file, names, polygons=False):
    def write_annotations(directory, expected):
        write_file(directory / file, names)
        write_file(directory / "README.txt", "Exported by a tool")
        for name, boxes in expected.items():
            lines = []
            for label, *corners in boxes:
                x1, y1, x2, y2 = np.divide(corners, (100, 50, 100, 50))
                values = (x1, y1, x2, y1, x1, y2) if polygons else ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1)
                lines.append(" ".join(map(str, [NAMES.index(label), *values])))
            write_file(directory / "labels" / f"{name}.txt", "\r\n".join(lines))

    return write_annotations


def create_csv_writer(header, row, empty, end="\n"):
    def write_annotations(directory, expected):
        lines = [
            row.format(name, *box).replace(".5", ",5" if ";" in row else ".5")
            for name, boxes in expected.items()
            for box in boxes
        ]
        write_file(
            directory / "labels.csv",
            end.join([header, *lines, *(empty.format(n) for n, b in expected.items() if not b), ""]),
        )

    return write_annotations


def write_lst(directory, expected):
    write_file(directory / "classes.txt", "cat\nhot dog\n")
    rows = {
        name: [v for label, *box in boxes for v in (NAMES.index(label), *np.divide(box, (100, 50, 100, 50)))]
        for name, boxes in expected.items()
    }
    write_file(
        directory / "all.lst",
        "".join(
            "\t".join(map(str, [i, 2, 5, *row, f"images/{name}.JPG"])) + "\n"
            for i, (name, row) in enumerate(rows.items())
        ),
    )


def create_cell_csv_writer(header, cells):
    def write_annotations(directory, expected):
        lines = [f"{name},{label},{cells(*box)}" for name, boxes in expected.items() for label, *box in boxes]
        write_file(
            directory / "labels.csv", "\n".join([header, *lines, *(name for name in expected if not expected[name])])
        )

    return write_annotations


def write_labelme(directory, expected):
    for name, boxes in expected.items():
        shapes = [  # drawn from the lower right
            {"label": label, "points": [[x2, y2], [x1, y1]], "shape_type": "rectangle"}
            for label, x1, y1, x2, y2 in boxes
        ]
        shapes.append({"label": "nose", "points": [[5, 5]], "shape_type": "point"})
        write_file(
            directory / f"images/{name}.json", json.dumps({"shapes": shapes, "imagePath": f"..\\old\\{name}.JPG"})
        )


def write_cvat(directory, expected):
    box = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    images = [
        f'<image name="{name}.JPG" ><tag label="day"/>{"".join(box.format(*b) for b in boxes)}</image>'
        for name, boxes in expected.items()
    ]
    write_file(directory / "annotations.xml", f"<annotations><version>1.1</version>{''.join(images)}</annotations>")


def create_task(name, *values):
    results = [{"id": str(n), "original_width": 100, "original_height": 50, "value": v} for n, v in enumerate(values)]
    return {"id": 1, "data": {"image": f"/data/upload/3/0a1b2c3d-{name}.JPG"}, "annotations": [{"result": results}]}


def write_label_studio(directory, expected):
    def create_region(label, x1, y1, x2, y2):
        return {"x": x1, "y": 2 * y1, "width": x2 - x1, "height": 2 * (y2 - y1), "rectanglelabels": [label]}

    tasks = [create_task(name, *(create_region(*box) for box in boxes)) for name, boxes in expected.items()]
    write_file(directory / "project-3.json", json.dumps(tasks))


def write_createml(directory, expected):
    def create_box(label, x1, y1, x2, y2):
        return {
            "label": label,
            "coordinates": {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "width": x2 - x1, "height": y2 - y1},
        }

    items = [
        {"image": f"{name}.JPG", "annotations": [create_box(*b) for b in boxes]} for name, boxes in expected.items()
    ]
    write_file(directory / "_annotations.createml.json", json.dumps(items))


WRITERS = {
    "voc": write_voc,
    "coco": write_coco,
    "ultralytics list": create_yolo_writer("data.yaml", "train: ../images\nnames: [cat, hot dog]"),
    "ultralytics map, polygons": create_yolo_writer("set.yml", "names:\n  1: hot dog\n  0: cat", polygons=True),
    "classes.txt": create_yolo_writer("labels/classes.txt", "\ufeffcat\r\nhot dog\r\n\r\n"),
    "darknet": create_yolo_writer("obj.names", "cat\nhot dog"),
    "tensorflow": create_csv_writer(
        "filename,width,height,class,xmin,ymin,xmax,ymax", "{0}.jpg,100,50,{1},{2},{3},{4},{5}", "{}.jpg,100,50,,,,,"
    ),
    "other order": create_csv_writer("filename,cell_type,xmin,xmax,ymin,ymax", "{0}.jpg,{1},{2},{4},{3},{5}", "{}.jpg"),
    "spreadsheet": create_csv_writer(
        "\ufeffMy boxes;;\r\n Image Name;Label;X Min;Y Min;X Max;Y Max",
        "{0}.jpg;{1};{2};{3};{4};{5}",
        "{}.jpg;;;;;",
        "\r\n;;;\r\n",
    ),
    "retinanet": create_csv_writer("", "/old/{0}.jpg,{2},{3},{4},{5},{1}", "/old/{}.jpg,,,,,"),
    "lst": write_lst,
    "x, y, width, height": create_cell_csv_writer(
        "image,label,x,y,width,height", lambda x1, y1, x2, y2: f"{x1},{y1},{x2 - x1},{y2 - y1}"
    ),
    "centres": create_cell_csv_writer(
        "image,label,x_center,y_center,w,h",
        lambda x1, y1, x2, y2: f"{(x1 + x2) / 2},{(y1 + y2) / 2},{x2 - x1},{y2 - y1}",
    ),
    "bbox column": create_cell_csv_writer(
        "image_id,class,bbox", lambda x1, y1, x2, y2: f'"{[x1, y1, x2 - x1, y2 - y1]}"'
    ),
    "open images": create_cell_csv_writer(
        "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax",
        lambda x1, y1, x2, y2: f"1,{x1 / 100},{x2 / 100},{y1 / 50},{y2 / 50}",
    ),
    "labelme": write_labelme,
    "cvat": write_cvat,
    "label studio": write_label_studio,
    "create ml": write_createml,
}


def write_dataset(directory, format, expected=ANNOTATIONS):
    for seed, name in enumerate(expected):
        save_image(directory / "images" / f"{name}.JPG", seed)
    WRITERS[format](directory, expected)
    return directory


def get_stems(dataset):
    return {name: [Path(sample.name).stem for sample in samples] for name, samples in dataset.splits.items()}


SPLITS = {"train": ["0", "1", "2"], "val": ["3", "4"], "test": ["5"]}

QUICK_SETTINGS = {"epochs": 1, **SMALL_SETTINGS}


def recompress_image(path, name, suffix=".jpg", quality=50):
    image, annotations = Image.open(path).copy(), path.with_suffix(".xml")
    path.unlink()
    image.save(path.with_name(name + suffix), quality=quality)
    annotations.rename(path.with_name(f"{name}.xml"))


CAT = ("cat", 10, 5, 40, 25)
