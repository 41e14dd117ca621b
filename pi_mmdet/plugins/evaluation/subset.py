"""The part of a label set that a run has seen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pi_mmdet.audit.result import AuditResult
from pi_mmdet.core.arrays import Ints
from pi_mmdet.core.metrics import MISS_RATE_AT_FPPI
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.core.vocabulary import ALL


def only_images(labels: Labels, rows: Ints) -> Labels:
    """Keep these images, which are in ascending order, and number them from 0."""
    new_row = np.full(len(labels.images), -1, np.int64)
    new_row[rows] = np.arange(len(rows))
    image = new_row[labels.boxes["image"].to_numpy()]
    kept = np.flatnonzero(image >= 0)
    return replace(
        labels,
        images=_take(labels.images, rows),
        image_attributes=_take(labels.image_attributes, rows),
        boxes=_take(labels.boxes, kept).assign(image=image[kept]),
        box_attributes=_take(labels.box_attributes, kept),
        masks=None,
    )


def on_images(detections: Detections, rows: Ints) -> Detections:
    """Keep the detections of people in these images."""
    kept = np.isin(detections.image, rows)
    return replace(
        detections,
        image=detections.image[kept],
        boxes=detections.boxes[kept],
        scores=detections.scores[kept],
        others=None,
    )


def without_whole_set_values(result: AuditResult) -> AuditResult:
    """Remove what is wrong when the model skipped the images with nobody counted, and so their false positives."""
    results, comparisons, curves = (
        table[table["group"] != ALL].reset_index(drop=True)
        for table in (result.results, result.comparisons, result.curves)
    )
    # The threshold of miss_rate_at_fppi is set by the false positives of every image.
    for table in (results, comparisons):
        if (at_fppi := table["metric"] == MISS_RATE_AT_FPPI).any():
            table.loc[at_fppi, ["value", "low", "high", "p", "standard_error", "p_uncorrected"]] = np.nan
            table.loc[at_fppi, "reason"] = "the model did not run on every image"
    return replace(
        result,
        results=results,
        comparisons=comparisons,
        curves=curves,
        draws={key: draw for key, draw in result.draws.items() if key[2] != ALL and key[3] != MISS_RATE_AT_FPPI},
        notes=tuple(note for note in result.notes if note.topic != MISS_RATE_AT_FPPI),
    )


def _take(table: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    return table.take(rows).reset_index(drop=True)
