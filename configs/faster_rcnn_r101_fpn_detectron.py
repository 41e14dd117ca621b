# Detectron's e2e_faster_rcnn_R-101-FPN_1x (CC BY-SA 3.0), a row of the paper's Table 4.
_base_ = "./faster_rcnn_r50_fpn_detectron.py"

model = dict(backbone=dict(depth=101))
load_from = "https://dl.fbaipublicfiles.com/detectron/35857890/12_2017_baselines/e2e_faster_rcnn_R-101-FPN_1x.yaml.01_38_50.sNxI7sX7/output/train/coco_2014_train%3Acoco_2014_valminusminival/generalized_rcnn/model_final.pkl"
