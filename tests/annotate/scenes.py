"""Small synthetic inputs for the labelling tests."""

import json
from contextlib import nullcontext
from unittest.mock import patch

import pandas as pd
from PIL import Image

from pi_mmdet.annotate.prepare import prepare_tasks
from pi_mmdet.annotate.tasks.folder import read_tasks
from pi_mmdet.cli import main

BOXES = [(10, 20, 80, 130), (120, 10, 100, 140)]
COLOURS = [(200, 40, 40), (40, 40, 200)]
#: A scheme of the user's own, whose words must stay text wherever they go.
AGE_SCHEME = """attribute = "age"
question = "Age? <img src=x onerror=alert(1)> ${crop} $item"
instructions = ["</li><script>alert(1)</script>"]
answers = [
    { value = "1", group = "child", text = "Under <b>12</b> & \\"small\\"", key = "c" },
    { value = "=adult", text = "Adult", key = "a" },
    { value = "unknown", text = "No idea", key = "u" },
]
"""


def write_scenes(folder, images, first_id=1, prefix="scene"):
    """Each image holds a red and a blue rectangle for people, one too small to label, and a car."""
    (folder / "images").mkdir(exist_ok=True)
    picture = Image.new("RGB", (320, 160), (120, 120, 120))
    for (x, y, w, h), colour in zip(BOXES, COLOURS, strict=True):
        picture.paste(colour, (x, y, x + w, y + h))
    coco = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "person"}, {"id": 2, "name": "car"}]}
    for number in range(images):
        name, time = f"{prefix}{number}.png", "night" if number % 2 else "daytime"
        picture.save(folder / "images" / name)
        coco["images"].append({"id": number + 1, "file_name": name, "width": 320, "height": 160, "time_of_day": time})
        for box, category in [(BOXES[0], 1), (BOXES[1], 1), ((250, 5, 20, 40), 1), ((200, 50, 110, 100), 2)]:
            label = {"image_id": number + 1, "category_id": category, "bbox": box, "occluded": box == BOXES[1]}
            coco["annotations"].append({"id": first_id + len(coco["annotations"]), **label})
    (folder / "val.json").write_text(json.dumps(coco))
    return folder / "val.json"


def prepare(labels, **options):
    prepare_tasks(labels, labels.parent / "images", labels.parent / "tasks", **options)
    return labels.parent / "tasks"


def ids(folder):
    return [item.item for item in read_tasks(folder).items]


def write_votes(path, answers):
    """Scripted votes from `{item: "LS LS DS"}`, by the voters v1, v2, ... in turn."""
    rows = [f"{item},v{n},{answer}\n" for item, text in answers.items() for n, answer in enumerate(text.split(), 1)]
    path.write_text("item,voter,label\n" + "".join(rows), encoding="utf-8")
    return path


def merge(*arguments, out, draw=False):
    """Run `pi-mmdet votes merge`, and return consensus.csv by item, and agreement.json.

    The page, the figure and the tables take most of its time, and are written only with `draw`.
    """
    with nullcontext() if draw else patch("pi_mmdet.annotate.votes.quality.page.quality_files", return_value={}):
        assert main(["votes", "merge", *map(str, arguments), "--out", str(out)]) == 0
    consensus = pd.read_csv(out / "consensus.csv", keep_default_na=False, dtype={"item": str}).set_index("item")
    return consensus, json.loads((out / "agreement.json").read_text())
