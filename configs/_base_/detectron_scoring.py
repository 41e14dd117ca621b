# What the `_detectron` configs share: the way that the paper's authors ran Detectron's COCO models.
_base_ = "./bdd100k_scoring.py"

# BDD100K's images get a short side of 800. The authors resize with Pillow.
test_pipeline = [
    dict(step, scale=(1422, 800), backend="pillow") if step["type"] == "Resize" else step
    for step in _base_.test_pipeline
]
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

# Two base files cannot both set `model`, so each config assigns this to it.
detectron_model = dict(
    # The authors pad the C4 models' images too, although Detectron does not.
    data_preprocessor=dict(mean=[102.9801, 115.9465, 122.7717], std=[1, 1, 1], bgr_to_rgb=False, pad_size_divisor=32),
    backbone=dict(style="caffe", init_cfg=None),
    rpn_head=dict(anchor_generator=dict(type="DetectronAnchorGenerator"), bbox_coder=dict(type="DetectronBoxCoder")),
    roi_head=dict(
        type="DetectronRoIHead",
        bbox_roi_extractor=dict(type="DetectronRoIExtractor"),
        bbox_head=dict(num_classes=80, bbox_coder=dict(type="DetectronBoxCoder")),
    ),
)
