"""Put scores on the scale that the confidence threshold is on."""

import numpy as np

from pi_mmdet.core.arrays import Floats
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Detections, Note

PERCENT, LOGIT, RAW = "percent", "logit", "raw"
SCORE_SCALES = (PERCENT, LOGIT, RAW)

#: Half precision and rounding can take a probability this far past 1.
_SLACK = 1e-3
#: Evaluation keeps scores down to 0.05 or less; tools that draw boxes cut them at 0.25 or more.
_HIGH_THRESHOLD = 0.2
_MIN_SCORES_TO_CHECK = 20
#: On a scale that reaches past this, the default threshold keeps nearly every box.
_FAR_ABOVE_ONE = 10


def check_score_scale(score_scale: str | None) -> None:
    if score_scale not in (None, *SCORE_SCALES):
        raise InputError(f"--score-scale is {score_scale!r}. Choose one of {', '.join(SCORE_SCALES)}.")


def read_scores(scores: Floats, score_scale: str | None, where: str) -> tuple[Floats, list[Note]]:
    """Scores from 0 to 1 are never changed, since `score_scale` may be meant for another run of the same audit."""
    if not len(scores):
        return scores, []
    low, high = scores.min(), scores.max()
    if low == high == -1:
        return np.ones(len(scores)), [Note(f"{where}: every score is -1, for none, so each box counts as certain.")]
    if low >= -_SLACK and high <= 1 + _SLACK:
        return scores, []
    span = f"{where}: scores run from {low:.3g} to {high:.3g}"
    could_be_percent = low >= 0 and high <= 100 * (1 + _SLACK)
    if score_scale == PERCENT and could_be_percent:
        return scores / 100, [Note(f"{span}, and are divided by 100.")]
    if score_scale == LOGIT:
        return np.exp(-np.logaddexp(0, -scores)), [Note(f"{span}, and are read as logits.")]
    if score_scale == RAW:
        return scores, [Note(f"{span}, and --score is on that scale.")]
    raise InputError(
        f"{span}, not 0 to {100 if score_scale else 1}, and the miss rate depends on their scale. Pass --score-scale "
        f"{PERCENT if could_be_percent else LOGIT} if they are {'percentages' if could_be_percent else 'logits'}, or "
        f"--score-scale {RAW} with a --score on their own scale."
    )


def check_threshold(run: Detections, score: float) -> None:
    if score == Settings.score and (high := run.scores.max(initial=0)) > _FAR_ABOVE_ONE:
        raise InputError(f"The scores of {run.name} reach {high:.3g}, and --score is {score}. Give one on their scale.")


def is_cut_off(scores: Floats) -> bool:
    return bool(_HIGH_THRESHOLD <= scores.min(initial=np.inf) <= 1)


def cut_off_notes(scores: Floats, where: str) -> list[Note]:
    """The results are those of the detector as it was saved, which these describe."""
    if len(scores) < _MIN_SCORES_TO_CHECK or not is_cut_off(scores):
        return []
    if (low := scores.min()) == scores.max():
        message = f"every score is {low:.3g}, so AP ranks the boxes in the order of the file, as COCO's tools do."
    else:
        message = (
            f"no score is below {low:.3g}, so the detections look cut off, and the results are those of the model "
            "with that threshold. For its full AP and recall, save them again with a threshold of 0.05 or less."
        )
    return [Note(f"{where}: {message}", "warning")]
