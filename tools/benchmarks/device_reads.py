"""How often the forward pass of a training step would wait for a GPU, with our heads and with MMDetection's.

The reads are counted on the CPU, in R-50-FPN with 8 images of 18 random boxes. The images are small, because the count
does not depend on their size. The exit status is 1 if the assignments differ, or if ours is not at least 40% lower.
"""

import copy
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from pi_mmdet.plugins.running import load_config

IMAGES, BOXES, SIDE, MOST_SHARE = 8, 18, 128, 0.6
#: These return a Python number, or a tensor whose size depends on values.
_READS = {"_local_scalar_dense", "nonzero", "_unique2", "masked_select", "equal", "bincount", "nms"}


class _OpReads(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = op.__name__.partition(".")[0]
        by_mask = name in ("index", "index_put_") and any(getattr(each, "dtype", 0) == torch.bool for each in args[1])
        fills = name == "index_put_" and args[2].dim() == 0
        self.count += name in _READS or (by_mask and not fills)
        return op(*args, **kwargs or {})


class _CopiesToHost(TorchFunctionMode):
    """On a CPU these reach no op."""

    count = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += function in (torch.Tensor.tolist, torch.Tensor.cpu)
        return function(*args, **kwargs or {})


def _recording(assign: Callable[..., Any], assignments: list[torch.Tensor]) -> Callable[..., Any]:
    def recorded(*args: Any, **kwargs: Any) -> Any:
        result = assign(*args, **kwargs)
        assignments.append(result.gt_inds.clone())
        return result

    return recorded


def _random_batch() -> dict[str, Any]:
    from mmdet.structures import DetDataSample
    from mmengine.structures import InstanceData

    meta = {"img_shape": (SIDE, SIDE), "group_names": ("LS", "DS")}
    corners = (torch.rand(IMAGES, BOXES, 2, 2) * 0.4 + 0.1).cumsum(2).flatten(2) * SIDE
    labels, groups = torch.zeros(BOXES, dtype=torch.long), torch.arange(BOXES) % 2
    people = [InstanceData(bboxes=boxes, labels=labels, groups=groups) for boxes in corners]
    samples = [DetDataSample(metainfo=meta, gt_instances=each) for each in people]
    return {"inputs": list(torch.rand(IMAGES, 3, SIDE, SIDE) * 255), "data_samples": samples}


def count_reads(model_cfg: Any) -> tuple[int, list[torch.Tensor]]:
    """The reads of a Faster R-CNN's forward pass, and the box that each anchor and proposal was assigned to."""
    from mmdet.registry import MODELS
    from mmengine.registry import init_default_scope

    init_default_scope("mmdet")
    torch.manual_seed(0)
    model = MODELS.build(model_cfg)
    assignments: list[torch.Tensor] = []
    for assigner in (model.rpn_head.assigner, model.roi_head.bbox_assigner):
        assigner.assign = _recording(assigner.assign, assignments)
    data = model.data_preprocessor(_random_batch(), True)
    with torch.no_grad(), _OpReads() as ops, _CopiesToHost() as copies:
        model(**data, mode="loss")
    return ops.count + copies.count, assignments


def main(config: str = "faster_rcnn_r50_fpn_bdd_alpha5") -> int:
    weighted = load_config(config).model
    plain = copy.deepcopy(weighted)
    plain.rpn_head.type, plain.roi_head.type = "RPNHead", "StandardRoIHead"
    plain.roi_head.pop("group_weights", None)
    (stock, expected), (ours, assigned) = count_reads(plain), count_reads(weighted)
    same = sum(torch.equal(*pair) for pair in zip(expected, assigned, strict=True))
    print(f"Reads from the device: {stock} stock, {ours} ours, which is {1 - ours / stock:.0%} fewer.")
    print(f"{same} of {2 * IMAGES} assignments are the same: those of each image's anchors, and of its proposals.")
    return int(ours > MOST_SHARE * stock or same != 2 * IMAGES)


if __name__ == "__main__":
    sys.exit(main())
