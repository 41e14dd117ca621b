# The stock model, with the weighted head and BDD100K's 9 classes.
_base_ = "mmdet::_base_/models/retinanet_r50_fpn.py"

model = dict(bbox_head=dict(type="GroupWeightedRetinaHead", num_classes=9))
