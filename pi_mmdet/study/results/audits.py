"""The audit of one pass of inference, cached beside its detections.

`audit.json` stores neither the resampled values nor each person's outcome, which a study needs to pair its models.
"""

import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pi_mmdet.audit import api
from pi_mmdet.audit.result import AuditResult
from pi_mmdet.core.arrays import Floats
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.result import DEFINITION
from pi_mmdet.core.tally import Tally
from pi_mmdet.core.version import __version__
from pi_mmdet.formats import read_detections
from pi_mmdet.formats.readers.detections.saved_detections import OF_THE_RUN
from pi_mmdet.grouping.plan import effective_count, gaps_from_reference
from pi_mmdet.io.atomic import replacing
from pi_mmdet.measures.statistics.intervals import side_of, standard_error
from pi_mmdet.measures.statistics.seeds import ResampledValue
from pi_mmdet.measures.statistics.sides import Side
from pi_mmdet.study.jobs import Job
from pi_mmdet.study.planning.data import DataSet, slice_attributes
from pi_mmdet.study.planning.digests import key_of
from pi_mmdet.study.planning.schema import STUDY_METRICS

SCORES_VERSION = 3
_NOBODY = "it detected nobody in any image"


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
    """

    scores: Mapping[tuple[str, str, str], Score]
    detections: int
    warnings: tuple[str, ...] = ()


def audit_of(job: Job, data: DataSet, within: str) -> CachedAudit:
    """The audit that holds a slice. It is made once for these labels, options and release."""
    options: dict[str, Any] = data.audit_options | {"by": slice_attributes(within)}
    key = key_of(SCORES_VERSION, DEFINITION, __version__, data.labels_key, options)
    path = job.audits / f"{key}.npz"
    if (stored := read_cached(path)) is not None and stored.detections:
        return stored
    try:
        detections = read_detections(job.detections, data.labels)
    except InputError as error:
        # Recorded as the job's failure, so that it counts in the exit status and a rerun makes the file again.
        job.finish(0, f"its detections cannot be read: {error}")
        raise
    # Early in a training curve, finding nobody is a true score. At the end it is a training that collapsed, and its
    # gap of 0 would be averaged with the real gaps of the other seeds.
    if not len(detections.scores) and job.checkpoints[0] == (job.training or job).checkpoints[-1]:
        job.finish(0, _NOBODY)
        raise InputError(_NOBODY)
    scores = scores_of(api.audit(data.labels, detections, people=False, **options))
    # The reader's own warnings question the format, but the study wrote the file. And a partial run is scored on the
    # images that it ran on.
    warnings = tuple(note.text for note in detections.notes if note.topic == OF_THE_RUN)
    audit = CachedAudit(scores, len(detections.scores), warnings)
    write_cached(path, audit)
    return audit


def scores_of(result: AuditResult) -> dict[tuple[str, str, str], Score]:
    """The rows of one run's audit that a study can show, in the form that pools over seeds."""
    shown = result.results[result.results["metric"].isin(STUDY_METRICS)]
    rows = {(row["slice"], row["group"], row["metric"]): row for row in shown.to_dict("records")}
    gaps = gaps_from_reference(result.groups)
    (run,), scores = result.runs, {}

    def series(key: tuple[str, str, str]) -> Floats:
        return np.append(rows[key]["value"], result.draws[run, *key])

    for key, row in rows.items():
        within, group, metric = key
        tallies = result.tallies[run, *key]
        sides: list[Side] = []
        for name, tally in zip(gaps[group] if row["is_gap"] else [group], tallies, strict=True):
            own, own_clusters = series((within, name, metric)), effective_count(np.bincount(tally.cluster))
            side = side_of(own, own_clusters, tally.distinct, metric)
            sides.append(-side if sides else side)
        clusters = min(side.clusters for side in sides)
        # Pooling adds the small-sample correction once, for the mean over seeds, so this error is without it.
        error = standard_error(series(key), clusters) if math.isfinite(row["standard_error"]) else math.nan
        estimate = ResampledValue(row["value"], result.draws[run, *key], error, clusters, tuple(sides), tallies)
        scores[key] = Score(estimate, int(row["people"]), bool(row["too_few"]), row["reason"])
    return scores


def write_cached(path: Path, audit: CachedAudit) -> None:
    estimates = [score.estimate for score in audit.scores.values()]
    # A group's APs and gaps all share one tally.
    tallies = list(dict.fromkeys(tally for estimate in estimates for tally in estimate.tallies))
    header = {
        "version": SCORES_VERSION,
        "rows": [
            [*cell, score.estimate.value, score.estimate.standard_error, score.estimate.clusters]
            + [score.people, score.too_few, score.reason]
            for cell, score in audit.scores.items()
        ],
        "sides": [list(map(astuple, estimate.sides)) for estimate in estimates],
        "tallies": [list(map(tallies.index, estimate.tallies)) for estimate in estimates],
        "distinct": [tally.distinct for tally in tallies],
        "detections": audit.detections,
        "warnings": audit.warnings,
    }
    arrays: dict[str, Any] = {"draws": np.stack([estimate.draws for estimate in estimates])}
    for index, tally in enumerate(tallies):
        arrays |= {f"cluster{index}": tally.cluster.astype(np.int32), f"amounts{index}": tally.amounts}
    with replacing(path) as scratch:
        np.savez_compressed(scratch, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read_cached(path: Path) -> CachedAudit | None:
    """None for a file that is missing, damaged or of another version: an audit is quick to make again."""
    try:
        with np.load(path, allow_pickle=False) as stored:
            header, draws = json.loads(stored["header"].tobytes()), stored["draws"]
            if header["version"] != SCORES_VERSION:
                return None
            tallies = [
                Tally(stored[f"cluster{index}"], stored[f"amounts{index}"], distinct)
                for index, distinct in enumerate(header["distinct"])
            ]
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
        return None
    scores = {}
    for row, series, sides, indices in zip(header["rows"], draws, header["sides"], header["tallies"], strict=True):
        within, group, metric, value, error, clusters, *rest = row
        behind = tuple(Side(*side) for side in sides), tuple(tallies[index] for index in indices)
        scores[within, group, metric] = Score(ResampledValue(value, series, error, clusters, *behind), *rest)
    return CachedAudit(scores, header["detections"], tuple(header["warnings"]))
