# The stock model, with the weighted head and BDD100K's 9 classes.
_base_ = "mmdet::deformable_detr/deformable-detr_r50_16xb2-50e_coco.py"

# MMDetection has no file with this model alone, so the rest of its config is dropped.
model = _base_.model
_base_.clear()
model.bbox_head.update(type="GroupWeightedDeformableDETRHead", num_classes=9)
