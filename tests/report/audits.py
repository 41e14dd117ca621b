"""Small seeded audits of generated scenes, made by the real engine."""

import numpy as np
from PIL import Image

import pi_mmdet

WIDTH, HEIGHT = 320, 200
PEOPLE_PER_IMAGE = 3
HOSTILE = (
    '<img src=x onerror="alert(1)">',
    "=cmd|' /c calc'!a0",
    r"$\frac{1$ & 5% _x_ #2 ~^",
    "[肤色]很深 St. Louis: a",
    "long" * 40,
)


def scenes(sizes, attribute="skin_tone", seed=0):
    """COCO labels with `sizes[group]` people of each group. Those of the group None have no label."""
    random = np.random.default_rng(seed)
    groups = [group for group, size in sizes.items() for _ in range(size)]
    random.shuffle(groups)
    annotations = [
        {
            "id": index + 1,
            "image_id": index // PEOPLE_PER_IMAGE + 1,
            "category_id": 1,
            "bbox": [
                15 + 100 * (index % PEOPLE_PER_IMAGE),
                20,
                int(random.integers(40, 80)),
                int(random.integers(90, 160)),
            ],
            "iscrowd": 0,
            "attributes": {"occluded": bool(random.random() < 0.3)} | ({} if group is None else {attribute: group}),
        }
        for index, group in enumerate(groups)
    ]
    images = [
        {
            "id": number,
            "file_name": f"{number}.jpg",
            "width": WIDTH,
            "height": HEIGHT,
            "attributes": {"time_of_day": "night" if number % 12 == 0 else "daytime"},
        }
        for number in range(1, annotations[-1]["image_id"] + 1)
    ]
    return {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}


def detect(labels, worse=None, seed=1):
    """Jittered boxes and some false positives. The group `worse` is missed far more often."""
    random = np.random.default_rng(seed)
    found = []
    for person in labels["annotations"]:
        common = {"image_id": person["image_id"], "category_id": 1}
        if random.random() > (0.5 if worse in person["attributes"].values() else 0.06):
            box = np.abs(person["bbox"] + random.normal(0, 4.5, 4))
            found.append(common | {"bbox": box.round(1).tolist(), "score": round(random.beta(4, 1.2), 4)})
        if random.random() < 0.3:
            box = [*random.uniform(0, 150, 2).round(1).tolist(), 20, 40]
            found.append(common | {"bbox": box, "score": round(random.beta(1, 2), 4)})
    return found


def write_images(labels, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for image in labels["images"]:
        shade = 40 + image["id"] * 7 % 160
        Image.new("RGB", (WIDTH, HEIGHT), (shade, shade, shade)).save(folder / image["file_name"])
    return folder


def audit_of(sizes, *, attribute="skin_tone", runs=("model",), worse=None, extra=(), **options):
    """`extra` names more attributes of people, each with three values at random."""
    labels, random = scenes(sizes, attribute), np.random.default_rng(2)
    for person in labels["annotations"]:
        person["attributes"] |= {name: "abc"[random.integers(3)] for name in extra}
    detections = {run: detect(labels, worse, seed) for seed, run in enumerate(runs, start=1)}
    grouped = {"attribute": attribute} if any(sizes) else {}
    return pi_mmdet.audit(labels, detections, **{"resamples": 200, "synthetic": True} | grouped | options)


def full_audit(images):
    """Two models, a planted gap, slices of which one is too small, an adjustment, a gate and a gallery."""
    sizes = {"LS": 150, "DS": 60, "unknown": 9, None: 12}
    write_images(scenes(sizes), images)
    options = {"by": ["occluded", "time_of_day"], "adjust": ["occluded"], "max_gap": 5, "gallery": 24}
    return audit_of(sizes, runs=("first", "second"), worse="DS", images=images, **options)


def cameras_audit():
    """Three cameras that box people equally well. `dim` has its scores halved, and `haunted` has phantoms."""
    labels = scenes({None: 720})
    camera = {image["id"]: ("good", "good", "dim", "haunted")[image["id"] % 4] for image in labels["images"]}
    for image in labels["images"]:
        image["attributes"]["camera"] = camera[image["id"]]
    found = [
        each | {"score": each["score"] * (0.49 if camera[each["image_id"]] == "dim" else 1)} for each in detect(labels)
    ]
    phantom = {"category_id": 1, "bbox": [300, 185, 12, 12], "score": 0.9}
    found += [phantom | {"image_id": image} for image, name in camera.items() if name == "haunted"]
    options = {"by": ["occluded"], "adjust": ["occluded"], "max_gap": 5, "max_miss_rate": 40}
    return pi_mmdet.audit(labels, found, attribute="camera", resamples=200, synthetic=True, **options)


def sized_audit():
    """Groups that are bins of size. Half of the smallest people are missed, and the reference is not the first bin."""
    labels = scenes({None: 360})
    for person in labels["annotations"]:
        person["attributes"]["build"] = "slight" if person["bbox"][2] * person["bbox"][3] < 75**2 else "other"
    options = {"by": ["occluded"], "adjust": ["occluded"], "max_gap": 5, "target_miss_rate": 30}
    return pi_mmdet.audit(labels, detect(labels, "slight"), attribute="box_size@75@85", resamples=200, **options)
