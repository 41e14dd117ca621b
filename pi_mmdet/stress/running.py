"""A stress test is an audit that compares the same model on clean images and under each condition."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import pandas as pd

from pi_mmdet.audit.running import run_audit
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.options import AuditOptions, OutputOptions
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.io.outputs import OutputFolder
from pi_mmdet.io.raw_file import PathLike
from pi_mmdet.io.spreadsheet import csv_text
from pi_mmdet.predict.running import run_model
from pi_mmdet.remedies.applying import Fix
from pi_mmdet.stress.conditions import Condition
from pi_mmdet.stress.degrading import Degradation
from pi_mmdet.stress.page import page_html
from pi_mmdet.stress.result import StressResult, result_bytes, stress_result

RESULT_FILE, TABLE_FILE, PAGE_FILE = "stress.json", "stress.csv", "report.html"


def stress(labels: PathLike, options: AuditOptions, conditions: Sequence[Condition]) -> StressResult:
    """Run the test, and write its files. `options` must name a model, its images and the folder `out`."""
    if options.settings.scores:
        raise InputError("--score has several values, and a stress test runs one model. Give one value.")
    names, out = [RESULT_FILE, TABLE_FILE, PAGE_FILE], Path(options.output.out or "")
    OutputFolder(out, "stress").check(names)
    fix = Fix.asked_for(options)

    def predict(truth: Labels, settings: Settings) -> list[Detections]:
        OutputFolder(out, "stress", [source.path for source in truth.sources]).check(names)
        degradations = [Degradation(condition, settings.seed) for condition in conditions]
        return (fix.on_model if fix else run_model)(
            options.model, truth, str(settings.images), settings.classes, degradations
        )

    unlisted = replace(options, settings=replace(options.settings, gallery=0, people=False), output=OutputOptions())
    result = stress_result(run_audit(labels, None, unlisted, predict), conditions)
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
