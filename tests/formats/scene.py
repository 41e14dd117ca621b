"""One synthetic scene, and a writer for each label format. The writers share no code with the readers."""

import csv
import io
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
from PIL import Image


@dataclass(frozen=True)
class Person:
    id: int
    box: tuple[int, int, int, int]
    dark: bool

    @property
    def tone(self):
        return "DS" if self.dark else "LS"


class Scene:
    def __init__(self, seed=0, images=6, most_people=4):
        rng = np.random.default_rng(seed)
        self.sizes, self.people, ids = {}, {}, iter(range(1, 10**9))
        for number in range(1, images + 1):
            name, size = f"{number:06d}.jpg", [(640, 360), (333, 501), (1280, 720)][rng.integers(3)]
            sides = rng.integers(20, 200, (rng.integers(1, most_people + 1), 2))
            boxes = np.column_stack([rng.integers(0, size - sides + 1), sides]).tolist()
            self.sizes[name] = size
            self.people[name] = [Person(next(ids), tuple(box), bool(rng.random() < 0.4)) for box in boxes]
        self.rows = [(name, person) for name, people in self.people.items() for person in people]

    def write_images(self, folder):
        blanks = {size: io.BytesIO() for size in set(self.sizes.values())}
        for size, stream in blanks.items():
            Image.new("L", size).save(stream, "JPEG")
        for name, size in self.sizes.items():
            write(folder / name, blanks[size].getvalue())
        return folder

    def groups(self):
        rows = [(name, x, y, x + w, y + h, each.tone) for name, each in self.rows for x, y, w, h in [each.box]]
        return pd.DataFrame(rows, columns=["image", "x1", "y1", "x2", "y2", "skin_tone"])

    def detections(self):
        rng, found = np.random.default_rng(1), []
        for name, person in self.rows:
            boxes = [person.box + rng.normal(0, 3, 4)] * (rng.random() < 0.8) + [rng.uniform(20, 150, 4)] * (
                rng.random() < 0.3
            )
            found += [
                {
                    "file_name": name,
                    "image_id": name,
                    "category_id": "person",
                    "bbox": box.tolist(),
                    "score": rng.random(),
                }
                for box in boxes
            ]
        return found


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_csv(path, rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return write(path, text.getvalue())


def coco(scene, folder):
    images = [{"id": name, "file_name": name, "width": w, "height": h} for name, (w, h) in scene.sizes.items()]
    boxes = [
        {"id": each.id, "image_id": name, "category_id": 1, "bbox": each.box, "skin_tone": each.tone}
        for name, each in scene.rows
    ]
    return write(
        folder / "coco.json",
        json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "person"}]}),
    )


def yolo(scene, folder):
    for name, (width, height) in scene.sizes.items():
        boxes = [each.box for each in scene.people[name]]
        lines = [
            f"1 {(x + w / 2) / width:.6f} {(y + h / 2) / height:.6f} {w / width:.6f} {h / height:.6f}\n"
            for x, y, w, h in boxes
        ]
        write(folder / "labels" / name.replace(".jpg", ".txt"), "".join(lines))
    return write(folder / "data.yaml", "path: .\nval: images\nnames:\n  0: car\n  1: person\n")


def voc(scene, folder):
    for name, (width, height) in scene.sizes.items():
        objects = "".join(
            f"<object><name>person</name><skin_tone>{each.tone}</skin_tone><bndbox><xmin>{x + 1}</xmin>"
            f"<ymin>{y + 1}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>\n"
            for each in scene.people[name]
            for x, y, w, h in [each.box]
        )
        size = f"<size><width>{width}</width><height>{height}</height></size>"
        write(
            folder / "Annotations" / name.replace(".jpg", ".xml"),
            f"<annotation><filename>{name}</filename>{size}\n{objects}</annotation>\n",
        )
    return folder / "Annotations"


def cvat(scene, folder):
    lines = ['<?xml version="1.0"?>', "<annotations><version>1.1</version>"]
    for name, (width, height) in scene.sizes.items():
        lines.append(f'<image name="{name}" width="{width}" height="{height}">')
        for each in scene.people[name]:
            x, y, w, h = each.box
            corners = f'xtl="{x}.00" ytl="{y}.00" xbr="{x + w}.00" ybr="{y + h}.00"'
            lines.append(f'<box label="Person" {corners}><attribute name="Skin Tone">{each.tone}</attribute></box>')
        lines.append("</image>")
    return write(folder / "cvat.xml", "\n".join([*lines, "</annotations>\n"]))


