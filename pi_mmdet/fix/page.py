"""The page of `pi-mmdet fix`."""

import math
import shlex
from pathlib import Path

from pi_mmdet.fix import words
from pi_mmdet.fix.choosing import by_gain
from pi_mmdet.fix.fitting import FOLDS
from pi_mmdet.fix.pictures import changed_people
from pi_mmdet.fix.result import Findings
from pi_mmdet.remedies.contract import ImageRemedy
from pi_mmdet.remedies.file import FixFile
from pi_mmdet.remedies.menu import BUILT_IN
from pi_mmdet.render.templating import render


def page_html(found: Findings, file: FixFile, path: Path) -> str:
    judge, settings = found.judge, found.judge.plan.settings
    shown = found.chosen or next(iter(by_gain(found.trials, judge.worst)), None)
    sections = [
        {
            "trial": trial,
            "verdict": "Chosen" if trial is found.chosen else words.VERDICTS[trial.verdict],
            "sentence": words.verdict_sentence(found, trial),
            "time": "" if math.isnan(trial.added_seconds) else words.duration(trial.added_seconds),
            "table": words.group_table(found, trial) if trial.served else None,
        }
        for trial in found.trials
    ]
    return render(
        "fix.html",
        folder=Path(__file__).with_name("templates"),
        synthetic=settings.synthetic,
        title=words.title(found),
        questions=words.QUESTIONS,
        answers=words.answers(found),
        cautions=words.cautions(found),
        overview=words.overview_table(found),
        sections=sections,
        shown=shown,
        changed=changed_people(found, shown.served) if shown and shown.served and settings.gallery else {},
        command=confirming_command(found, file, path),
        found=found,
        settings=settings,
        folds=FOLDS,
        inputs={Path(source.path).name: source.sha256 for source in found.sources},
    )


def confirming_command(found: Findings, file: FixFile, path: Path) -> str:
    """The audit of the fix on other images, with capitals for what only the user knows. Empty without a fix."""
    if (chosen := found.chosen) is None:
        return ""
    runs = ["DETECTIONS"] if len(file.runs) == 1 else [f"DETECTIONS_{place + 1}" for place in range(len(file.runs))]
    if chosen.weights:
        runs = [
            "--model",
            str(chosen.weights.config),
            "--checkpoint",
            str(chosen.weights.checkpoint),
            "--images",
            "IMAGES",
        ]
    elif found.model or any(isinstance(each, ImageRemedy) for each in chosen.remedies):
        runs = [*runs[1:], "--model", "MODEL", "--images", "IMAGES"]
    own = ["--remedies", "FILE.py:CLASS"] if any(each.name not in BUILT_IN for each in chosen.remedies) else []
    attribute = ["--attribute", file.attribute] if file.attribute else []
    return shlex.join(
        ["pi-mmdet", "audit", "LABELS", *runs, *attribute, "--fix", str(path), *own, "--out", "confirmed"]
    )
