# The stock model, with the weighted head and BDD100K's 9 classes.
_base_ = "mmdet::yolox/yolox_tiny_8xb8-300e_coco.py"

# MMDetection has no file with this model alone, so the rest of its config is dropped.
model = _base_.model
_base_.clear()
model.bbox_head.update(type="GroupWeightedYOLOXHead", num_classes=9)
# The stock preprocessor resizes each batch to about 480 pixels, and the stock pipeline pads with grey.
del model.data_preprocessor.batch_augments
model.data_preprocessor.pad_value = 114.0
