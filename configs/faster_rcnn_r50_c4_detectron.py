# Detectron's e2e_faster_rcnn_R-50-C4_1x (CC BY-SA 3.0), a row of the paper's Table 4.
_base_ = ["./_base_/models/faster_rcnn_r50_c4.py", "./_base_/detectron_scoring.py"]

model = _base_.detectron_model
load_from = "https://dl.fbaipublicfiles.com/detectron/35857197/12_2017_baselines/e2e_faster_rcnn_R-50-C4_1x.yaml.01_33_49.iAX0mXvW/output/train/coco_2014_train%3Acoco_2014_valminusminival/generalized_rcnn/model_final.pkl"
