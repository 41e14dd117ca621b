import json
import re
import shutil
from collections import Counter

import pytest
from mmdet.registry import DATASETS
from mmengine.dataset import pseudo_collate
from PIL import Image
from torch.utils.data import DataLoader

from pi_mmdet import InputError
from pi_mmdet.plugins.data import GroupedDataset
from tests.data_plugins.files import LOAD, PACK, coco_config, coco_dataset, group_names, people, write_coco

BDD_CLASSES = ("bike", "bus", "car", "motor", "person", "traffic light", "traffic sign", "train", "truck")
CORNERS = {"x1": 10, "y1": 5, "x2": 19, "y2": 34}


def bdd(root, split="val", **options):
    defaults = dict(metainfo=dict(classes=BDD_CLASSES), pipeline=LOAD + PACK, cache=False)
    return GroupedDataset(data_root=root, split=split, **{**defaults, **options})


def write_bdd(root, path, categories):
    """One frame, a.jpg, with a box of each category."""
    (root / "images/100k/val").mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (64, 48)).save(root / "images/100k/val/a.jpg")
    labels = [
        {"id": index, "category": category, "box2d": {**CORNERS, "x1": 10 * index, "x2": 10 * index + 9}}
        for index, category in enumerate(categories)
    ]
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text(json.dumps([{"name": "a.jpg", "labels": labels}]))


def test_instances_equal_stock_coco_datasets(tmp_path):
    boxes = [
        {"bbox": [1.5, 2.25, 10, 20], "skin_tone": "DS"},
        {"category": "car", "iscrowd": 1},
        {"bbox": [5, 5, 0.5, 9]},
        {"bbox": [64, 5, 4, 9]},
        {"category": "dog"},
    ]
    labels = write_coco(tmp_path, [boxes, [], people("LS")], categories=("person", "car", "dog"))
    options = dict(metainfo=dict(classes=("person", "car")), test_mode=True)
    ours, stock = coco_dataset(labels, **options), coco_dataset(labels, type="CocoDataset", **options)
    assert len(ours) == len(stock) == 3
    for index in range(3):
        got, expected = ours.get_data_info(index), stock.get_data_info(index)
        for instance in got["instances"]:
            del instance["group"]
        for key in ("instances", "img_path", "img_id", "width", "height"):
            assert got[key] == expected[key]
        assert ours.get_cat_ids(index) == stock.get_cat_ids(index)


def test_the_log_names_the_files_and_gives_table_1(streets, log):
    dataset = bdd(streets, "train")
    tones = Counter(line.split(",")[2] for line in (streets / "groups/train.csv").read_text().splitlines()[1:])
    text = "\n".join(log)
    for name in ("labels/bdd100k_labels_images_train.json", "groups/train.csv", "images/100k/train", "Synthetic"):
        assert name in text
    counts = {line.split()[0]: line.split()[1] for line in text.splitlines() if line.startswith(("  LS", "  DS"))}
    assert counts == {"LS": str(tones["LS"]), "DS": str(tones["DS"])}
    assert (
        Counter(name for sample in map(dataset.__getitem__, range(12)) for name in group_names(sample) if name) == tones
    )


def test_the_log_counts_nobody_in_the_images_that_training_leaves_out(tmp_path, log):
    coco_dataset(write_coco(tmp_path, [people("LS", None), people("DS"), people(None, None)]))
    (table,) = (message for message in log if message.startswith("People by skin_tone, in the 2 images"))
    assert re.search(r"no label +1 +1 ", table)


def test_the_root_is_read_from_the_environment_when_the_dataset_is_built(streets, monkeypatch):
    monkeypatch.setenv("BDD100K_ROOT", str(streets))
    dataset = GroupedDataset(split="val", test_mode=True, cache=False)
    info = dataset.get_data_info(0)
    assert (len(dataset), info["width"], info["height"]) == (15, 640, 360)


def test_2018_and_det_20_names_give_the_same_classes(tmp_path):
    write_bdd(tmp_path, "labels/det_20/det_val.json", ["pedestrian", "rider", "bicycle", "motorcycle", "other person"])
    newer = bdd(tmp_path).get_data_info(0)["instances"]
    write_bdd(tmp_path, "labels/bdd100k_labels_images_val.json", ["person", "rider", "bike", "motor"])
    older = bdd(tmp_path).get_data_info(0)["instances"]
    assert [BDD_CLASSES[each["bbox_label"]] for each in older] == ["person", "person", "bike", "motor"]
    assert older[0]["bbox"] == [0, 5, 10, 35]
    assert newer[:4] == older
    assert (newer[4]["bbox_label"], newer[4]["ignore_flag"]) == (BDD_CLASSES.index("person"), 1)
    assert bdd(tmp_path, metainfo=dict(classes="coco")).get_cat_ids(0) == [0, 0, 1, 3]
    assert bdd(tmp_path, metainfo=dict(classes=("rider", "pedestrian"))).get_cat_ids(0) == [1, 0]


