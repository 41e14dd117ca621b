# Detectron's e2e_mask_rcnn_R-50-C4_1x (CC BY-SA 3.0), a row of the paper's Table 4.
_base_ = ["./_base_/models/mask_rcnn_r50_c4.py", "./_base_/detectron_scoring.py"]

model = _base_.detectron_model
model.roi_head.mask_head = dict(num_classes=80)
load_from = "https://dl.fbaipublicfiles.com/detectron/35858791/12_2017_baselines/e2e_mask_rcnn_R-50-C4_1x.yaml.01_45_57.ZgkA7hPB/output/train/coco_2014_train%3Acoco_2014_valminusminival/generalized_rcnn/model_final.pkl"
