"""A row for each person, track and confident false positive, from the one matching against everyone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Floats, Ints
from pi_mmdet.core.listed import (
    CAUSE,
    CAUSES,
    FALSE_POSITIVE_KINDS,
    FIXED_COLUMNS,
    FOUND_AS,
    GAINED,
    LISTED_COLUMNS,
    LOST,
    MISSED,
    OWNER_BOX_COLUMNS,
    free_names,
    outcome_of,
)
from pi_mmdet.core.tables import BOX_COLUMNS, Detections, Labels
from pi_mmdet.grouping.overlap import paired_iou
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.scoring.cells import Scorer
from pi_mmdet.measures.scoring.following import NEVER, Fates
from pi_mmdet.measures.scoring.matching import AT_75, AT_OPERATING, COCO_IOUS
from pi_mmdet.measures.scoring.outcomes import FOUND, KINDS
from pi_mmdet.measures.scoring.ranking import NOBODY
from pi_mmdet.measures.scoring.second_look import Confusions, Suspects


def list_individuals(
    labels: Labels, detections: Detections, scorer: Scorer, confusions: Confusions | None
) -> dict[str, pd.DataFrame]:
    """The tables that the settings ask for, by their names in a result."""
    listers = {"people": _people, "false_positives": _false_positives}
    tables = {name: listers[name](labels, detections, scorer) for name in scorer.plan.settings.listed}
    if tables and confusions is not None:
        names = np.full(len(scorer.found), np.nan, object)
        names[confusions.person] = confusions.names
        listed = scorer.plan.people.countable & scorer.seen_images[scorer.plan.people.image]
        tables["people"].insert(len(tables["people"].columns) - 1, FOUND_AS, names[listed])
    if tables and scorer.fates is not None:
        tables["tracks"] = _tracks(detections.name, scorer.fates)
    return tables


def changed_people(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """The rows of a later run's `people` in which it finds someone whom the baseline misses, or the reverse."""
    is_missed = (after["outcome"] == MISSED).to_numpy()
    differs = is_missed != (before["outcome"] == MISSED).to_numpy()
    own = LISTED_COLUMNS["changed"]
    attributes = [name for name in after if name not in FIXED_COLUMNS]
    table = after[differs].rename(columns=free_names(attributes, own))
    table = table.assign(
        change=np.array([GAINED, LOST], object)[is_missed[differs].astype(int)],
        baseline_score=before["score"].to_numpy()[differs],
    )
    return table[[*own, *(name for name in table if name not in own)]]


def unlabelled_people(labels: Labels, suspects: Suspects, runs: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "run": np.array(runs, object)[suspects.run],
            "image": _taken(labels.images["name"], suspects.image),
            "runs": suspects.runs,
            "score": suspects.scores,
            **_box_columns(BOX_COLUMNS, suspects.boxes),
            **{f"image_{side}": _taken(labels.images[side], suspects.image) for side in ("width", "height")},
        }
    )


def _tracks(run: str, fates: Fates) -> pd.DataFrame:
    timelines = fates.timelines
    group = np.full(len(timelines.name), np.nan, object)
    for name, members in timelines.groups.items():
        group[members] = name
    first_found = pd.arrays.IntegerArray(fates.first_found, fates.first_found == NEVER)
    columns = run, timelines.video, timelines.name, group, timelines.lengths, first_found, fates.longest_dropout
    return pd.DataFrame(dict(zip(LISTED_COLUMNS["tracks"], columns, strict=True)))


