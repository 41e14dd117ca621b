"""Carries each box's group through transforms that do not know about groups.

Each of MMDetection's transforms has a fixed list of the per-box fields that it updates, so it would ignore a new field.
All of them update the class label. Inside a pipeline the group is therefore stored in the high bits of the label, and
stays with its box when boxes are dropped, reordered or mixed. The two are separated before the sample is returned.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.structures import BaseDataElement

NO_LABEL = -1
#: Larger than any class count, and small enough for a code to stay exact in float32, which Albumentations uses.
CLASS_LIMIT = 2**15


def encode_groups(data_info: dict[str, Any]) -> dict[str, Any]:
    """Encode each instance's `group` into its `bbox_label`, in place. A box with no group keeps its label."""
    for instance in data_info["instances"]:
        instance["bbox_label"] += (instance["group"] - NO_LABEL) * CLASS_LIMIT
    return data_info


def decode_groups(results: Any, names: tuple[str, ...]) -> Any:
    """Split the labels of a pipeline's output into classes and groups, in place.

    A packed sample gets `groups` beside `labels`, and `group_names`. An unpacked one gets `gt_groups`.
    """
    if results is None:
        return None
    if "data_samples" in results:
        decode_samples(results["data_samples"], names)
        return results
    for instance in results.get("instances", ()):
        instance["bbox_label"], instance["group"] = _split(instance["bbox_label"])
    if "gt_bboxes_labels" in results:
        results["gt_bboxes_labels"], results["gt_groups"] = _split(results["gt_bboxes_labels"])
    return results


def decode_samples(samples: Any, names: tuple[str, ...]) -> None:
    """Decode a data sample, or the lists and dicts of them that `TestTimeAug` and `MultiBranch` make, once."""
    if isinstance(samples, BaseDataElement):
        for field in ("gt_instances", "ignored_instances"):
            instances = samples.get(field)
            if instances is not None and "labels" in instances and "groups" not in instances:
                instances.labels, instances.groups = _split(instances.labels.long())
        samples.set_metainfo({"group_names": names})
    elif isinstance(samples, Mapping | Sequence):
        for sample in samples.values() if isinstance(samples, Mapping) else samples:
            decode_samples(sample, names)


def _split(codes: Any) -> tuple[Any, Any]:
    return codes % CLASS_LIMIT, codes // CLASS_LIMIT + NO_LABEL