def test_the_authors_folder_gives_groups_where_there_is_no_table(tmp_path):
    write_bdd(tmp_path, "labels/det_20/det_val.json", ["pedestrian", "car", "pedestrian"])
    records = [
        {"name": name, "category": "person", "bbox": [20, 6, 29, 34], "fitz_category": tone, "occluded": False}
        for name, tone in (("a.jpg", "DS"), ("of-the-training-set.jpg", "LS"))
    ]
    (tmp_path / "annotations/bdd100kstyle").mkdir(parents=True)
    (tmp_path / "annotations/bdd100kstyle/bdd100k.json").write_text(json.dumps(records))
    assert group_names(bdd(tmp_path)[0]) == [None, None, "DS"]
    (tmp_path / "groups").mkdir()
    (tmp_path / "groups/val.csv").write_text("image,label_id,skin_tone\na.jpg,0,LS\n")
    assert group_names(bdd(tmp_path)[0]) == ["LS", None, None]


def test_which_images_are_used(tmp_path):
    labels = write_coco(tmp_path, [people("LS"), people(None), people("unknown"), [], people("DS", None)])

    def images(**options):
        dataset = coco_dataset(labels, **options)
        return [dataset.get_data_info(index)["img_id"] for index in range(len(dataset))]

    assert images() == [1, 3, 5]
    assert images(all_images=True) == images(test_mode=True) == [1, 2, 3, 4, 5]
    assert images(all_images=True, filter_cfg=dict(filter_empty_gt=True)) == [1, 2, 3, 5]
    assert images(test_mode=True, skip_uncounted=True) == [1, 5]
    assert images(indices=2) == images(indices=2, serialize_data=True) == [1, 3]
    with pytest.raises(InputError, match="leaves no image"):
        images(filter_cfg=dict(min_size=49))


def test_ignored_boxes_are_kept_and_flagged(tmp_path):
    labels = write_coco(tmp_path, [[{"skin_tone": "LS"}, {"skin_tone": "LS", "ignore": 1}, {"iscrowd": 1}]])
    sample = coco_dataset(labels)[0]["data_samples"]
    assert (len(sample.gt_instances), sample.ignored_instances.groups.tolist()) == (1, [0, -1])


def test_an_images_attribute_and_an_intersection(tmp_path):
    boxes = [*people("LS", "DS", None), {"category": "car"}]
    labels = write_coco(tmp_path, [boxes, boxes], city=["Lima", "Oslo"])
    options = dict(metainfo=dict(classes=("person", "car")))
    assert group_names(coco_dataset(labels, attribute="City", **options)[1]) == ["Oslo", "Oslo", "Oslo", None]
    crossed = coco_dataset(labels, attribute="skin_tone+city", **options)
    assert group_names(crossed[0]) == ["LS+Lima", "DS+Lima", None, None]
    assert crossed.metainfo["groups"] == ("DS+Lima", "DS+Oslo", "LS+Lima", "LS+Oslo")


def test_one_pipeline_serves_labels_with_masks_and_without(tmp_path):
    pipeline = [LOAD[0], {**LOAD[1], "with_mask": True}, *PACK]
    without = coco_dataset(write_coco(tmp_path, [people("LS")]), pipeline=pipeline)
    assert not without.metainfo["has_masks"]
    assert "masks" not in without[0]["data_samples"].gt_instances

    triangle = {"skin_tone": "DS", "segmentation": [[4, 4, 14, 4, 4, 24]]}
    with pytest.raises(InputError, match="1 boxes .* have no mask"):
        coco_dataset(write_coco(tmp_path, [[*people("LS"), triangle]]), pipeline=pipeline)
    masked = coco_dataset(write_coco(tmp_path, [[triangle]]), pipeline=pipeline)
    assert masked.metainfo["has_masks"]
    assert group_names(masked[0]) == ["DS"]
    assert masked[0]["data_samples"].gt_instances.masks.areas[0] == pytest.approx(100, abs=10)


def test_a_resized_image_stops_training_when_it_is_loaded_if_not_before(tmp_path):
    labels = write_coco(tmp_path, [people("LS")] * 40)
    Image.new("RGB", (32, 24)).save(tmp_path / "images" / "1.png")
    dataset = coco_dataset(labels)
    assert group_names(dataset[0]) == ["LS"]
    with pytest.raises(InputError, match="1.png is 32x24 pixels"):
        dataset[1]


