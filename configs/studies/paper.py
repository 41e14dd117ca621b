# Every table and figure of the paper, on the BDD100K at $BDD100K_ROOT. See docs/reproduce.md.
_base_ = "./_published_figures.py"

title = "Predictive inequity in object detection"
seeds = list(range(10))
audit = dict(reference="LS")
splits = dict(train=dict(split="train", skip_uncounted=True))

# The authors test with a short side of 800 and no limit on the long side. They train at 1333x750, as the configs do.
_test_size = {f"{stage}_dataloader.dataset.pipeline.1.scale": (1422, 800) for stage in ("val", "test")}

_coco_models = {
    f"{model}_{backbone}": dict(
        config=f"{model}_{backbone}_coco.py", label=[model_name, backbone_name], train=False, options=_test_size
    )
    for model, model_name in dict(faster_rcnn="Faster R-CNN", mask_rcnn="Mask R-CNN").items()
    for backbone, backbone_name in dict(
        r50_c4="R-50-C4", r50_fpn="R-50-FPN", r101_fpn="R-101-FPN", x101_32x8d_fpn="X-101-32x8d-FPN"
    ).items()
}
models = dict(
    weighted=dict(
        config="faster_rcnn_r50_fpn_bdd.py",
        options=_test_size,
        grid=dict(alpha=dict(option="model.roi_head.group_weights.DS", values=[1, 2, 3, 5, 10], label="α")),
    ),
    # Not in the paper. Only the output `sampling` needs it.
    balanced=dict(config="faster_rcnn_r50_fpn_bdd_balanced.py", label="Balanced sampling", options=_test_size),
    **_coco_models,
)

_unweighted = "weighted/alpha=1"
_by_training_data = dict(
    type="scores",
    models=["faster_rcnn_r50_fpn", _unweighted],
    heading="Training data",
    labels={"faster_rcnn_r50_fpn": "MS COCO", _unweighted: "BDD100K"},
)
_by_architecture = dict(type="scores", models=list(_coco_models), heading=["Model", "Backbone"], average=True)

outputs = dict(
    table1=dict(
        type="counts",
        title="Table 1",
        caption="Labelled people in each split.",
        model=_unweighted,
        splits=["train", "val"],
    ),
    table2=dict(
        _by_training_data,
        title="Table 2",
        caption="Faster R-CNN R-50-FPN on every person of the validation set.",
        everyone=True,
    ),
    table3=dict(_by_training_data, title="Table 3", caption="Faster R-CNN R-50-FPN on the validation set, by group."),
    table4=dict(_by_architecture, title="Table 4", caption="COCO-trained models on the validation set."),
    table5=dict(
        _by_architecture,
        title="Table 5",
        caption="COCO-trained models on the unoccluded people of the validation set.",
        slices=["occluded=false"],
    ),
    table6=dict(
        type="scores",
        title="Table 6",
        caption="Faster R-CNN R-50-FPN on the validation set, with the loss on DS weighted by α.",
        models=["weighted"],
        heading="Weight",
    ),
    table7=dict(
        type="scores",
        title="Table 7",
        caption="The unweighted Faster R-CNN R-50-FPN on the validation set, by day and by night.",
        models=[_unweighted],
        slices=["time_of_day=daytime", "time_of_day=night"],
        heading="Time",
        labels={"time_of_day=daytime": "Day", "time_of_day=night": "Night"},
    ),
    table8=dict(_by_architecture, title="Table 8", caption="COCO-trained models on the training set.", split="train"),
    table9=dict(
        _by_architecture,
        title="Table 9",
        caption="COCO-trained models on the unoccluded people of the training set.",
        split="train",
        slices=["occluded=false"],
    ),
    figure4=dict(
        type="training_curve",
        title="Figure 4",
        caption="Each group's AP on the validation set as the unweighted model trains.",
        model=_unweighted,
    ),
    figure5=dict(type="gallery", title="Figure 5", caption="Detections of the unweighted model.", model=_unweighted),
    trade_off=dict(
        type="changes",
        title="The trade-off against α",
        caption="What each weight changes, on the validation set.",
        models=["weighted"],
        baseline=_unweighted,
        metrics=["AP", "AP75"],
    ),
    sampling=dict(
        type="changes",
        title="Balanced sampling",
        caption="What group-balanced sampling of images changes, beside a weight of 5.",
        models=["weighted/alpha=5", "balanced"],
        baseline=_unweighted,
        metrics=["AP", "AP75"],
    ),
)
