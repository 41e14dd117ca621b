"""Plants darkness or small size in synthetic scenes, chooses a fix, and audits it on fresh scenes.

    python -m tools.benchmarks.fix.planted OUT

The detector is synthetic too, but it reads pixels and nothing else: it scales an image to a fixed size, as a network
does, and looks for red upright blobs. It exits 1 unless each fix halves the worst-served group's miss rate, and no
other group loses over 1 point.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

import pi_mmdet

WIDTH, HEIGHT, SEEN_SIZE = 480, 360, (160, 120)
ASPECT, PLANTED_SHARE, DARK_GAIN = 0.4, 0.4, 0.25
#: What each cause calls its attribute, the group that has it, and the other.
CAUSES = {"darkness": ("light", "night", "day"), "size": ("distance", "far", "near")}


def detect(image: Image.Image) -> dict[str, np.ndarray]:
    pixels = np.asarray(image.resize(SEEN_SIZE, Image.Resampling.BOX), np.float32)
    redness = ndimage.gaussian_filter(pixels[..., 0] - pixels[..., 1:].mean(axis=2), 1.0)
    boxes, scores = [], []
    for rows, columns in ndimage.find_objects(ndimage.label(redness > 5)[0]):
        peak = redness[rows, columns].max()
        down, across = np.nonzero(redness[rows, columns] > peak / 2)
        box = np.add([across.min(), down.min(), across.max() + 1, down.max() + 1], [columns.start, rows.start] * 2)
        box = box * np.tile(np.divide(image.size, SEEN_SIZE), 2)
        misshapen = np.log((box[2] - box[0]) / (box[3] - box[1]) / ASPECT) ** 2
        boxes.append(box)
        scores.append(1 / (1 + np.exp(4 * misshapen - (peak - 35) / 8)))
    return {"boxes": np.reshape(boxes, (-1, 4)), "scores": np.array(scores)}


def write_scenes(folder: Path, cause: str, count: int, seed: int) -> Path:
    """Write the images, and return the path of their labels. Three people and two decoys stand in five lanes."""
    random, (attribute, planted, other) = np.random.default_rng(seed), CAUSES[cause]
    folder.mkdir(parents=True, exist_ok=True)
    people: list[dict[str, Any]] = []
    images, noise = [], random.normal(0, 2, (2 * HEIGHT, WIDTH, 3)).astype(np.float32)
    for number in range(count):
        pixels = np.full((HEIGHT, WIDTH, 3), random.uniform(90, 130), np.float32)
        is_dark = cause == "darkness" and random.random() < PLANTED_SHARE
        for place, lane in enumerate(random.permutation(5)):
            is_person = place < 3
            is_small = cause == "size" and random.random() < PLANTED_SHARE
            h = int(random.uniform(18, 30) if is_small else random.uniform(60, 110))
            w = min(round(h * (ASPECT if is_person else random.uniform(0.3, 1.5))), 76)
            x, y = 96 * int(lane) + 8 + int(random.integers(80 - w)), int(random.integers(HEIGHT - h))
            pixels[y : y + h, x : x + w, 0] += random.uniform(40, 110) if is_person else random.uniform(15, 55)
            if is_person:
                group = {attribute: planted if is_small or is_dark else other}
                people.append(
                    {"id": len(people), "image_id": number, "category_id": 1, "bbox": [x, y, w, h], "attributes": group}
                )
        pixels = pixels * (DARK_GAIN if is_dark else 1) + noise[random.integers(HEIGHT) :][:HEIGHT]
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.bmp")
        images.append({"id": number, "file_name": f"{number}.bmp", "width": WIDTH, "height": HEIGHT})
    labels = {"images": images, "annotations": people, "categories": [{"id": 1, "name": "person"}]}
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder / "labels.json"


def confirm(out: Path, cause: str) -> bool:
    attribute, planted, other = CAUSES[cause]
    shared: dict[str, Any] = {"model": detect, "attribute": attribute, "synthetic": True}
    labels = write_scenes(out / "choosing", cause, 200, seed=0)
    fixed = pi_mmdet.fix(labels, images=labels.parent, out=out / "fix", **shared)
    print(f"\n== {cause} ==\n{fixed}\n\nOn 400 fresh scenes, at the threshold that the fix gives:")
    if fixed.remedy is None:
        return False
    fresh, rates = write_scenes(out / "fresh", cause, 400, seed=1), []
    for name, fix in (("unchanged", None), (fixed.remedy, out / "fix/fix.json")):
        table = pi_mmdet.audit(fresh, images=fresh.parent, fix=fix, gallery=0, resamples=0, **shared).results
        value = table.set_index(["metric", "group"])["value"]
        rates.append(100 * value["miss_rate"])
        print(f"  {name}: {planted} {rates[-1][planted]:.1f}%, {other} {rates[-1][other]:.1f}%, ", end="")
        print(f"{value['fppi', 'all']:.3f} false positives per image")
    before, after = rates
    return bool(after[planted] <= before[planted] / 2 and after[other] <= before[other] + 1)


if __name__ == "__main__":
    sys.exit(not all([confirm(Path(sys.argv[1], cause), cause) for cause in CAUSES]))
