# Detectron's e2e_faster_rcnn_R-50-FPN_1x (CC BY-SA 3.0), a row of the paper's Table 4.
_base_ = ["./_base_/models/faster_rcnn_r50_fpn.py", "./_base_/detectron_scoring.py"]

model = _base_.detectron_model
model.roi_head.bbox_roi_extractor.roi_layer = dict(sampling_ratio=2)
load_from = "https://dl.fbaipublicfiles.com/detectron/35857345/12_2017_baselines/e2e_faster_rcnn_R-50-FPN_1x.yaml.01_36_30.cUF7QR7I/output/train/coco_2014_train%3Acoco_2014_valminusminival/generalized_rcnn/model_final.pkl"
