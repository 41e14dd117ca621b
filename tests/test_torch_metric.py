"""`AuditMetric` gives the audit's values, however the images are batched and shared among ranks."""

import json
import os

import numpy as np
import pytest
import torch
from torch.utils.data import DistributedSampler

from pi_mmdet import InputError, audit
from tests.formats.street import Street
from tests.formats.test_in_memory import PEOPLE, as_lists, one_image
from tests.models.processes import in_forked_ranks

torchmetrics = pytest.importorskip("torchmetrics")
from pi_mmdet.torch_metric import AuditMetric  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
IMAGES = 31
OPTIONS = {"classes": PEOPLE, "resamples": 20, "by": "time_of_day"}


def scene(with_ids=True):
    targets, predictions = as_lists(Street(0, IMAGES), torch.tensor)
    ids = [{"image_id": torch.tensor([100 + row])} if with_ids else {} for row in range(IMAGES)]
    return [target | each for target, each in zip(targets, ids, strict=True)], predictions


def computed(rows, with_ids=True, batch=4):
    metric, (targets, predictions) = AuditMetric("skin_tone", **OPTIONS), scene(with_ids)
    for start in range(0, len(rows), batch):
        metric.update(*([each[row] for row in rows[start : start + batch]] for each in (predictions, targets)))
    return {name: value.item() for name, value in metric.compute().items()}


def test_the_values_are_the_audits_and_the_ap_is_torchmetrics():
    targets, predictions = scene()
    found = computed(range(IMAGES))
    rows = audit(targets, predictions, **OPTIONS).results.set_index(["slice", "group", "metric"])
    assert found["DS/AP75"] == rows.loc[("all", "DS", "AP75"), "value"]
    assert found["LS-DS/bAP_low"] == rows.loc[("all", "LS - DS", "bAP"), "low"]
    assert found["time_of_day=night/LS/AP"] == rows.loc[("time_of_day=night", "LS", "AP"), "value"]

    def people(image):
        keys = [key for key in ("boxes", "labels", "scores") if key in image]
        return {key: image[key][image["labels"] == 5] for key in keys}

    ours, theirs = AuditMetric(resamples=0), torchmetrics.detection.MeanAveragePrecision()
    for metric in (ours, theirs):
        metric.update(list(map(people, predictions)), list(map(people, targets)))
    # torchmetrics keeps its IoU and recall thresholds in float32.
    assert ours.compute()["all/AP"].item() == pytest.approx(theirs.compute()["map"].item(), abs=1e-3)


@pytest.mark.parametrize("with_ids", [True, False])
def test_neither_the_order_nor_the_batches_matter(with_ids):
    shuffled = np.random.default_rng(0).permutation(IMAGES).tolist()
    np.testing.assert_equal(computed(shuffled, with_ids, batch=7), computed(range(IMAGES), with_ids))


def test_it_works_in_a_collection_and_resets():
    metrics = torchmetrics.MetricCollection([AuditMetric(box_format="xywh", resamples=0)], prefix="val/")
    assert metrics(one_image(scores=[0.9, 0.8], boxes=[[0, 0, 50, 100], [300, 0, 9, 9]]), one_image()) == {}
    assert metrics.compute()["val/all/miss_rate"] == 0.5
    metrics.reset()
    metrics.update(one_image(scores=[0.9, 0.8]), one_image())
    assert metrics.compute()["val/all/miss_rate"] == 0


def test_nobody_to_count_does_not_stop_the_training():
    metric = AuditMetric("age", classes=[1])
    metric.update(one_image(scores=[0.9, 0.8]), one_image())
    with pytest.warns(UserWarning, match="no person"):
        assert metric.compute() == {}


def test_mistakes_are_named():
    metric, found = AuditMetric(resamples=0), one_image(scores=[0.9, 0.8])
    with pytest.raises(InputError, match="predictions first"):
        metric.update(one_image(), found)
    metric.update(found * 2, one_image() * 2)
    with pytest.warns(UserWarning, match="some images twice"):
        metric.compute()
    metric.reset()
    metric.update(found * 2, one_image(image_id=0) + one_image(image_id=0, labels=[3, 4]))
    with pytest.raises(InputError, match="two different targets for the image 0"):
        metric.compute()


def on_one_rank(folder):
    rank = int(os.environ["RANK"])
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    shares = {
        "padded": list(DistributedSampler(range(IMAGES), seed=1)),
        "uneven": range(5) if rank else range(5, IMAGES),
        "empty": range(IMAGES) if rank else [],
    }
    found = {name: computed(rows) for name, rows in shares.items()}
    found |= {"unnamed": computed(shares["uneven"], with_ids=False), "nothing": computed([])}
    (folder / f"{rank}.json").write_text(json.dumps(found))
    torch.distributed.destroy_process_group()


def test_two_ranks_give_what_one_does(tmp_path):
    whole, unnamed = computed(range(IMAGES)), computed(range(IMAGES), with_ids=False)
    assert in_forked_ranks(2, on_one_rank, tmp_path) == [0, 0]
    for rank in range(2):
        expected = {"padded": whole, "uneven": whole, "empty": whole, "unnamed": unnamed, "nothing": {}}
        np.testing.assert_equal(json.loads((tmp_path / f"{rank}.json").read_text()), expected)


def test_a_change_of_type_keeps_the_records_and_a_reset_forgets_the_result():
    metric = AuditMetric(resamples=0)
    metric.update([{"boxes": [[10, 20, 60, 140]], "scores": [0.9]}], [{"boxes": [[10, 20, 60, 140]]}])
    assert metric.set_dtype(torch.float16).half().compute()["all/miss_rate"] == 0
    assert metric.result is not None
    metric.reset()
    assert metric.result is None


def test_no_gate_judges_images_that_may_be_repeats():
    metric = AuditMetric(resamples=20, max_miss_rate=100)
    metric.update([{"boxes": [[10, 20, 60, 140]], "scores": [0.9]}] * 2, [{"boxes": [[10, 20, 60, 140]]}] * 2)
    with pytest.raises(InputError, match="image_id"):
        metric.compute()
