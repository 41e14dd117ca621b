# The stock model, with the weighted head and BDD100K's 9 classes.
_base_ = "mmdet::tood/tood_r50_fpn_1x_coco.py"

# MMDetection has no file with this model alone, so the rest of its config is dropped.
model = _base_.model
_base_.clear()
model.bbox_head.update(type="GroupWeightedTOODHead", num_classes=9)
# TOOD changes its assigner after 4 of its 12 epochs, which here means after a third of the steps.
model.train_cfg.out_of_epochs = 12
