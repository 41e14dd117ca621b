# The paper's schedule, for 8 images per step. Settings that the paper does not give are maskrcnn-benchmark's defaults.
train_cfg = dict(type="IterBasedTrainLoop", max_iters=3350, val_interval=3350)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")

optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=0.01, momentum=0.9, weight_decay=1e-4),
    paramwise_cfg=dict(bias_lr_mult=2.0, bias_decay_mult=0.0),
)
param_scheduler = [
    # Steps 0 to 499 warm up. mmengine reaches the full rate one step before `end`.
    dict(type="LinearLR", start_factor=1 / 3, by_epoch=False, begin=0, end=501),
    dict(type="MultiStepLR", milestones=[2233, 2792], gamma=0.1, by_epoch=False),
]
auto_scale_lr = dict(enable=False, base_batch_size=8)
