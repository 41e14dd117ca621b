"""COCO's AP, for the sample and its resamples, in one walk down the ranking."""

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.core.compiled import kernel
from pi_mmdet.measures.scoring.matching import COCO_IOUS, FALSE_POSITIVE, IGNORED, Matching
from pi_mmdet.measures.scoring.ranking import Ranking
from pi_mmdet.measures.statistics.resampling import Draws, Weights

COCO_RECALLS = np.linspace(0.0, 1.0, 101)
#: Resampling AP is most of a large audit's work, and AP decides nothing. A run with more detections than this gets
#: one block of resamples for it, which gives its standard error to about 4%.
MOST_FULLY_RESAMPLED = 200_000
_COLUMNS, _POINTS = len(COCO_IOUS), len(COCO_RECALLS)
_ALWAYS_WRONG = -1
_TINY = 1e-300  # Keeps 0 / 0 at 0 in a resample that has drawn nothing yet.


def average_precision(ranking: Ranking, matching: Matching, images: Flags, draws: Draws, counted: Floats) -> Floats:
    """A series for each of COCO's IoU thresholds, on `images`. `counted` is the series of the number of people."""
    steps = np.empty((3, len(ranking.image)), np.int64)
    count = _list_steps(
        ranking.image, ranking.scores, ranking.within_cap, ranking.contenders, matching.outcome, images, steps=steps
    )
    image, contenders, tied = (row[:count] for row in steps)
    found = np.full((_COLUMNS, draws.length), np.nan)
    for part, weights in draws.parts():
        lanes = weights.shape[1]
        hits_needed, peaks = np.full((_POINTS, lanes), np.inf), np.zeros((_COLUMNS, _POINTS, lanes))
        _count_hits_needed(COCO_RECALLS, counted[part], needed=hits_needed)
        hits, peak, goal, envelope, sums = np.zeros((5, _COLUMNS, lanes))
        more_wrong, reached = np.zeros((2, _COLUMNS, lanes), np.int32)
        drawn, wrong = np.zeros((2, lanes), np.int32)
        state = dict(hits=hits, peak=peak, goal=goal, reached=reached, more_wrong=more_wrong, drawn=drawn, wrong=wrong)
        _walk(image, contenders, tied, matching.outcome, weights, draws.cluster, hits_needed, peaks=peaks, **state)
        _sum_envelope(peak, reached, peaks=peaks, envelope=envelope, sums=sums)
        found[:, part] = np.where(counted[part] > 0, sums / _POINTS, np.nan)
        if len(ranking.image) > MOST_FULLY_RESAMPLED:
            break
    return found


@kernel
def _count_hits_needed(recalls: Floats, counted: Floats, *, needed: Floats) -> None:
    """The true positives that reach each recall point after 0, comparing `hits / n` in floating point as COCO does."""
    for point in range(_POINTS - 1):
        recall = recalls[point + 1]
        for lane in range(len(counted)):
            total = max(counted[lane], 1.0)
            hits = np.ceil(recall * total) - 1
            hits += hits / total < recall
            needed[point, lane] = hits + (hits / total < recall)


@kernel
def _list_steps(
    image: Ints,
    scores: Floats,
    within_cap: Flags,
    contenders: Ints,
    outcome: NDArray[np.int32],
    images: Flags,
    *,
    steps: Ints,
) -> int:
    """List the detections that matter, up to the last true positive, and return how many there are.

    The rows of `steps` are the image; the contender, or `_ALWAYS_WRONG`; and whether the step ties with the one
    before it, in the same image.
    """
    count = needed = upcoming = 0
    last_score = 0.0
    for detection in range(len(image)):
        contender = _ALWAYS_WRONG
        if upcoming < len(contenders) and contenders[upcoming] == detection:
            contender = upcoming
            upcoming += 1
        if not (images[image[detection]] and within_cap[detection]):
            continue
        hit = False
        if contender != _ALWAYS_WRONG:
            wrong = ignored = 0
            for column in range(_COLUMNS):
                wrong += outcome[contender, column] == FALSE_POSITIVE
                ignored += outcome[contender, column] == IGNORED
            if ignored == _COLUMNS:
                continue
            hit = wrong + ignored < _COLUMNS
            if wrong == _COLUMNS:
                contender = _ALWAYS_WRONG
        tied = count > 0 and scores[detection] == last_score and image[detection] == steps[0, count - 1]
        steps[0, count], steps[1, count], steps[2, count] = image[detection], contender, tied
        last_score = scores[detection]
        count += 1
        if hit or (tied and needed == count - 1):
            needed = count
    return needed


