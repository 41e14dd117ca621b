"""`pi_mmdet.audit`: read the inputs, measure, and write the result."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.result import Result
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Detections, Labels, Source
from pi_mmdet.formats import load_labels, read_detections
from pi_mmdet.formats.about import read_about
from pi_mmdet.formats.images import with_photometry
from pi_mmdet.grouping.factors import PHOTOMETRIC
from pi_mmdet.grouping.left_out import require_people
from pi_mmdet.grouping.plan import EvaluationPlan, make_plan
from pi_mmdet.io.atomic import write_files
from pi_mmdet.io.limits import check_name
from pi_mmdet.io.overwriting import check_file, overwriting
from pi_mmdet.io.progress import track
from pi_mmdet.measures.engine import Tracker, measure_runs
from pi_mmdet.report import coco_export, notebook_html, terminal_text, write_audit
from pi_mmdet.report.arguments import audit_arguments
from pi_mmdet.report.audit_file import read_audit
from pi_mmdet.report.listed_files import read_listed
from pi_mmdet.report.words.assembling import assemble
from pi_mmdet.report.writing import check_audit_folder

PathLike = str | os.PathLike[str]
Names = str | Sequence[str]


class AuditResult(Result):
    """The result of `pi_mmdet.audit`. `Result` describes its attributes."""

    def save(self, out: PathLike, *, overwrite: bool = False) -> Path:
        """Write `report.html`, `summary.md`, `audit.json` and the CSV files into a folder. Returns the page's path."""
        with overwriting(overwrite):
            return write_audit(self, Path(out))

    @staticmethod
    def load(path: PathLike) -> "AuditResult":
        """Read an `audit.json`, with the `people.csv` and `false_positives.csv` that were written beside it."""
        result = read_audit(Path(path))
        return AuditResult(**vars(result) | read_listed(Path(path).parent, result))

    def export_coco(
        self,
        path: PathLike,
        *rows: pd.DataFrame,
        images: PathLike | None = None,
        image_size: Sequence[int] | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write rows of `people` and `false_positives` as a COCO file that FiftyOne and CVAT open.

        Args:
            rows: any selections from the two tables. By default, the people whom the last run missed.
            images: the folder of images, by default the audit's. It gives their paths and sizes.
            image_size: the width and height of the images, where the labels do not give them.
        """
        if not rows:
            if (people := self.people) is None:
                raise InputError("This audit lists no people. Run it again, without people=False and gallery=0.")
            rows = (people[people["outcome"].isin(["missed", "low_score"]) & (people["run"] == self.runs[-1])],)
        if images is None and self.settings.images and Path(self.settings.images).is_dir():
            images = self.settings.images
        _check_images(images)
        with overwriting(overwrite):
            check_file(path, coco_export.SIGNATURE, [source.path for source in self.sources])
        folder = None if images is None else Path(images)
        write_files({Path(path): coco_export.coco_text(rows, folder, image_size, self.settings.synthetic)})
        return Path(path)

    def __repr__(self) -> str:
        return terminal_text(self)

    def _repr_html_(self) -> str:
        return notebook_html(self)


def audit(
    labels: Any,
    detections: Any,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    groups: Any = (),
    attribute: Names | None = Settings.attribute,
    classes: Names = Settings.classes,
    by: Names = Settings.by,
    adjust: Names = Settings.adjust,
    protocol: str = Settings.protocol,
    reference: str | None = Settings.reference,
    resamples: int = Settings.resamples,
    seed: int = Settings.seed,
    cluster: str | None = Settings.cluster,
    score: float = Settings.score,
    iou: float = Settings.iou,
    fppi: float = Settings.fppi,
    max_gap: float | None = Settings.max_gap,
    max_miss_rate: float | None = Settings.max_miss_rate,
    max_drop: float | None = Settings.max_drop,
    max_detections: int = Settings.max_detections,
    setup: str | None = Settings.setup,
    partial_labels: bool = Settings.partial_labels,
    discover: bool = Settings.discover,
    target_miss_rate: float | None = Settings.target_miss_rate,
    images: PathLike | None = Settings.images,
    gallery: int = Settings.gallery,
    people: bool = Settings.people,
    synthetic: bool = Settings.synthetic,
    about: PathLike | Mapping[str, Any] | None = None,
    tone_scale: str | None = None,
    image_ids: Any = None,
    person_ids: Any = None,
    box_format: str | None = None,
    box_scale: Any = None,
    predict: Callable[[Labels, Settings], list[Detections]] | None = None,
) -> AuditResult:
    """Test whether detections serve some groups of people worse than others.

    The options are the flags of `pi-mmdet audit`, with lists in place of `A,B`.

    Args:
        labels: a path, loaded JSON, torchmetrics' list with a dict per image, or a DataFrame with a row per box.
        detections: any of the same; a list of those, to compare runs with the first; or a dict of them by name.
        out: the folder for `audit.json`, `results.csv` and `report.html`. Without it nothing is written.
        overwrite: let those files replace an input, or a file that no audit wrote.
        groups: a group table or a list of them, as paths or DataFrames.
        about: a file or a dict that describes the model and the data, for the report.

    Raises:
        InputError: an input or an option cannot be used. The message says how to fix it.
    """
    settings = Settings(
        attribute=attribute if attribute is None or isinstance(attribute, str) else "+".join(_names(attribute)),
        classes=_names(classes or Settings.classes),
        by=_names(by),
        adjust=_names(adjust),
        protocol=protocol,
        reference=None if reference is None else str(reference),
        resamples=resamples,
        seed=seed,
        cluster=cluster,
        score=score,
        iou=iou,
        fppi=fppi,
        max_gap=max_gap,
        max_miss_rate=max_miss_rate,
        max_drop=max_drop,
        max_detections=max_detections,
        setup=setup,
        partial_labels=partial_labels,
        discover=discover,
        target_miss_rate=target_miss_rate,
        images=None if images is None else os.path.abspath(images),
        gallery=gallery,
        people=people,
        synthetic=synthetic,
    ).checked()
    facts, about_sources = read_about(about)
    _check_images(images)
    if images is not None:
        # Opening the images can take minutes.
        _check_out(out, overwrite, settings, ())

    truth = load_labels(
        labels, groups, tone_scale=tone_scale, classes=settings.classes, images=images, box_format=box_format
    )
    # Before the detections are read, since their checks would blame the detector.
    require_people(truth, settings.classes)
    hints = {"image_ids": image_ids, "person_ids": person_ids, "box_format": box_format, "box_scale": box_scale}
    runs = [] if predict and detections is None else _read_runs(detections, truth, classes=settings.classes, **hints)
    arguments = audit_arguments(labels, detections, groups, settings, hints | {"tone_scale": tone_scale})
    if truth.is_synthetic:
        settings = replace(settings, synthetic=True)
    truth, plan = _plan(truth, settings)
    sources = [*truth.sources, *(source for run in runs for source in run.sources), *about_sources]
    _check_out(out, overwrite, settings, sources)
    if predict:
        # The model comes last, so that every other mistake is reported before it runs.
        taken = {run.name for run in runs}
        runs += [
            replace(run, name=f"{run.name} (new)") if run.name in taken else run for run in predict(truth, settings)
        ]
    result = _measure(truth, runs, plan, lambda cells, run, count: track(cells, f"Measuring {run}", count))
    sources = [*result.sources, *about_sources]
    result = replace(result, sources=tuple(sources), about=facts, arguments=() if predict else arguments)
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def measure(labels: Labels, runs: Sequence[Detections], settings: Settings) -> AuditResult:
    """Audit tables that are already read and checked, with no file read or written and no person listed."""
    return _measure(labels, runs, make_plan(labels, replace(settings, people=False)), lambda cells, *_: cells)


def _measure(labels: Labels, runs: Sequence[Detections], plan: EvaluationPlan, track: Tracker) -> AuditResult:
    if plan.settings.max_drop is not None and len(runs) < 2:
        raise InputError(
            "--max-drop compares a candidate with a baseline, and only one set of detections was given. "
            "Name the baseline's detections first, and then the candidate's."
        )
    return AuditResult(**vars(assemble(labels, runs, measure_runs(labels, runs, plan, track), plan)))


def _names(names: Names | None) -> tuple[str, ...]:
    listed = () if names is None else names.split(",") if isinstance(names, str) else names
    if not isinstance(listed, Iterable):
        raise InputError(f"{names!r} is neither a name nor a list of names. Give one of those.")
    return tuple(name for name in (str(name).strip() for name in listed) if name)


def _check_images(images: PathLike | None) -> None:
    if images is not None and not Path(images).is_dir():
        raise InputError(f"--images {images} is not a folder. Give the folder that holds the labelled pictures.")


def _check_out(out: PathLike | None, overwrite: bool, settings: Settings, sources: Sequence[Source]) -> None:
    if out is not None:
        with overwriting(overwrite):
            check_audit_folder(out, settings, [source.path for source in sources])


def _read_runs(given: Any, labels: Labels, **options: Any) -> list[Detections]:
    sources: list[tuple[str | None, Any]] = [(None, given)]
    if isinstance(given, Mapping) and {"boxes", "scores"} <= set(given):
        raise InputError("The detections are one image's dict. Give a list with a dict for each image.")
    if isinstance(given, Mapping) and not _is_whole_file(given):
        sources = [(str(name), source) for name, source in given.items()]
    elif isinstance(given, list | tuple) and given and not _is_record(given[0]):
        sources = [(None, source) for source in given]
    if not sources:
        raise InputError("No detections were given. Pass a path, loaded JSON, or a list or dict of those.")

    runs = [read_detections(source, labels, name=name, **options) for name, source in sources]
    names = _distinct_names([run.name for run in runs], [source for _, source in sources])
    for name in names:
        check_name(name, "A run")
    return [replace(run, name=name) for run, name in zip(runs, names, strict=True)]


def _is_record(item: Any) -> bool:
    """Whether this is one entry of loaded detections, and not a whole run."""
    return isinstance(item, Mapping) and not _is_whole_file(item)


def _is_whole_file(loaded: Mapping[Any, Any]) -> bool:
    """Whether this is the content of a Scalabel file, a COCO file or our own `detections.json`."""
    return "frames" in loaded or "annotations" in loaded or {"format", "version"} <= set(loaded)


def _distinct_names(names: Sequence[str], sources: Sequence[Any]) -> list[str]:
    """Runs saved under one file name are told apart by the folders in which their paths differ, else by number."""
    distinct = list(names)
    for name in [name for name, count in Counter(names).items() if count > 1]:
        twins = [index for index, each in enumerate(names) if each == name]
        folders = [
            Path(sources[index]).absolute().parent.parts if isinstance(sources[index], str | os.PathLike) else ()
            for index in twins
        ]
        common = set.intersection(*map(set, folders))
        telling = ["/".join(part for part in parts if part not in common) for parts in folders]
        for place, (index, folder) in enumerate(zip(twins, telling, strict=True), start=1):
            distinct[index] = f"{folder}/{name}" if folder and telling.count(folder) == 1 else f"{name} ({place})"
    return distinct


def _plan(labels: Labels, settings: Settings) -> tuple[Labels, EvaluationPlan]:
    """The evaluation plan, and the labels with brightness and contrast where the images are at hand.

    Everyone is measured where a setting names one of the two, and otherwise only those whom the confounders concern.
    """
    wanted = set(PHOTOMETRIC) - set(labels.attribute_names)
    if not (settings.images and wanted):
        return labels, make_plan(labels, settings)
    folder, specs = Path(settings.images), " ".join([settings.attribute or "", *settings.by, *settings.adjust]).lower()
    if wanted & set(re.findall(r"\w+", specs)):
        labels = with_photometry(labels, folder, np.flatnonzero(labels.is_person(settings.classes)))
        return labels, make_plan(labels, settings)
    plan = make_plan(labels, settings)
    return with_photometry(labels, folder, plan.people.rows[plan.grouped]) if plan.gaps else labels, plan
