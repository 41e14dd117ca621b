"""The audit of one pass of inference, cached beside its detections.

`audit.json` does not store the resampled values, and a study needs those to pair its models and pool its seeds.
"""

import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import pi_mmdet
from pi_mmdet.auditing import AuditResult
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.result import DEFINITION
from pi_mmdet.formats import read_detections
from pi_mmdet.formats.readers.detections.saved_detections import PARTIAL_RUN
from pi_mmdet.grouping.plan import gaps_from_reference
from pi_mmdet.io.atomic import replacing
from pi_mmdet.measures.statistics.intervals import Side, small_sample
from pi_mmdet.measures.statistics.seeds import ResampledValue
from pi_mmdet.study.jobs import Job
from pi_mmdet.study.planning.data import DataSet, slice_attributes
from pi_mmdet.study.planning.digests import key_of
from pi_mmdet.study.planning.schema import STUDY_METRICS

#: Version 1 holds the first definition of balanced AP, and no sides. It still opens, but its key is never asked for.
SCORES_VERSION = 2


@dataclass(frozen=True)
class Score:
    """`reason` says why the estimate, or its interval, is undefined."""

    estimate: ResampledValue
    people: int
    too_few: bool
    reason: str


@dataclass(frozen=True)
class CachedAudit:
    """What a study keeps of one audit.

    Attributes:
        scores: by slice, group and metric.
        detections: how many detections the pass made.
        warnings: those of the pass itself.
        definition: the definition of balanced AP behind the scores.
    """

    scores: Mapping[tuple[str, str, str], Score]
    detections: int
    warnings: tuple[str, ...] = ()
    definition: int = DEFINITION


def audit_of(job: Job, data: DataSet, within: str) -> CachedAudit:
    """The audit that holds a slice. It is made once for these labels, options and release."""
    options: dict[str, Any] = data.audit_options | {"by": slice_attributes(within)}
    key = key_of(SCORES_VERSION, DEFINITION, pi_mmdet.__version__, data.labels_key, options)
    path = job.audits / f"{key}.npz"
    if (stored := read_cached(path)) is not None and stored.definition == DEFINITION:
        return stored
    try:
        detections = read_detections(job.detections, data.labels)
    except InputError as error:
        # Recorded as the job's failure, so that it counts in the exit status and a rerun makes the file again.
        job.finish(0, f"its detections cannot be read: {error}")
        raise
    scores = scores_of(pi_mmdet.audit(data.labels, detections, people=False, **options))
    # Two kinds of warning do not apply. Those that start with the path question the format, but the study wrote the
    # file itself. And a partial run is scored on the images that it ran on.
    irrelevant = str(job.detections), PARTIAL_RUN
    warnings = (note.text for note in detections.notes if note.level == "warning")
    audit = CachedAudit(
        scores, len(detections.scores), tuple(text for text in warnings if not text.startswith(irrelevant))
    )
    write_cached(path, audit)
    return audit


def scores_of(result: AuditResult) -> dict[tuple[str, str, str], Score]:
    """The rows of one run's audit that a study can show, in the form that pools over seeds."""
    shown = result.results[result.results["metric"].isin(STUDY_METRICS)]
    rows = {(row["slice"], row["group"], row["metric"]): row for row in shown.to_dict("records")}
    gaps = gaps_from_reference(result.groups)
    scores = {}
    for (within, group, metric), row in rows.items():
        keys = [(within, name, metric) for name in (gaps[group] if row["is_gap"] else [group])]
        signed = zip(keys, (1, -1), strict=False)
        sides = tuple(Side(rows[key]["value"], result.effective_clusters[key], sign) for key, sign in signed)
        error = row["standard_error"]
        if row["is_gap"] and math.isfinite(error):
            # Pooling adds the allowance for a small group once, for the mean over seeds.
            error = math.sqrt(max(error**2 - small_sample(sides)[1], 0))
        draws = result.draws[row["run"], within, group, metric]
        estimate = ResampledValue(row["value"], draws, error, min(side.clusters for side in sides), sides)
        scores[within, group, metric] = Score(estimate, int(row["people"]), bool(row["too_few"]), row["reason"])
    return scores


def write_cached(path: Path, audit: CachedAudit) -> None:
    estimates = [score.estimate for score in audit.scores.values()]
    header = {
        "version": SCORES_VERSION,
        "definition": audit.definition,
        "rows": [
            [*cell, score.estimate.value, score.estimate.standard_error, score.estimate.clusters]
            + [score.people, score.too_few, score.reason]
            for cell, score in audit.scores.items()
        ],
        "sides": [[(side.value, side.clusters, side.sign) for side in estimate.sides] for estimate in estimates],
        "detections": audit.detections,
        "warnings": audit.warnings,
    }
    with replacing(path) as scratch:
        draws = np.stack([estimate.draws for estimate in estimates])
        np.savez_compressed(scratch, header=np.frombuffer(json.dumps(header).encode(), np.uint8), draws=draws)


def read_cached(path: Path) -> CachedAudit | None:
    """None for a file that is missing, damaged or from a later release: an audit is quick to make again."""
    try:
        with np.load(path, allow_pickle=False) as stored:
            header, draws = json.loads(stored["header"].tobytes()), stored["draws"]
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
        return None
    if header["version"] > SCORES_VERSION:
        return None
    scores = {}
    for row, series, sides in zip(header["rows"], draws, header.get("sides", [()] * len(draws)), strict=True):
        within, group, metric, value, error, clusters, *rest = row
        estimate = ResampledValue(value, series, error, clusters, tuple(Side(*side) for side in sides))
        scores[within, group, metric] = Score(estimate, *rest)
    return CachedAudit(scores, header["detections"], tuple(header.get("warnings", ())), header.get("definition", 1))
