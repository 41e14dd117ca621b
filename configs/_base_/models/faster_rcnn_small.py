# Small enough to train on a CPU: ResNet-18, a 64-channel FPN and 64 RoIs per image. It has one class.
_base_ = "./faster_rcnn_r50_fpn.py"

model = dict(
    backbone=dict(
        depth=18,
        norm_cfg=dict(requires_grad=True),
        init_cfg=dict(checkpoint="hf://timm/resnet18.a1_in1k"),
    ),
    neck=dict(in_channels=[64, 128, 256, 512], out_channels=64),
    rpn_head=dict(in_channels=64, feat_channels=64),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=64),
        bbox_head=dict(in_channels=64, fc_out_channels=256, num_classes=1),
    ),
    train_cfg=dict(rpn_proposal=dict(nms_pre=300, max_per_img=200), rcnn=dict(sampler=dict(num=64))),
    test_cfg=dict(rpn=dict(nms_pre=200, max_per_img=100)),
)
