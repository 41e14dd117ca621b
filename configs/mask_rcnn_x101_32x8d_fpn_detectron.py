# Detectron's e2e_mask_rcnn_X-101-32x8d-FPN_1x (CC BY-SA 3.0), a row of the paper's Table 4.
_base_ = "./mask_rcnn_r50_fpn_detectron.py"

model = dict(backbone=dict(type="ResNeXt", depth=101, groups=32, base_width=8, style="pytorch"))
load_from = "https://dl.fbaipublicfiles.com/detectron/36761843/12_2017_baselines/e2e_mask_rcnn_X-101-32x8d-FPN_1x.yaml.06_35_59.RZotkLKI/output/train/coco_2014_train%3Acoco_2014_valminusminival/generalized_rcnn/model_final.pkl"
