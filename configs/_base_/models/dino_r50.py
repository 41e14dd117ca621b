# The stock model, with the weighted head and BDD100K's 9 classes.
_base_ = "mmdet::dino/dino-4scale_r50_8xb2-12e_coco.py"

# MMDetection has no file with this model alone, so the rest of its config is dropped.
model = _base_.model
_base_.clear()
model.bbox_head.update(type="GroupWeightedDINOHead", num_classes=9)
