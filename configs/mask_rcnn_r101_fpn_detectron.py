# Detectron's e2e_mask_rcnn_R-101-FPN_1x (CC BY-SA 3.0), a row of the paper's Table 4.
_base_ = "./mask_rcnn_r50_fpn_detectron.py"

model = dict(backbone=dict(depth=101))
load_from = "https://dl.fbaipublicfiles.com/detectron/35861795/12_2017_baselines/e2e_mask_rcnn_R-101-FPN_1x.yaml.02_31_37.KqyEK4tT/output/train/coco_2014_train%3Acoco_2014_valminusminival/generalized_rcnn/model_final.pkl"
