"""COCO's AP, for the sample and its resamples, in one walk up the ranking."""

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.core.compiled import kernel
from pi_mmdet.measures.scoring.matching import COCO_IOUS, FALSE_POSITIVE, Matching
from pi_mmdet.measures.scoring.ranking import Ranking
from pi_mmdet.measures.statistics.resampling import Draws, Weights

#: A bit for each IoU threshold.
Columns = NDArray[np.uint16]
Counts = NDArray[np.int32]

COCO_RECALLS = np.linspace(0.0, 1.0, 101)
#: Resampling AP is most of a large audit's work, and AP decides nothing. A run with more detections than this gets
#: one block of resamples for it, which gives its standard error to about 4%.
MOST_FULLY_RESAMPLED = 200_000
_COLUMNS, _POINTS = len(COCO_IOUS), len(COCO_RECALLS)
#: Recall point `p` is `p * _RECALL_STEP`, to the last bit.
_RECALL_STEP = float(COCO_RECALLS[1])
_EVERY_COLUMN = 2**_COLUMNS - 1
_TINY = 1e-300  # Keeps 0 / 0 at 0 in a resample that has drawn nothing yet.


def average_precision(ranking: Ranking, matching: Matching, images: Flags, draws: Draws, counted: Floats) -> Floats:
    """A series for each of COCO's IoU thresholds, on `images`. `counted` is the series of the number of people."""
    found, size = np.full((_COLUMNS, draws.length), np.nan), len(ranking.image)
    if size > MOST_FULLY_RESAMPLED:
        draws = draws.first_block()
    image, tied = np.empty(size, np.int32), np.empty(size, bool)
    hit, wrong = np.zeros(size, np.uint16), np.full(size, _EVERY_COLUMN, np.uint16)
    per_image = np.zeros((len(images), 2 * _COLUMNS), np.int32)
    detections = ranking.image, ranking.scores, ranking.within_cap, ranking.contenders, matching.outcome
    count = _list_steps(*detections, images, image=image, hit=hit, wrong=wrong, tied=tied, per_image=per_image)
    steps = image[:count], hit[:count], wrong[:count], tied[:count]
    filled = np.flatnonzero(per_image != 0)
    totals = draws.count(*np.divmod(filled, 2 * _COLUMNS), 2 * _COLUMNS, per_image.ravel()[filled].astype(np.float64))

    for part, weights in draws.parts():
        hits, more_wrong = totals[:_COLUMNS, part].copy(), totals[_COLUMNS:, part].astype(np.int32, order="C")
        point, (best, sums) = np.full(hits.shape, _POINTS - 1.0), np.zeros((2, *hits.shape))
        drawn, all_wrong = np.zeros((2, weights.shape[1]), np.int32)
        state = {
            "hits": hits,
            "more_wrong": more_wrong,
            "point": point,
            "best": best,
            "is_due": np.ones(_COLUMNS, bool),
        }
        people = counted[part].clip(min=1)
        _walk(*steps, weights, draws.cluster, people, **state, drawn=drawn, all_wrong=all_wrong, sums=sums)
        found[:, part] = np.where(counted[part] > 0, sums / _POINTS, np.nan)
    return found


@kernel
def _list_steps(
    image_of: Ints,
    scores: Floats,
    within_cap: Flags,
    contenders: Ints,
    outcome: NDArray[np.int32],
    images: Flags,
    *,
    image: NDArray[np.int32],
    hit: Columns,
    wrong: Columns,
    tied: Flags,
    per_image: Counts,
) -> int:
    """List the detections that matter, up to the last true positive, and return how many there are.

    A step has its `image`, the columns in which it is a `hit` and `wrong`, and whether it is `tied` with the step
    before it, in the same image. `per_image` counts the steps as `_walk` does: its `hits`, then its `more_wrong`.
    """
    for contender in range(len(contenders)):
        hit_in = wrong_in = 0
        for column in range(_COLUMNS):
            hit_in |= (outcome[contender, column] >= 0) << column
            wrong_in |= (outcome[contender, column] == FALSE_POSITIVE) << column
        hit[contenders[contender]], wrong[contenders[contender]] = hit_in, wrong_in

    count = needed = 0
    last_image, last_score = -1, 0.0
    # Which detections are kept is unpredictable, so each is written, and the next overwrites one that is not.
    for detection in range(len(image_of)):
        own, score, hit_in, wrong_in = image_of[detection], scores[detection], hit[detection], wrong[detection]
        is_kept = images[own] & within_cap[detection] & (hit_in | wrong_in != 0)
        is_tied = (score == last_score) & (own == last_image)
        image[count], hit[count], wrong[count], tied[count] = own, hit_in, wrong_in, is_tied
        needed += (is_kept & ((hit_in != 0) | (is_tied & (needed == count)))) * (count + 1 - needed)
        count += is_kept
        last_image, last_score = (own, score) if is_kept else (last_image, last_score)

    for step in range(needed):
        own, hit_in, wrong_in = image[step], hit[step], wrong[step]
        if wrong_in == _EVERY_COLUMN:
            per_image[own, _COLUMNS] += 1
            continue
        for column in range(_COLUMNS):
            per_image[own, column] += hit_in >> column & 1
            per_image[own, _COLUMNS + column] += (wrong_in >> column & 1) - (2 * wrong_in >> column & 1)
    return needed


