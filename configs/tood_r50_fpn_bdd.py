_base_ = ["./_base_/models/tood_r50_fpn.py", "./_base_/bdd100k_training.py"]

# TOOD's own SGD and warm-up, with its learning rate halved for 8 images per step.
optim_wrapper = dict(optimizer=dict(lr=0.005), paramwise_cfg=None)
param_scheduler = [dict(_base_.param_scheduler[0], start_factor=0.001), _base_.param_scheduler[1]]
