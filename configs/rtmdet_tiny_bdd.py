_base_ = ["./_base_/models/rtmdet_tiny.py", "./_base_/bdd100k_training.py"]

# RTMDet's own AdamW. Its learning rate of 0.004 is for 256 images per step, and is scaled by the root of 8 / 256.
optim_wrapper = dict(
    _delete_=True,
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=7e-4, weight_decay=0.05),
    paramwise_cfg=dict(norm_decay_mult=0, bias_decay_mult=0, bypass_duplicate=True),
)
param_scheduler = [dict(_base_.param_scheduler[0], start_factor=1e-5), _base_.param_scheduler[1]]
