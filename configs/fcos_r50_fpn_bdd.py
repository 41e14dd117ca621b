_base_ = ["./_base_/models/fcos_r50_fpn.py", "./_base_/bdd100k_training.py"]

# FCOS's own SGD, clipping and warm-up, with its learning rate halved for 8 images per step.
optim_wrapper = dict(optimizer=dict(lr=0.005), clip_grad=dict(max_norm=35, norm_type=2))
param_scheduler = [dict(type="ConstantLR", factor=1 / 3, by_epoch=False, end=500), _base_.param_scheduler[1]]
