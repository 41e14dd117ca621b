"""The earlier model's detections, which the metric compares a candidate with."""

from dataclasses import replace
from pathlib import Path

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Detections
from pi_mmdet.formats import read_detections
from pi_mmdet.formats.detections.coverage import ALL_RAN
from pi_mmdet.io.overwriting import refuse
from pi_mmdet.plugins.evaluation.detections_metric import DETECTIONS_FILE
from pi_mmdet.plugins.evaluation.ground_truth import GroundTruth

#: The names of the two runs in the audit.
BASELINE, CANDIDATE = "baseline", "candidate"


def read_baseline(path: Path, truth: GroundTruth) -> Detections:
    """Refuse a baseline that did not see all of the candidate's people, since any candidate would beat it."""
    if not path.is_file():
        raise InputError(
            f"The metric's baseline {path} is not a file. Give the {DETECTIONS_FILE} that testing the earlier model "
            "wrote to its WORK_DIR/audit."
        )
    # A run that skipped the same images as the candidate's is fair, so its coverage is checked below.
    labels = replace(truth.labels, assumed=truth.labels.assumed | {ALL_RAN}) if truth.skips_uncounted else truth.labels
    baseline = read_detections(path, labels, name=BASELINE, classes=truth.source.person_classes)
    if not len(baseline.scores):
        raise InputError(f"The metric's baseline {path} holds no detection of a person. Give a working model's file.")
    seen, counted = baseline.images_seen, truth.grouping.counted_images
    if seen is not None and not (truth.skips_uncounted and seen == counted.sum() and counted[baseline.image].all()):
        raise InputError(
            f"The metric's baseline {path} does not cover every image, but {seen:,} of {len(counted):,}. Test the "
            "earlier model again without the dataset's `indices` and `skip_uncounted`."
        )
    return baseline


def refuse_to_overwrite(baseline: Path, folder: Path) -> None:
    """`folder` is where this evaluation writes. A validation writes to another `iter_N` each time."""
    baseline, folder = baseline.resolve(), folder.resolve()
    validations = all(each.match("audit/iter_*") for each in (folder, baseline.parent))
    same_folder = baseline.parent.parent == folder.parent if validations else baseline.parent == folder
    if same_folder and baseline.name == DETECTIONS_FILE:
        refuse(baseline, "is the metric's baseline")
