# YOLOX has no ImageNet weights. With this schedule, start from a COCO checkpoint with load_from.
_base_ = ["./_base_/models/yolox_tiny.py", "./_base_/bdd100k_training.py"]

# YOLOX's own SGD. Its learning rate of 0.01 is for 64 images per step.
optim_wrapper = dict(
    _delete_=True,
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=0.00125, momentum=0.9, weight_decay=5e-4, nesterov=True),
    paramwise_cfg=dict(norm_decay_mult=0.0, bias_decay_mult=0.0),
)
param_scheduler = [dict(_base_.param_scheduler[0], start_factor=0.001), _base_.param_scheduler[1]]

# YOLOX's own mixing, after our Resize. Its jitter of hue and brightness is left out, since that changes skin tones.
mixing = [dict(type="MosaicAndMixUp"), dict(type="FilterAnnotations", min_gt_bbox_wh=(1, 1), keep_empty=False)]
train_pipeline = [*_base_.train_dataloader.dataset.pipeline[:3], *mixing, *_base_.train_dataloader.dataset.pipeline[3:]]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
