"""Images of white rectangles on black, and a detector of them that records each image that it is given."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[2]
DETECTOR = """
import os, signal
import numpy as np

SCORE = 0.9

def detect(image):
    with open("calls.log", "a") as log:
        log.write(f"{image.size}\\n")
    if os.path.exists("kill") and len(open("calls.log").readlines()) == int(open("kill").read()):
        os.kill(os.getpid(), signal.SIGKILL)
    box = image.convert("L").point(lambda grey: 255 * (grey > 100)).getbbox()
    boxes = [box, (0, 0, 5, 5)] if box else []
    return {"boxes": boxes, "scores": [SCORE, 0.95][: len(boxes)], "labels": ["Person", "car"][: len(boxes)]}
"""


def write_scenes(folder, count=12, greys=(255, 255)):
    """Write `images/`, `labels.json` and `finder.py`. Even images are of site a, and odd ones of b."""
    random = np.random.default_rng(0)
    (folder / "images").mkdir()
    images, annotations = [], []
    for index in range(count):
        width, height = ((96, 64), (80, 72), (96, 64))[index % 3]
        box = [int(random.integers(low, high)) for low, high in ((6, 45), (2, 20), (16, 30), (25, 40))]
        image = Image.new("RGB", (width, height))
        image.paste((greys[index % 2],) * 3, (box[0], box[1], box[0] + box[2], box[1] + box[3]))
        image.save(folder / "images" / f"{index:03}.png")
        images.append({"id": index, "file_name": f"{index:03}.png", "width": width, "height": height})
        person = {"id": index + 1, "image_id": index, "category_id": 1, "bbox": box}
        annotations.append(person | {"attributes": {"site": "ab"[index % 2]}})
    labels = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    (folder / "labels.json").write_text(json.dumps(labels))
    (folder / "finder.py").write_text(DETECTOR)
    return labels


def calls():
    """How many images the detector was given since this was last asked."""
    log = Path("calls.log")
    count = len(log.read_text().splitlines()) if log.exists() else 0
    log.unlink(missing_ok=True)
    return count


def saved(path="out.json"):
    return json.loads(Path(path).read_text())["detections"]


def in_new_process(*arguments):
    code = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from pi_mmdet.cli import main; main({list(arguments)!r})"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
