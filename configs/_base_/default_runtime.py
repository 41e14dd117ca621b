_base_ = "mmdet::_base_/default_runtime.py"

custom_imports = dict(imports=["pi_mmdet.plugins"])

default_hooks = dict(
    logger=dict(interval=20, log_metric_by_epoch=False),
    checkpoint=dict(
        by_epoch=False,
        interval=500,
        # These tell `save_best` which way is better for keys such as inequity/DS/AP75.
        # mmengine looks for them anywhere in a key, in either case, so a bare AR would be found in a group `dark`.
        greater_keys=["/AP", "/bAP", "/AR", "mAP", "AR@"],
        less_keys=["miss_rate", "fppi", "loss"],
    ),
)
log_processor = dict(by_epoch=False, window_size=20, mean_pattern=r".*(loss|time|grad_norm|/rois).*")
randomness = dict(seed=0)

# The switches for speed and memory. docs/train.md describes them, and MMDetection's own runner ignores them.
env_cfg = dict(
    channels_last=True,
    fold_batch_norm=True,
    cudnn_benchmark=None,  # None turns it on while the images have one size.
    pin_memory=True,
    gpu_workers=8,
    reuse_detections=True,
    accumulate=1,
)
