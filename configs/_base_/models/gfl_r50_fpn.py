# The stock model, with the weighted head and BDD100K's 9 classes.
_base_ = "mmdet::gfl/gfl_r50_fpn_1x_coco.py"

# MMDetection has no file with this model alone, so the rest of its config is dropped.
model = _base_.model
_base_.clear()
model.bbox_head.update(type="GroupWeightedGFLHead", num_classes=9)