@kernel
def _walk(
    image: NDArray[np.int32],
    hit: Columns,
    wrong: Columns,
    tied: Flags,
    weights: Weights,
    cluster: Ints,
    people: Floats,
    *,
    hits: Floats,
    more_wrong: Counts,
    point: Floats,
    best: Floats,
    is_due: Flags,
    drawn: Counts,
    all_wrong: Counts,
    sums: Floats,
) -> None:
    """Take the steps back from the totals, last first, and add the `best` precision so far for each recall `point`.

    Every innermost loop runs over the lanes, and is vectorised. False positives are counted as changes from one IoU
    threshold to the next, so that a detection that is wrong from some threshold upwards costs one integer addition.
    """
    lanes, start = weights.shape[1], len(image)
    while start > 0:
        stop = start
        start -= 1
        row, contested = cluster[image[start]], wrong[start] != _EVERY_COLUMN
        while tied[start]:
            start -= 1
            contested |= wrong[start] != _EVERY_COLUMN
        if not contested:
            times = stop - start
            for lane in range(lanes):
                more_wrong[0, lane] -= times * weights[row, lane]
            continue

        # An image drawn twice ranks its tied detections A B A B, not A A B B, so those go one copy at a time.
        copies = 1
        for lane in range(lanes if stop - start > 1 else 0):
            copies = weights[row, lane] if weights[row, lane] > copies else copies
        for copy in range(copies - 1, -1, -1):
            for lane in range(lanes):
                drawn[lane] = weights[row, lane] if copies == 1 else weights[row, lane] > copy
            for step in range(stop - 1, start - 1, -1):
                hit_in, wrong_in = hit[step], wrong[step]
                for column in range(_COLUMNS):
                    sign = (wrong_in >> column & 1) - (2 * wrong_in >> column & 1)
                    for lane in range(lanes if sign else 0):
                        more_wrong[column, lane] -= sign * drawn[lane]
                    if hit_in >> column == 0:
                        continue
                    for lane in range(lanes):
                        all_wrong[lane] = more_wrong[column, lane] + (all_wrong[lane] if column else 0)
                    if hit_in >> column & 1 == 0:
                        continue
                    while is_due[column]:
                        passed = 0
                        for lane in range(lanes):
                            # Recall is compared in floating point, as COCO does.
                            is_below = hits[column, lane] / people[lane] < point[column, lane] * _RECALL_STEP
                            sums[column, lane] += is_below * best[column, lane]
                            point[column, lane] -= is_below
                            passed += is_below
                        is_due[column] = passed > 0
                    near = 0
                    for lane in range(lanes):
                        found, before = hits[column, lane], best[column, lane]
                        precision = found / (found + all_wrong[lane] + _TINY)
                        # Without `abs`, LLVM writes only the lanes that rose, with a masked store that is slow on AMD.
                        best[column, lane] = abs(precision if precision > before else before)
                        found -= drawn[lane]
                        hits[column, lane] = found
                        near += found < point[column, lane] * _RECALL_STEP * people[lane] + 0.001
                    is_due[column] = near > 0

    for column in range(_COLUMNS):
        for left in range(_POINTS):
            for lane in range(lanes):
                sums[column, lane] += (left <= point[column, lane]) * best[column, lane]
