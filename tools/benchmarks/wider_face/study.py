# The paper's experiment, on faces with real skin-type labels. docs/study.md gives the data and the result.
title = "Reweighting on WIDER FACE"
seeds = [0, 1, 2]
audit = dict(reference="LS")

models = dict(
    weighted=dict(config="model.py", grid=dict(alpha=dict(option="group_weights.DS", values=[1, 5], label="α"))),
    auto=dict(config="model.py", label="Automatic weights", options=dict(group_weights="auto")),
)

_unweighted = "weighted/alpha=1"
splits = dict(train=dict(ann_file="train.json", groups="train.csv"))
outputs = dict(
    people=dict(type="counts", title="Faces", model=_unweighted, splits=["train", "val"]),
    scores=dict(type="scores", title="Scores", models=["weighted", "auto"], metrics=["AP", "AP75", "bAP", "bAP50"]),
    trade_off=dict(
        type="changes", title="The trade-off", models=["weighted", "auto"], baseline=_unweighted, metrics=["AP", "bAP"]
    ),
)
