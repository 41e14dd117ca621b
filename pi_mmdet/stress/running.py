"""A stress test is an audit that compares the same model on clean images and under each condition."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from pi_mmdet.auditing import audit
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.io.outputs import OutputFolder
from pi_mmdet.io.raw_file import PathLike
from pi_mmdet.io.spreadsheet import csv_text
from pi_mmdet.predict.running import ModelOptions, run_model
from pi_mmdet.stress.conditions import Condition
from pi_mmdet.stress.degrading import Degradation
from pi_mmdet.stress.page import page_html
from pi_mmdet.stress.result import StressResult, result_bytes, stress_result

RESULT_FILE, TABLE_FILE, PAGE_FILE = "stress.json", "stress.csv", "report.html"


def stress(
    labels: PathLike, model: ModelOptions, images: PathLike, out: Path, conditions: Sequence[Condition], **options: Any
) -> StressResult:
    """Run the test, and write its files into `out`. `options` are those of `pi_mmdet.audit`."""
    names = [RESULT_FILE, TABLE_FILE, PAGE_FILE]
    OutputFolder(out, "stress").check(names)

    def predict(truth: Labels, settings: Settings) -> list[Detections]:
        OutputFolder(out, "stress", [source.path for source in truth.sources]).check(names)
        degradations = [Degradation(condition, settings.seed) for condition in conditions]
        return run_model(model, truth, images, settings.classes, degradations)

    result = stress_result(
        audit(labels, None, predict=predict, images=images, gallery=0, people=False, **options), conditions
    )
    rows = [
        {"measure": measure, **msgspec.structs.asdict(each), "synthetic": result.settings.synthetic}
        for measure, values in (("level", result.levels), ("change", result.changes))
        for each in values
    ]
    OutputFolder(out, "stress").write(
        {
            out / RESULT_FILE: result_bytes(result),
            out / TABLE_FILE: csv_text(pd.DataFrame(rows)),
            out / PAGE_FILE: page_html(result),
        }
    )
    return result