@kernel
def _walk(
    image: Ints,
    contenders: Ints,
    tied: Ints,
    outcome: NDArray[np.int32],
    weights: Weights,
    cluster: Ints,
    hits_needed: Floats,
    *,
    peaks: Floats,
    hits: Floats,
    peak: Floats,
    goal: Floats,
    reached: NDArray[np.int32],
    more_wrong: NDArray[np.int32],
    drawn: NDArray[np.int32],
    wrong: NDArray[np.int32],
) -> None:
    """Find `peaks`, the best precision between recall points, and `peak`, the best since the last point `reached`.

    Every innermost loop runs over the lanes, and is vectorised. False positives are counted as changes from one IoU
    threshold to the next, so that a detection that is wrong from some threshold upwards costs one integer addition.
    """
    lanes = weights.shape[1]
    stop = 0
    while stop < len(image):
        start, row = stop, cluster[image[stop]]
        contested = contenders[start] != _ALWAYS_WRONG
        stop += 1
        while stop < len(image) and tied[stop]:
            contested |= contenders[stop] != _ALWAYS_WRONG
            stop += 1
        if not contested:
            for _ in range(start, stop):
                for lane in range(lanes):
                    more_wrong[0, lane] += weights[row, lane]
            continue

        # An image drawn twice ranks its tied detections A B A B, not A A B B, so those go one copy at a time.
        copies = 1
        if stop - start > 1:
            for lane in range(lanes):
                copies = max(copies, weights[row, lane])
        for copy in range(copies):
            if copies == 1:
                for lane in range(lanes):
                    drawn[lane] = weights[row, lane]
            else:
                for lane in range(lanes):
                    drawn[lane] = weights[row, lane] > copy
            for step in range(start, stop):
                contender, hit_columns, was_wrong = contenders[step], 0, False
                for column in range(_COLUMNS):
                    person = FALSE_POSITIVE if contender == _ALWAYS_WRONG else outcome[contender, column]
                    if person >= 0:
                        hit_columns = column + 1
                    if (person == FALSE_POSITIVE) != was_wrong:
                        was_wrong = not was_wrong
                        sign = np.int32(1 if was_wrong else -1)
                        for lane in range(lanes):
                            more_wrong[column, lane] += sign * drawn[lane]

                for lane in range(lanes if hit_columns else 0):
                    wrong[lane] = 0
                for column in range(hit_columns):
                    for lane in range(lanes):
                        wrong[lane] += more_wrong[column, lane]
                    if outcome[contender, column] < 0:
                        continue
                    crossed = 0
                    for lane in range(lanes):
                        found = hits[column, lane] + drawn[lane]
                        hits[column, lane] = found
                        # Without `abs`, LLVM writes only the lanes that rose, with a masked store that is slow on AMD.
                        peak[column, lane] = abs(max(peak[column, lane], found / (found + wrong[lane] + _TINY)))
                        crossed += found >= goal[column, lane]
                    for lane in range(lanes if crossed else 0):
                        found = hits[column, lane]
                        if found >= goal[column, lane]:
                            point = reached[column, lane]
                            peaks[column, point, lane] = peak[column, lane]
                            while found >= hits_needed[point, lane]:
                                point += 1
                            reached[column, lane], goal[column, lane] = point, hits_needed[point, lane]
                            peak[column, lane] = found / (found + wrong[lane] + _TINY)


@kernel
def _sum_envelope(peak: Floats, reached: NDArray[np.int32], *, peaks: Floats, envelope: Floats, sums: Floats) -> None:
    """Add up, over the recall points, the best precision at that recall or more."""
    lanes = peak.shape[1]
    for column in range(_COLUMNS):
        for lane in range(lanes):
            peaks[column, reached[column, lane], lane] = peak[column, lane]
        for point in range(_POINTS - 1, -1, -1):
            for lane in range(lanes):
                envelope[column, lane] = max(envelope[column, lane], peaks[column, point, lane])
                sums[column, lane] += envelope[column, lane]
