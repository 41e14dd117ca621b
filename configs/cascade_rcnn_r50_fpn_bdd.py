_base_ = ["./_base_/models/cascade_rcnn_r50_fpn.py", "./_base_/bdd100k_training.py"]
