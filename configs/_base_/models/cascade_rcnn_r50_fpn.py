# The stock model, with the weighted heads, BDD100K's 9 classes, and frozen BatchNorm as in our Faster R-CNN.
_base_ = "mmdet::_base_/models/cascade-rcnn_r50_fpn.py"

model = dict(
    backbone=dict(norm_cfg=dict(requires_grad=False)),
    rpn_head=dict(type="GroupWeightedRPNHead"),
    roi_head=dict(
        type="GroupWeightedCascadeRoIHead",
        bbox_head=[dict(stage, num_classes=9) for stage in _base_.model.roi_head.bbox_head],
    ),
)
