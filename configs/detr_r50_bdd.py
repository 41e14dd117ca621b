# DETR needs hundreds of epochs from ImageNet. With this schedule, add load_from=hf://facebook/detr-resnet-50.
_base_ = ["./_base_/models/detr_r50.py", "./_base_/bdd100k_training.py"]

model = dict(bbox_head=dict(type="GroupWeightedDETRHead", num_classes=9))

# DETR's own AdamW and clipping, with no warm-up.
optim_wrapper = dict(
    _delete_=True,
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=1e-4),
    clip_grad=dict(max_norm=0.1, norm_type=2),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
)
param_scheduler = _base_.param_scheduler[1:]