def mot(scene, folder):
    lines = [
        f"{int(name[:6])},{each.id},{x + 1},{y + 1},{w},{h},1,1,-1\n"
        for name, each in scene.rows
        for x, y, w, h in [each.box]
    ]
    return write(folder / "gt.txt", "".join(lines))


def crowdhuman(scene, folder):
    records = [
        {
            "ID": name[:6],
            "gtboxes": [{"tag": "person", "fbox": each.box, "extra": {"skin_tone": each.tone}} for each in people],
        }
        for name, people in scene.people.items()
    ]
    return write(folder / "val.odgt", "".join(f"{json.dumps(record)}\n" for record in records))


def open_images(scene, folder):
    rows = []
    for name, each in scene.rows:
        (x, y, w, h), (width, height) = each.box, scene.sizes[name]
        corners = {"XMin": x / width, "XMax": (x + w) / width, "YMin": y / height, "YMax": (y + h) / height}
        corners = {key: f"{value:.6f}" for key, value in corners.items()}
        rows.append({"ImageID": name[:6], "LabelName": "/m/01g317", **corners, "IsGroupOf": 0, "skin_tone": each.tone})
    return write_csv(folder / "boxes.csv", rows)


def facet(scene, folder):
    rows = []
    for name, each in scene.rows:
        box = json.dumps(dict(zip(("x", "y", "width", "height"), each.box, strict=True)))
        votes = {
            f"skin_tone_{tone}": {7: 2, 2: 1}.get(tone, 0) if each.dark else {3: 2, 9: 1}.get(tone, 0)
            for tone in range(1, 11)
        }
        rows.append({"person_id": each.id, "filename": name, "class1": "doctor", "bounding_box": box, **votes})
    return write_csv(folder / "annotations.csv", rows)


def fhibe(scene, folder):
    rows = [
        {
            "filepath": name,
            "subject_id": f"subject-{each.id:012d}",
            "image_width": scene.sizes[name][0],
            "image_height": scene.sizes[name][1],
            "person_bbox": str(list(each.box)),
            "apparent_skin_color": "1. [136, 105, 81]" if each.dark else "4. [189, 163, 137]",
        }
        for name, each in scene.rows
    ]
    return write_csv(folder / "fhibe.csv", rows)


def kitti(scene, folder):
    for name, people in scene.people.items():
        corners = [f"{x}.00 {y}.00 {x + w}.00 {y + h}.00" for each in people for x, y, w, h in [each.box]]
        lines = [f"Pedestrian 0.00 0 -0.20 {box} 1.89 0.48 1.20 1.84 1.47 8.41 0.01\n" for box in corners]
        write(folder / "label_2" / name.replace(".jpg", ".txt"), "".join(lines))
    return folder / "label_2"


def wider_person(scene, folder):
    for name, people in scene.people.items():
        lines = [f"1 {x} {y} {x + w} {y + h}\n" for each in people for x, y, w, h in [each.box]]
        write(folder / "Annotations" / f"{name}.txt", f"{len(lines)}\n{''.join(lines)}")
    return folder / "Annotations"


def eurocity(scene, folder):
    for name, (width, height) in scene.sizes.items():
        children = [
            {"identity": "pedestrian", "x0": x, "y0": y, "x1": x + w, "y1": y + h, "tags": [], "children": []}
            for each in scene.people[name]
            for x, y, w, h in [each.box]
        ]
        frame = {"children": children, "identity": "frame", "imagewidth": width, "imageheight": height}
        write(folder / "roma" / name.replace(".jpg", ".json"), json.dumps(frame))
    return folder / "roma"


_WRITERS = (yolo, voc, cvat, mot, crowdhuman, open_images, facet, fhibe, kitti, wider_person, eurocity)
WRITERS = {writer.__name__: writer for writer in _WRITERS}
WITHOUT_ATTRIBUTES = ("yolo", "mot", "kitti", "wider_person", "eurocity")
