# The small Faster R-CNN as a face detector. It sees the images at half their size, and trains on crops of them.
_base_ = "pi_mmdet::faster_rcnn_small.py"

model = dict(
    # Faces are small, so the last stage of the ResNet adds little. Without it and the finest level, a CPU is enough.
    backbone=dict(num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(1, 2)),
    neck=dict(in_channels=[128, 256], num_outs=4),
    rpn_head=dict(anchor_generator=dict(scales=[2, 2.8], ratios=[1.25], strides=[8, 16, 32, 64])),
    roi_head=dict(
        bbox_roi_extractor=dict(featmap_strides=[8, 16], finest_scale=32, roi_layer=dict(sampling_ratio=1)),
        bbox_head=dict(fc_out_channels=128),
    ),
    train_cfg=dict(rpn_proposal=dict(nms_pre=100, max_per_img=100), rcnn=dict(sampler=dict(num=32, pos_fraction=0.5))),
)

resize = dict(type="Resize", scale_factor=0.5, keep_ratio=True)
train_pipeline = [
    *_base_.train_pipeline[:2],
    resize,
    dict(type="RandomCrop", crop_size=(160, 160)),
    dict(type="FilterAnnotations", min_gt_bbox_wh=(5, 5)),
    *_base_.train_pipeline[3:],
]
test_pipeline = [_base_.test_pipeline[0], resize, *_base_.test_pipeline[2:]]
data = dict(data_root="data/wider_face", data_prefix=dict(img="images"), attribute="skin_tone")

train_dataloader = dict(
    batch_size=4, dataset=dict(**data, ann_file="train.json", groups="train.csv", pipeline=train_pipeline)
)
val_dataloader = dict(dataset=dict(**data, ann_file="val.json", groups="val.csv", pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(max_iters=300)
optim_wrapper = dict(optimizer=dict(lr=6e-4))
