"""The heads that can be weighted. Each is registered as `GroupWeighted` and its stock name."""

from collections.abc import Mapping
from typing import Any

from mmdet import models as stock
from mmdet.models.losses import GHMC, GHMR, EQLV2Loss
from mmdet.registry import MODELS

from pi_mmdet.plugins.heads import dense_heads as dense
from pi_mmdet.plugins.heads.dense_loss import DenseWeighting
from pi_mmdet.plugins.heads.roi_heads import GroupWeighting, has_own_loss

# Only these exact classes: any other subclass may compute a loss of its own, which would stay unweighted.
_WEIGHTINGS: dict[type, tuple[type, ...]] = {
    GroupWeighting: (
        *(stock.StandardRoIHead, stock.CascadeRoIHead, stock.DoubleHeadRoIHead, stock.DynamicRoIHead),
        *(stock.MaskScoringRoIHead, stock.PointRendRoIHead, stock.TridentRoIHead),
    ),
    dense.ProposalWeighting: (stock.RPNHead,),
    dense.AnchorWeighting: (stock.RetinaHead, stock.RetinaSepBNHead),
    dense.ATSSWeighting: (stock.ATSSHead, stock.GFLHead, stock.RTMDetSepBNHead),
    dense.TOODWeighting: (stock.TOODHead,),
    dense.VFNetWeighting: (stock.VFNetHead,),
    dense.PointWeighting: (stock.FCOSHead, stock.NASFCOSHead),
    dense.YOLOXWeighting: (stock.YOLOXHead,),
    dense.QueryWeighting: (stock.DETRHead, stock.ConditionalDETRHead, stock.DABDETRHead, stock.DeformableDETRHead),
    dense.DenoisingWeighting: (stock.DINOHead,),
}
_SHORT_NAMES = {"StandardRoIHead": "RoIHead", "RTMDetSepBNHead": "RTMDetHead"}
FAMILIES = "Faster, Mask and Cascade R-CNN, RetinaNet, FCOS, ATSS, GFL, TOOD, VFNet, YOLOX, RTMDet, the DETRs and DINO"


def _registered(weighting: type, head: type) -> type:
    name = f"GroupWeighted{_SHORT_NAMES.get(head.__name__, head.__name__)}"
    made = type(name, (weighting, head), {"__module__": __name__, "__doc__": f"`{head.__name__}`, weighted by group."})
    # Pickle finds a class by its module and its name.
    globals()[name] = MODELS.register_module(module=made)
    return made


#: Each stock head, and the head of ours that replaces it.
WEIGHTED = {head: _registered(weighting, head) for weighting, heads in _WEIGHTINGS.items() for head in heads}


def class_of(part: Mapping[str, Any]) -> Any:
    """The class that a part of a config names, or None."""
    kind = part.get("type")
    return MODELS.get(kind) if isinstance(kind, str) else kind


def name_of(part: Mapping[str, Any]) -> str:
    return str(getattr(part.get("type"), "__name__", part.get("type")))


def obstacle_in(head: Mapping[str, Any]) -> str | None:
    """The name of whatever keeps this head's loss from being weighted, or None."""
    kind = class_of(head)
    if kind not in WEIGHTED and not (isinstance(kind, type) and issubclass(kind, GroupWeighting | DenseWeighting)):
        return name_of(head)
    if head.get("use_atss") is False:
        return f"{name_of(head)} with use_atss=False"
    stages = head.get("bbox_head") or []
    for part in (head, *(stages if isinstance(stages, list | tuple) else [stages])):
        if part is not head and isinstance(class_of(part), type) and has_own_loss(class_of(part)):
            return name_of(part)
        for key, loss in part.items():
            # These divide by counts of their own, and give no term for each row.
            if "loss_" in key and isinstance(loss, Mapping) and class_of(loss) in (GHMC, GHMR, EQLV2Loss):
                return f"{name_of(part)} with {name_of(loss)}"
    return None


def make_weighted(head: Any) -> None:
    """Name our head in place of the stock one, in a config that has no `obstacle_in` it."""
    if (kind := class_of(head)) in WEIGHTED:
        head["type"] = WEIGHTED[kind].__name__
