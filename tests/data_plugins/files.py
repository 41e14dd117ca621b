"""Small label files with their images."""

import json

from mmdet.registry import DATASETS
from PIL import Image

LOAD = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations", with_bbox=True)]
PACK = [dict(type="PackDetInputs")]


def write_coco(folder, images, *, categories=("person", "car"), size=(64, 48), name="labels.json", **image_keys):
    """Write COCO labels and grey images. `images` has a list of annotations for each image, `category` by name.

    Each of `image_keys` is a list with a value for each image.
    """
    (folder / "images").mkdir(parents=True, exist_ok=True)
    records, annotations = [], []
    for index, boxes in enumerate(images):
        Image.new("RGB", size, "grey").save(folder / "images" / f"{index}.png")
        extra = {key: values[index] for key, values in image_keys.items()}
        records.append({"id": index + 1, "file_name": f"{index}.png", "width": size[0], "height": size[1], **extra})
        for box in map(dict, boxes):
            category = categories.index(box.pop("category", categories[0])) + 1
            bbox = box.setdefault("bbox", [4, 4, 10, 20])
            standard = {"image_id": index + 1, "category_id": category, "area": bbox[2] * bbox[3], "iscrowd": 0}
            annotations.append({"id": len(annotations) + 1, **standard, **box})
    classes = [{"id": index + 1, "name": category} for index, category in enumerate(categories)]
    (folder / name).write_text(json.dumps({"images": records, "annotations": annotations, "categories": classes}))
    return folder / name


def coco_config(labels, type="GroupedDataset", **options):
    files = dict(data_root=str(labels.parent), ann_file=labels.name, data_prefix=dict(img="images"))
    quick = dict(cache=False) if type == "GroupedDataset" else dict(serialize_data=False)
    return {"type": type, **files, **quick, "pipeline": LOAD + PACK, **options}


def coco_dataset(labels, **options):
    return DATASETS.build(coco_config(labels, **options))


def people(*tones):
    """Each has a box of their own, since one that is there twice counts once."""
    boxes = [{"bbox": [4 + place % 40, 4 + place // 40, 10, 20]} for place in range(len(tones))]
    return [box | {"skin_tone": tone} if tone else box for box, tone in zip(boxes, tones, strict=True)]


def group_names(sample):
    """The name of each box's group in a packed sample."""
    data = sample["data_samples"]
    return [data.group_names[code] if code >= 0 else None for code in data.gt_instances.groups.tolist()]
