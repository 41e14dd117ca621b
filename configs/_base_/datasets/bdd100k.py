# BDD100K for training and testing.
_base_ = "./bdd100k_val.py"

train_pipeline = [
    dict(type="LoadImageFromFile"),
    # If only some boxes have masks, with_mask=True ignores the rest, although a box-only model can learn from them.
    dict(type="LoadAnnotations", with_bbox=True, with_mask=False),
    dict(type="Resize", scale=(1333, 800), keep_ratio=True),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackDetInputs"),
]

train_dataloader = dict(
    batch_size=8,
    num_workers=2,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    batch_sampler=dict(type="AspectRatioBatchSampler"),
    dataset=dict(
        type="GroupedDataset",
        split="train",
        attribute="skin_tone",
        all_images=False,
        metainfo=_base_.metainfo,
        filter_cfg=dict(filter_empty_gt=True),
        pipeline=train_pipeline,
    ),
)
