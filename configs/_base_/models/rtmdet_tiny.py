# The stock model, with the weighted head and BDD100K's 9 classes.
_base_ = "mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py"

# MMDetection has no file with this model alone, so the rest of its config is dropped.
model = _base_.model
_base_.clear()
model.bbox_head.update(type="GroupWeightedRTMDetHead", num_classes=9)
# The neck needs sides that are multiples of 32. The stock pipeline pads to 640 x 640, and ours does not pad.
model.data_preprocessor.pad_size_divisor = 32
