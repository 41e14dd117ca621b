# Does reweighting help where the smaller group is harder to learn? It draws its own synthetic scenes, and needs no GPU.
title = "Reweighting on synthetic scenes with a harder minority"
synthetic_data = dict(train_images=800, val_images=400, hard_minority=True)
seeds = [0, 1, 2]
audit = dict(reference="LS")

options = {"train_cfg.max_iters": 300, "default_hooks.checkpoint.interval": 100}
# The smaller group is learned later, so half the schedule stops while it is still behind.
_short = {"train_cfg.max_iters": 150}
_auto = {"group_weights": "auto"}
# The default rule reacts too slowly for 150 steps, so a quicker form of it was added after that result was seen.
_quick = {"group_weights": dict(type="auto", strength=12, window=30)}
models = dict(
    weighted=dict(
        config="faster_rcnn_small_synthetic.py",
        grid=dict(alpha=dict(option="model.roi_head.group_weights.DS", values=[1, 3, 10], label="α")),
    ),
    balanced=dict(
        config="faster_rcnn_small_synthetic.py",
        label="Balanced sampling",
        options={"train_dataloader.sampler.type": "GroupBalancedSampler"},
    ),
    auto=dict(config="faster_rcnn_small_synthetic.py", label="Automatic weights", options=_auto),
    short=dict(config="faster_rcnn_small_synthetic.py", label="Short schedule", options=_short),
    short_auto=dict(
        config="faster_rcnn_small_synthetic.py", label="Short schedule, automatic weights", options={**_short, **_auto}
    ),
    short_quick=dict(
        config="faster_rcnn_small_synthetic.py", label="Short schedule, quicker weights", options={**_short, **_quick}
    ),
)

_unweighted = "weighted/alpha=1"
splits = dict(train=dict(split="train"))
outputs = dict(
    people=dict(
        type="counts",
        title="People",
        caption="Labelled synthetic people in each split.",
        model=_unweighted,
        splits=["train", "val"],
    ),
    scores=dict(
        type="scores",
        title="Scores",
        caption="Each model, by group.",
        models=["weighted", "balanced", "auto", "short", "short_auto", "short_quick"],
    ),
    trade_off=dict(
        type="changes",
        title="The trade-off",
        caption="What each weight changes, and what balanced sampling does.",
        models=["weighted", "balanced"],
        baseline=_unweighted,
    ),
    auto_behind=dict(
        type="changes",
        title="Automatic weights where the smaller group is behind",
        caption="The goal is to halve the balanced gap, with the larger group losing under 1 point of balanced AP.",
        models=["short", "short_auto", "short_quick"],
        baseline="short",
        metrics=["AP", "bAP"],
    ),
    auto_level=dict(
        type="changes",
        title="Automatic weights where the groups end level",
        caption="The goal is to open no balanced gap.",
        models=[_unweighted, "auto"],
        baseline=_unweighted,
        metrics=["AP", "bAP"],
    ),
    curve=dict(
        type="training_curve",
        title="During training",
        caption="Each group's AP as the unweighted model trains.",
        model=_unweighted,
        metrics=["AP", "bAP", "AP75"],
    ),
    examples=dict(type="gallery", title="Examples", caption="Detections of the unweighted model.", model=_unweighted),
)
