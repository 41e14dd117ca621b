"""Awkward random scenes, and pycocotools' answers for them."""

import contextlib
import io

import numpy as np
import pandas as pd
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pi_mmdet.core.tables import BOX_COLUMNS, Detections, Labels


def make_labels(image, boxes, image_count, of_boxes=None, of_images=None, crowd=False, ignore=False, ids=None):
    def typed(columns, rows):
        frame = pd.DataFrame(columns or {}, index=range(rows))
        return frame.apply(lambda column: column if column.dtype == float else column.astype("category"))

    names = [f"{index:05d}.jpg" for index in range(image_count)]
    images = pd.DataFrame({"name": names, "id": ids, "width": np.nan, "height": np.nan})
    table = pd.DataFrame(np.array(boxes, float).reshape(-1, 4), columns=BOX_COLUMNS)
    table = table.assign(image=np.array(image, int), label_id="", category="person", crowd=crowd, ignore=ignore)
    return Labels(images, table, typed(of_images, image_count), typed(of_boxes, len(table)))


def make_detections(rows, name="run"):
    """From rows of image, x, y, w, h and score."""
    rows = np.array(rows, float).reshape(-1, 6)
    return Detections(name, rows[:, 0].astype(np.int64), rows[:, 1:5].copy(), rows[:, 5].copy())


def random_scenes(seed, images=25, people=90):
    """Overlapping people on a coarse grid, so that IoUs tie; tied scores; crowds; empty and overfull images."""
    random = np.random.default_rng(seed)
    image = random.integers(images - 3, size=people)
    boxes = np.column_stack([random.integers(0, 6, (people, 2)) * 4, random.integers(5, 9, (people, 2)) * 4])
    labels = make_labels(
        image,
        boxes,
        images,
        {
            "skin_tone": random.choice(["LS", "LS", "DS", "unknown", None], people),
            "occluded": random.choice(["true", "false"], people),
        },
        {"time_of_day": random.choice(["daytime", "night"], images)},
        crowd=random.random(people) < 0.06,
        ignore=random.random(people) < 0.06,
        ids=random.permutation(images).tolist(),
    )
    near = random.integers(people, size=2 * people)
    stray = np.append(random.integers(images, size=people), np.full(110, image[0]))
    found = np.vstack([boxes[near] + random.integers(-2, 3, (len(near), 4)), random.integers(8, 40, (len(stray), 4))])
    scores = np.append(random.integers(3, 11, len(near)), random.integers(1, 8, len(stray))) / 10
    rows = np.column_stack([np.append(image[near], stray), found, scores])
    return labels, make_detections(random.permutation(rows))


def coco_eval(labels, detections, counted, images, cap=100):
    """Evaluate the rows `images`, repeats included, with everyone but the `counted` boxes ignored."""
    ids = labels.images["id"].tolist()
    truth, found = [], []
    listed = sorted(images, key=lambda image: labels.images["name"][image] if ids[image] is None else ids[image])
    boxes, crowd = labels.boxes[BOX_COLUMNS].to_numpy(), labels.boxes["crowd"].to_numpy()
    for number, image in enumerate(listed, start=1):
        common = {"image_id": number, "category_id": 1}
        for row in np.flatnonzero(labels.boxes["image"].to_numpy() == image):
            marks = {"id": len(truth) + 1, "iscrowd": int(crowd[row]), "area": 1 if counted[row] else -1}
            truth.append(common | marks | {"bbox": boxes[row].tolist(), "row": row})
        for row in np.flatnonzero(detections.image == image):
            found.append(common | {"bbox": detections.boxes[row].tolist(), "score": float(detections.scores[row])})
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        numbered = [{"id": number + 1} for number in range(len(listed))]
        coco.dataset = {"info": {}, "images": numbered, "annotations": truth, "categories": [{"id": 1}]}
        coco.createIndex()
        evaluation = COCOeval(coco, coco.loadRes(found), "bbox")
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 1e10]], ["all"]
        evaluation.params.maxDets = [cap]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation


def coco_figures(labels, detections, counted, images, cap=100):
    precision = coco_eval(labels, detections, counted, images, cap).eval["precision"][:, :, 0, 0, 0]
    return {"AP": precision.mean(), "AP50": precision[0].mean(), "AP75": precision[5].mean()}


def matches_against_everyone(labels, detections, images=None):
    """pycocotools' matches, with every detection kept. A row per detection that counts and IoU threshold, by rank.

    `row` is the box that it found, or that it lies on as a false positive, or -1 for background.
    """
    images = range(len(labels.images)) if images is None else images
    evaluation = coco_eval(labels, detections, countable(labels), images, cap=10**6)
    truth, records = evaluation.cocoGt.anns, []
    for image in filter(None, evaluation.evalImgs):
        people = [truth[key] for key in sorted(image["gtIds"]) if not truth[key]["iscrowd"]]
        for place, key in enumerate(image["dtIds"]):
            found = evaluation.cocoDt.anns[key]
            overlaps = [mask.iou([found["bbox"]], [person["bbox"]], [0])[0, 0] for person in people]
            owner = people[np.argmax(overlaps)]["row"] if max(overlaps, default=0) >= 0.3 else -1
            for threshold in np.flatnonzero(~image["dtIgnore"][:, place].astype(bool)):
                person = truth.get(int(image["dtMatches"][threshold, place]))
                iou = mask.iou([found["bbox"]], [person["bbox"]], [0])[0, 0] if person else 0.0
                records.append((threshold, found["score"], bool(person), person["row"] if person else owner, iou))
    table = pd.DataFrame(records, columns=["threshold", "score", "is_hit", "row", "iou"])
    return table.sort_values("score", ascending=False, kind="stable")


def literal_balanced_ap(matches, weights):
    """The definition at each threshold, given a weight for each box: 1 for the group's people, and 0 for others."""
    sums, weights = np.zeros(10), np.append(weights, 0.0)
    for threshold in range(10):
        hits = wrong = 0.0
        for one in matches[matches["threshold"] == threshold].itertuples():
            weight = weights[one.row]
            if one.is_hit and weight:
                sums[threshold] += weight * (hits + weight / 2) / (hits + weight / 2 + wrong)
            hits, wrong = hits + weight * one.is_hit, wrong + weight * (not one.is_hit)
    return sums / weights.sum()


def countable(labels):
    return ~(labels.boxes["crowd"] | labels.boxes["ignore"]).to_numpy()


def having(labels, attribute, *values):
    return countable(labels) & labels.attribute(attribute).isin(values).to_numpy()


def images_with(labels, counted):
    return np.unique(labels.boxes["image"].to_numpy()[counted])


def row_of(result, group, metric, within="all", table="results"):
    rows = getattr(result, table)
    (index,) = rows.index[(rows["group"] == group) & (rows["metric"] == metric) & (rows["slice"] == within)]
    return rows.loc[index]
