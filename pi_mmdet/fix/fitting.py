"""Cross-fitting: each image's detections are changed by a remedy that was fitted on other clusters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pi_mmdet.core.arrays import Ints
from pi_mmdet.core.tables import Detections
from pi_mmdet.fix.judging import Judge
from pi_mmdet.remedies.contract import DetectionRemedy, Remedy
from pi_mmdet.remedies.steps import apply_step, blaming, copied

FOLDS = 5


def deal_clusters(judge: Judge, parts: int) -> Ints:
    """Each image's part. Clusters are dealt out in turn by their counts of the worst-served group's people."""
    cluster = judge.plan.cluster
    sizes = np.bincount(cluster[judge.image[judge.members[judge.worst]]], minlength=cluster.max() + 1)
    order = np.lexsort((np.random.default_rng(judge.plan.settings.seed).random(len(sizes)), -sizes))
    return (np.argsort(order) % parts)[cluster]


def fit(remedies: Sequence[Remedy], runs: Sequence[Detections], judge: Judge) -> list[Remedy]:
    """Each remedy of detections, fitted on what the one before it makes of the runs."""
    fitted, run = [], runs[0]
    for place, remedy in enumerate(remedies, 1):
        if isinstance(remedy, DetectionRemedy):
            with blaming(remedy):
                given = [copied(each) for each in ([run, *runs[1:]] if remedy.fuses else [run])]
                remedy = remedy.fit(given, judge.grade)
                if not isinstance(remedy, DetectionRemedy):
                    raise TypeError("`fit` must return the fitted remedy")
            run = apply_step(remedy, [run, *runs[1:]]) if place < len(remedies) else run
        fitted.append(remedy)
    return fitted


def apply(remedies: Sequence[Remedy], runs: Sequence[Detections]) -> Detections:
    run = runs[0]
    for remedy in remedies:
        if isinstance(remedy, DetectionRemedy):
            run = apply_step(remedy, [run, *runs[1:]])
    return run


def cross_fitted(remedies: Sequence[Remedy], runs: Sequence[Detections], judge: Judge) -> Detections:
    if not any(isinstance(each, DetectionRemedy) and type(each).fit is not DetectionRemedy.fit for each in remedies):
        return apply(remedies, runs)
    fold, parts = deal_clusters(judge, FOLDS), []
    for held in np.unique(fold):
        fitted = fit(remedies, [copied(run, fold[run.image] != held) for run in runs], judge)
        made = apply(fitted, [copied(run, fold[run.image] == held) for run in runs])
        parts.append(copied(made, fold[made.image] == held))
    return joined(runs[0], parts)


def joined(like: Detections, parts: Sequence[Detections]) -> Detections:
    image, boxes, scores = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("image", "boxes", "scores")
    )
    return replace(like, image=image, boxes=boxes, scores=scores)
