"""The steps of an audit: read the inputs, run any model, measure, and write the result."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pi_mmdet.audit.arguments import audit_arguments
from pi_mmdet.audit.folder import check_audit_folder
from pi_mmdet.audit.result import AuditResult, check_images
from pi_mmdet.audit.runs import read_runs
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.option import Section, flag_of
from pi_mmdet.core.options import AuditOptions, ModelOptions
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Detections, Labels, Source
from pi_mmdet.formats import load_labels, write_detections
from pi_mmdet.formats.about import read_about
from pi_mmdet.formats.detections.doubts import refuse_to_pass
from pi_mmdet.formats.detections.scores import check_threshold
from pi_mmdet.formats.images import with_photometry
from pi_mmdet.formats.readers.detections.saved_detections import SIGNATURE
from pi_mmdet.grouping.factors import PHOTOMETRIC
from pi_mmdet.grouping.left_out import require_people
from pi_mmdet.grouping.plan import EvaluationPlan, make_plan
from pi_mmdet.io.overwriting import check_file, overwriting
from pi_mmdet.io.progress import track
from pi_mmdet.measures.engine import Tracker, measure_runs
from pi_mmdet.report.gallery.frames import with_frames
from pi_mmdet.report.words.assembling import assemble

if TYPE_CHECKING:
    from pi_mmdet.remedies.applying import Fix

DETECTIONS_FILE = "detections.json"
#: Makes further runs, once the labels are read and every other input is checked.
Predict = Callable[[Labels, Settings], list[Detections]]


def run_audit(labels: Any, detections: Any, options: AuditOptions, predict: Predict | None = None) -> AuditResult:
    """`pi_mmdet.audit`, with its options checked. `predict` takes the place of a plain run of `options.model`."""
    if fix := _fix_of(options):
        options = replace(options, settings=fix.settings(options.settings))
    settings, output = options.settings, options.output
    check_sources(detections, options)
    facts, about_sources = read_about(output.about)
    if settings.images is not None:
        # Opening the images can take minutes.
        _check_out(options, ())

    truth = read_labels(labels, options)
    runs = []
    if detections is not None:
        runs = read_runs(detections, truth, classes=settings.classes, **vars(options.detections))
    partners: list[Detections] = []
    if fix and options.model.model is None:
        runs = fix.on_saved(runs, truth, settings.classes)
    elif fix:
        runs, partners = fix.split(runs, len(fix.file.runs) - 1)
    if truth.is_synthetic:
        settings = replace(settings, synthetic=True)
    truth, plan = plan_audit(truth, settings, options.model)
    saved = None
    if (options.model.model is not None or fix) and predict is None and output.out is not None:
        saved = Path(output.out, DETECTIONS_FILE)
    _check_out(
        options, [*truth.sources, *(one for run in (*runs, *partners) for one in run.sources), *about_sources], saved
    )
    if predict is None:
        settings.check_run_count(len(runs) + (options.model.model is not None))
    if options.model.model is not None:
        # The model comes last, so that every other mistake is reported before it runs.
        made = predict(truth, settings) if predict else [_predict(truth, options, saved, fix, partners)]
        taken = {run.name for run in runs}
        runs += [replace(run, name=f"{run.name} (new)") if run.name in taken else run for run in made]
    elif saved:
        write_detections(saved, runs[-1], truth)

    result = _measure(truth, runs, plan, lambda cells, run, count: track(cells, f"Measuring {run}", count))
    if result.gates and result.passed:
        refuse_to_pass(runs)
    result = with_frames(result, truth, options.model.ignore_exif, options.model.pixel_range)
    arguments = audit_arguments(labels, detections, options, saved, len(runs))
    result = replace(result, sources=(*result.sources, *about_sources), about=facts, arguments=arguments)
    if output.out is not None:
        result.save(output.out, overwrite=output.overwrite)
    return result


def read_labels(labels: Any, options: AuditOptions) -> Labels:
    classes, images = options.settings.classes, options.settings.images
    box_format = options.detections.box_format
    truth = load_labels(labels, **vars(options.labels), classes=classes, images=images, box_format=box_format)
    # Before any detections are read, since their checks would blame the detector.
    require_people(truth, classes)
    return truth


def plan_audit(labels: Labels, settings: Settings, pixels: ModelOptions) -> tuple[Labels, EvaluationPlan]:
    """The evaluation plan, and the labels with brightness and contrast where the images are at hand.

    Everyone is measured where a setting names one of the two, and otherwise only those whom the confounders concern.
    """
    wanted = set(PHOTOMETRIC) - set(labels.attribute_names)
    if not (settings.images and wanted):
        return labels, make_plan(labels, settings)
    folder, specs = Path(settings.images), " ".join([settings.attribute or "", *settings.by, *settings.adjust]).lower()
    measured = partial(with_photometry, ignore_exif=pixels.ignore_exif, pixel_range=pixels.pixel_range)
    if wanted & set(re.findall(r"\w+", specs)):
        labels = measured(labels, folder, np.flatnonzero(labels.is_person(settings.classes)), required=True)
        return labels, make_plan(labels, settings)
    plan = make_plan(labels, settings)
    return measured(labels, folder, plan.people.rows[plan.grouped]) if plan.gaps else labels, plan


def measure(labels: Labels, runs: Sequence[Detections], settings: Settings) -> AuditResult:
    """Audit tables that are already read and checked, with no file read or written and no person listed."""
    return _measure(labels, runs, make_plan(labels, replace(settings, people=False)), lambda cells, *_: cells)


def _measure(labels: Labels, runs: Sequence[Detections], plan: EvaluationPlan, track: Tracker) -> AuditResult:
    plan.settings.check_run_count(len(runs))
    for index, run in enumerate(runs):
        check_threshold(run, plan.settings.of_run(index).score)
    return AuditResult(**vars(assemble(labels, runs, measure_runs(labels, runs, plan, track), plan)))


def check_sources(detections: Any, options: AuditOptions) -> None:
    """An option that describes a model or a detection file would do nothing without one."""
    check_images(options.settings.images)
    if options.model.model is None:
        if stray := list(options.changed(Section.MODEL)):
            raise InputError(f"{flag_of(stray[0])} needs --model. Add that, or leave this out.")
        if detections is None:
            raise InputError("There is nothing to audit. Give detections after the labels, or --model and --images.")
    elif options.settings.images is None:
        raise InputError("--model needs --images, the folder that holds the labelled images.")
    elif detections is None:
        stray = [name for name in options.changed(Section.DETECTIONS) if not hasattr(options.model, name)]
        if stray:
            raise InputError(f"{flag_of(stray[0])} describes a detection file, and not --model. Leave it out.")


def _check_out(options: AuditOptions, sources: Sequence[Source], saved: Path | None = None) -> None:
    inputs = [source.path for source in sources]
    with overwriting(options.output.overwrite):
        if saved:
            check_file(saved, SIGNATURE, inputs)
        if options.output.out is not None:
            check_audit_folder(options.output.out, options.settings, inputs)


def _fix_of(options: AuditOptions) -> "Fix | None":
    if not options.changed(Section.FIX):
        return None
    from pi_mmdet.remedies.applying import Fix

    return Fix.asked_for(options)


def _predict(
    truth: Labels, options: AuditOptions, saved: Path | None, fix: "Fix | None", partners: Sequence[Detections]
) -> Detections:
    from pi_mmdet.predict.running import run_model
    from pi_mmdet.predict.saving import save

    run = partial(fix.on_model, partners=partners) if fix else run_model
    (found,) = run(options.model, truth, str(options.settings.images), options.settings.classes)
    with overwriting(options.output.overwrite):
        return save(saved, found, truth) if saved else found