def test_concatenated_datasets_share_one_list_of_groups(tmp_path):
    first = coco_config(write_coco(tmp_path / "a", [people("LS", "unknown")]))
    second = coco_config(write_coco(tmp_path / "b", [people("DS", "LS")]))
    plain = coco_config(write_coco(tmp_path / "c", [people(None)]), "CocoDataset", metainfo=dict(classes=("person",)))
    parts = [first, dict(type="RepeatDataset", times=1, dataset=second)]
    joined = DATASETS.build(dict(type="ConcatDataset", datasets=parts))
    names = joined.metainfo["groups"]
    assert [[names[code] for code in joined[index]["data_samples"].gt_instances.groups] for index in (0, 1)] == [
        ["LS", "unknown"],
        ["DS", "LS"],
    ]
    mixed = DATASETS.build(dict(type="ConcatDataset", datasets=[*parts, plain]))
    assert [group_names(mixed[index]) for index in range(3)] == [["LS", "unknown"], ["DS", "LS"], [None]]
    with pytest.raises(InputError, match="different attributes"):
        DATASETS.build(dict(type="ConcatDataset", datasets=[first, {**second, "attribute": "box_size"}]))


def test_a_spawned_worker_loads_a_wrapped_dataset(tmp_path):
    inner = coco_config(write_coco(tmp_path, [people("LS", "DS")]), pipeline=LOAD)
    dataset = DATASETS.build(dict(type="MultiImageMixDataset", dataset=inner, pipeline=PACK))
    (batch,) = DataLoader(dataset, num_workers=1, multiprocessing_context="spawn", collate_fn=pseudo_collate)
    assert group_names({"data_samples": batch["data_samples"][0]}) == ["LS", "DS"]


def rename_images(root):
    for path in list((root / "images/100k/val").iterdir()):
        path.rename(path.with_name(f"other-{path.name}"))


def shrink_images(root):
    for path in (root / "images/100k/val").iterdir():
        Image.new("RGB", (160, 90)).save(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no such folder.*BDD100K_ROOT"),
        (lambda root: shutil.rmtree(root / "labels"), "neither .*bdd100k_labels_images_val.json nor .*det_val.json"),
        (lambda root: shutil.rmtree(root / "images"), "images/100k/val, which is not a folder"),
        (lambda root: shutil.rmtree(root / "groups"), "(?s)skin_tone.*groups/SPLIT.csv"),
        (lambda root: (root / "images/100k/val/synthetic-val-00007.jpg").unlink(), "lacks 1 of the 15 .*00007.jpg"),
        (lambda root: (root / "images/100k/val/synthetic-val-00000.jpg").write_text("?"), "Cannot read the image"),
        (rename_images, "matches no image"),
        (shrink_images, "160x90 pixels"),
        (lambda root: shutil.copy(root / "groups/train.csv", root / "groups/val.csv"), "val.csv"),
    ],
)
def test_bad_input_stops_the_dataset_from_opening(streets, tmp_path, damage, message):
    root = shutil.copytree(streets, tmp_path / "data")
    damage(root)
    with pytest.raises(InputError, match=message):
        bdd(root, attribute="skin_tone", test_mode=True)


def test_bad_options_are_explained(tmp_path):
    labels = write_coco(tmp_path, [people("LS")])
    with pytest.raises(InputError, match=r"no box of the model's classes \(human\).*person \(1\)"):
        coco_dataset(labels, metainfo=dict(classes=("human",)))
    with pytest.raises(InputError, match="names no labels"):
        GroupedDataset()
    with pytest.raises(InputError, match="absent.csv"):
        coco_dataset(labels, groups="absent.csv")
    Image.new("RGB", (32, 24)).save(tmp_path / "images/0.png")
    with pytest.raises(InputError, match="is 32x24 pixels, but .* says that it is 64x48"):
        coco_dataset(labels)


@pytest.mark.parametrize(("split", "counts"), [("train", (200, 3521, 119)), ("val", (100, 1746, 110))])
def test_real_bdd100k(real_data, split, counts):
    dataset = bdd(real_data / "bdd100k", split, all_images=True)
    groups = [group for index in range(len(dataset)) for group in dataset.get_group_ids(index)]
    assert (len(dataset), len(dataset.labels.boxes), sum(group >= 0 for group in groups)) == counts


@pytest.mark.parametrize("serialize", [False, True])
@pytest.mark.parametrize(
    ("indices", "counts"),
    [
        (None, [["LS", "4", "3"], ["DS", "2", "2"]]),
        (2, [["LS", "3", "2"], ["DS", "1", "1"]]),
        ([2], [["DS", "1", "1"]]),
    ],
)
def test_the_logged_counts_follow_indices(tmp_path, log, indices, counts, serialize):
    labels = write_coco(tmp_path, [people("LS", "LS"), people("LS", "DS"), people("DS"), people("LS")])
    coco_dataset(labels, indices=indices, serialize_data=serialize)
    (table,) = (message for message in log if message.startswith("People by skin_tone"))
    assert [line.split() for line in table.splitlines()[2:]] == counts
