_base_ = ["./_base_/models/dino_r50.py", "./_base_/bdd100k_training.py"]

# DINO's own AdamW and clipping. Its learning rate of 0.0001, for 16 images per step, is scaled by the root of 1/2.
optim_wrapper = dict(
    _delete_=True,
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=7.07e-5, weight_decay=1e-4),
    clip_grad=dict(max_norm=0.1, norm_type=2),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
)
