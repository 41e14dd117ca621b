# Detectron's e2e_mask_rcnn_R-50-FPN_1x (CC BY-SA 3.0), a row of the paper's Table 4.
_base_ = ["./_base_/models/mask_rcnn_r50_fpn.py", "./_base_/detectron_scoring.py"]

model = _base_.detectron_model
model.roi_head.bbox_roi_extractor.roi_layer = dict(sampling_ratio=2)
model.roi_head.mask_roi_extractor = model.roi_head.bbox_roi_extractor
model.roi_head.mask_head = dict(num_classes=80)
load_from = "https://dl.fbaipublicfiles.com/detectron/35858933/12_2017_baselines/e2e_mask_rcnn_R-50-FPN_1x.yaml.01_48_14.DzEQe4wC/output/train/coco_2014_train%3Acoco_2014_valminusminival/generalized_rcnn/model_final.pkl"