def _people(labels: Labels, detections: Detections, scorer: Scorer) -> pd.DataFrame:
    """Each countable person's outcome, with the IoU and score of the detection behind it."""
    plan, ranking, people = scorer.plan, scorer.ranking, scorer.plan.people
    outcomes = scorer.outcomes.among(scorer.seen_images[people.image])
    person, rows = outcomes.person, people.rows[outcomes.person]
    finder = scorer.everyone.finder[person]
    # Whoever is found has a tight detection, which need not be the one that matched them at the looser IoU.
    by_another = (outcomes.kind == FOUND) & (scorer.everyone.operating_iou[person] < COCO_IOUS[AT_75])
    behind = np.where(by_another, finder[:, AT_75], finder[:, AT_OPERATING])
    matched, iou = behind != NOBODY, np.full(len(person), np.nan)
    iou[matched] = paired_iou(detections.boxes[ranking.rows[behind[matched]]], people.boxes[person[matched]])
    columns = {
        "label_id": _taken(labels.boxes["label_id"], rows),
        "group": _groups(plan, person, outcomes.image),
        "outcome": np.array(list(map(outcome_of, KINDS)), object)[outcomes.kind],
        "iou": iou,
        "score": _taken(pd.Series(ranking.scores), behind),
        **_box_columns(BOX_COLUMNS, people.boxes[person]),
        "category": _taken(labels.boxes["category"], rows),
    }
    causes = np.array([kind if kind in CAUSES else np.nan for kind in KINDS], object)[outcomes.kind]
    return _table(labels, detections.name, outcomes.image, rows, columns).assign(**{CAUSE: causes})


def _false_positives(labels: Labels, detections: Detections, scorer: Scorer) -> pd.DataFrame:
    """The false positives at the operating point, by falling score, each with the person that it lies on."""
    plan, ranking, people = scorer.plan, scorer.ranking, scorer.plan.people
    is_wrong = scorer.everyone.false_positives(ranking, AT_OPERATING) & (ranking.scores >= plan.settings.score)
    wrong = np.flatnonzero(is_wrong & scorer.seen_images[ranking.image])
    image, owner, boxes = ranking.image[wrong], ranking.owner[wrong], detections.boxes[ranking.rows[wrong]]
    owned = owner != NOBODY
    rows = np.where(owned, people.rows[owner], NOBODY)
    owner_boxes = np.where(owned[:, None], people.boxes[owner], np.nan)
    iou = np.where(owned, paired_iou(boxes, owner_boxes), np.nan)
    # A detection that is close enough to match its owner is a false positive only because they were already taken.
    kind = np.select([~owned, iou >= min(plan.settings.iou, 1 - 1e-10)], [0, 1], 2)
    columns = {
        "owner": _taken(labels.boxes["label_id"], rows),
        "group": _groups(plan, owner, image),
        "kind": np.array(FALSE_POSITIVE_KINDS, object)[kind],
        "iou": iou,
        "score": ranking.scores[wrong],
        **_box_columns(BOX_COLUMNS, boxes),
        **_box_columns(OWNER_BOX_COLUMNS, owner_boxes),
    }
    return _table(labels, detections.name, image, rows, columns)


def _groups(plan: EvaluationPlan, person: Ints, image: Ints) -> Any:
    """Each person's group. Where groups are of whole images, a box that lies on nobody has its image's."""
    names = np.full(len(person), np.nan, object)
    for group, members in plan.groups.items():
        images = plan.images_of_group(group)
        names[np.where(person == NOBODY, False if images is None else images[image], members[person])] = group
    return names


def _table(labels: Labels, run: str, image: Ints, rows: Ints, own: Mapping[str, Any]) -> pd.DataFrame:
    """`own` after the run and the image, and then the attributes of `rows` of the boxes, and of the image."""
    columns = {
        "run": np.full(len(image), run, object),
        "image": _taken(labels.images["name"], image),
        **own,
        **{f"image_{side}": _taken(labels.images[side], image) for side in ("width", "height")},
    }
    for name, heading in free_names(labels.attribute_names).items():
        table, places = (
            (labels.box_attributes, rows) if name in labels.box_attributes else (labels.image_attributes, image)
        )
        columns[heading] = _taken(table[name], places)
    return pd.DataFrame(columns)


def _taken(column: pd.Series, rows: Ints) -> Any:
    """A column's values at `rows`, and NaN at `NOBODY`. Text is plain, so that any value can be compared with it."""
    values = column.to_numpy(np.float64 if pd.api.types.is_float_dtype(column) else object)
    return pd.api.extensions.take(values, rows, allow_fill=True)


def _box_columns(names: list[str], boxes: Floats) -> dict[str, Floats]:
    return dict(zip(names, np.asarray(boxes, np.float64).T, strict=True))
