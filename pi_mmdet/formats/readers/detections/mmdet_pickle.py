"""The pickle that MMDetection's `test.py --out` writes: a dict per image."""

from typing import Any

import numpy as np

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.boxes import XYXY
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.formats.records import joined
from pi_mmdet.io.inert_pickle import Call, as_array, load_inert

FORMAT = "mmdetection-pickle"


def read_detections(data: bytes, where: str) -> DetectionParts:
    """Read the predictions without running any of the file's code or importing torch."""
    samples = load_inert(data, where, "Use the pickle that MMDetection's `--out` writes, or its `.bbox.json` results.")
    if not isinstance(samples, list) or not all(
        isinstance(each, dict) and "pred_instances" in each for each in samples
    ):
        raise InputError(
            f"{where} is a pickle, but not MMDetection 3's `--out`, which has a dict with `pred_instances` per image. "
            "MMDetection 2's pickles name no images: use its `.bbox.json` results."
        )
    images: dict[Any, Any] = {}
    counts, boxes, scores, classes = [], [], [], []
    named = all(isinstance(sample.get("img_path"), str) for sample in samples)
    total = 0
    for position, sample in enumerate(samples, start=1):
        try:
            image_id = _image_id(sample.get("img_id"))
            corners, score, index = _instances(sample["pred_instances"])
        except ValueError as error:
            raise InputError(f"{where}, image {position:,}: {error}. Run the test again with `--out`.") from None
        key = sample["img_path"] if named else image_id
        if key is None:
            raise InputError(f"{where}, image {position:,} has no `img_path` or `img_id`. Keep them in `meta_keys`.")
        # The distributed sampler pads its last batch with repeats.
        if key in images:
            continue
        total += len(score)
        if total > len(data):
            raise InputError(f"{where} repeats the same boxes under many images. Run the test again with `--out`.")
        images[key] = image_id
        counts.append(len(score))
        boxes.append(corners)
        scores.append(score)
        classes.append(index)
    indices, category = np.unique(joined(classes, np.int64), return_inverse=True)
    return DetectionParts(
        format=FORMAT,
        images=list(images),
        image=np.repeat(np.arange(len(counts)), counts),
        classes=indices.tolist(),
        category=category,
        numbers=joined(boxes, width=4).astype(np.float64),
        scores=joined(scores).astype(np.float64),
        box_format=XYXY,
        named=named,
        indexed=True,
        lists_every_image=True,
    )


def _image_id(value: Any) -> Any:
    if isinstance(value, Call):
        return as_array(value).item()
    return value if isinstance(value, int | str) else None


def _instances(instances: Any) -> tuple[Any, Any, Any]:
    if not isinstance(instances, dict) or not {"bboxes", "scores", "labels"} <= instances.keys():
        raise ValueError("`pred_instances` lacks `bboxes`, `scores` or `labels`")
    boxes, scores, labels = (as_array(instances[key]) for key in ("bboxes", "scores", "labels"))
    if (
        scores.ndim != 1
        or labels.shape != scores.shape
        or (boxes.shape != (len(scores), 4) and (boxes.size or scores.size))
    ):
        raise ValueError(f"its boxes, scores and labels have the shapes {boxes.shape}, {scores.shape}, {labels.shape}")
    if labels.dtype.kind == "f" and not (np.abs(labels) < 2**31).all():
        raise ValueError("its `labels` are not class indices")
    return boxes.reshape(-1, 4), scores, labels.astype(np.int64)
