_base_ = ["./_base_/models/deformable_detr_r50.py", "./_base_/bdd100k_training.py"]

# Deformable DETR's own AdamW and clipping. Its learning rate, for 32 images per step, is scaled by the root of 1/4.
optim_wrapper = dict(
    _delete_=True,
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=1e-4),
    clip_grad=dict(max_norm=0.1, norm_type=2),
    paramwise_cfg=dict(
        custom_keys={name: dict(lr_mult=0.1) for name in ("backbone", "sampling_offsets", "reference_points")}
    ),
)
