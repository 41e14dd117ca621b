"""The steps of `pi-mmdet fix`: read the inputs, run the unchanged model, try the menu, and write the result."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from pi_mmdet.audit.running import check_sources, plan_audit, read_labels
from pi_mmdet.audit.runs import read_runs
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.options import AuditOptions
from pi_mmdet.core.settings import FEWEST_RESAMPLES
from pi_mmdet.core.tables import Detections, Labels, Note
from pi_mmdet.fix.causes import find_causes, in_trial_order
from pi_mmdet.fix.judging import Judge
from pi_mmdet.fix.page import page_html
from pi_mmdet.fix.passes import ModelRuns, model_runs
from pi_mmdet.fix.result import Findings, FixResult, fix_file, trial_table
from pi_mmdet.fix.trying import Say, Trained, Trials
from pi_mmdet.fix.words import terminal_text
from pi_mmdet.formats.detections.doubts import refuse_to_pass
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.io.outputs import OutputFolder
from pi_mmdet.io.overwriting import overwriting
from pi_mmdet.io.spreadsheet import csv_text
from pi_mmdet.predict.pictures import find_pictures
from pi_mmdet.remedies.contract import ImageRemedy, Remedy
from pi_mmdet.remedies.marks import mark_model
from pi_mmdet.remedies.menu import BUILT_IN, EVERY, fuses, own_remedies

FIX_FILE, TABLE_FILE, PAGE_FILE = "fix.json", "trials.csv", "report.html"


class Trainer(Protocol):
    """The remedies that train. `names` are those that `--remedies` may give."""

    @property
    def names(self) -> Sequence[str]: ...

    def check(self, labels: Labels) -> None:
        """Refuse, before any remedy is tried, a config that cannot be trained or that trains on these images."""

    def __call__(self, labels: Labels, judge: Judge, wanted: Sequence[str], say: Say) -> Iterable[Trained]: ...


def run_fix(
    labels: Any, detections: Any, options: AuditOptions, trainer: Trainer | None = None, say: Say = lambda line: None
) -> FixResult:
    """`pi_mmdet.fix`, with its options checked. `say` is given a line as each remedy starts."""
    settings, has_model = options.settings, options.model.model is not None
    out = None if options.output.out is None else Path(options.output.out)
    _check_options(detections, options)
    _check_out(options, ())
    truth = read_labels(labels, options)
    runs = (
        [] if detections is None else read_runs(detections, truth, classes=settings.classes, **vars(options.detections))
    )
    inputs = [source.path for source in (*truth.sources, *(source for run in runs for source in run.sources))]
    _check_out(options, inputs)
    truth, plan = plan_audit(
        truth, replace(settings, synthetic=settings.synthetic or truth.is_synthetic), options.model
    )
    _check_false_positives_known(truth, plan, runs)
    own = own_remedies(options.fixing.remedies)
    menu, to_train = _menu(options.fixing.remedies, own, has_model, len(runs) + has_model, trainer)
    if trainer and to_train:
        trainer.check(truth)

    with ExitStack() as stack:
        model = stack.enter_context(model_runs(options.model, truth, plan.settings)) if has_model else None
        train = partial(trainer, truth, wanted=to_train, say=say) if trainer and to_train else None
        found = try_menu(truth, plan, [model.baseline, *runs] if model else runs, menu, model, train, say)
    if found.chosen:
        refuse_to_pass(found.runs)
    if settings.images and not model and settings.gallery:
        pixels = options.model.ignore_exif, options.model.pixel_range
        found = replace(found, pictures=find_pictures(truth, settings.images, *pixels)[0])

    file, table = fix_file(found, out, settings.attribute), trial_table(found)
    if out is not None:
        files: dict[Path, str | bytes] = {out / FIX_FILE: file.as_bytes(), out / TABLE_FILE: csv_text(table)}
        with overwriting(options.output.overwrite):
            OutputFolder(out, "fix", inputs).write(files | {out / PAGE_FILE: page_html(found, file, out / FIX_FILE)})
    return FixResult(file, table, tuple(found.notes), tuple(own.values()), partial(terminal_text, found))


def try_menu(
    labels: Labels,
    plan: EvaluationPlan,
    runs: list[Detections],
    menu: Sequence[Remedy],
    model: ModelRuns | None = None,
    train: Callable[[Judge], Iterable[Trained]] | None = None,
    say: Say = lambda line: None,
) -> Findings:
    """Try and judge the remedies on tables that are already read and checked."""
    judge, pictures = Judge(labels, plan, runs[0]), model.pictures if model else []
    causes = find_causes(judge, pictures)
    trials, family = Trials(labels, judge, runs, model, say).of(
        in_trial_order(menu, causes), train(judge) if train else ()
    )
    notes = list(dict.fromkeys([*labels.notes, *plan.notes, *(note for run in runs for note in run.notes)]))
    found = Findings(labels, runs, judge, causes, trials, family, notes, pictures)
    if model is None:
        return found
    if model.passes.reused:
        notes.append(Note(f"{model.passes.reused:,} passes of the model were cached by an earlier run."))
    return replace(found, model=mark_model(model.detector), score_scale=model.score_scale, model_seconds=model.seconds)


def _menu(
    named: Sequence[Any], own: dict[str, Remedy], has_model: bool, runs: int, trainer: Trainer | None
) -> tuple[list[Remedy], list[str]]:
    """The remedies to try, and the names of those to train."""

    def lacks(remedy: Remedy) -> str:
        if isinstance(remedy, ImageRemedy) and not has_model:
            return "--model and --images"
        return "the detections of a second model" if fuses(remedy) and runs < 2 else ""

    names = [each for each in named if isinstance(each, str) and ":" not in each] if named else [EVERY]
    trainable = list(trainer.names) if trainer else []
    if unknown := [name for name in names if name not in (*BUILT_IN, *trainable, EVERY)]:
        raise InputError(
            f"--remedies {unknown[0]!r} is unknown. Use any of: {', '.join([*BUILT_IN, *trainable, EVERY])}; "
            "or your own, as FILE.py:CLASS."
        )
    menu = [each for name, each in BUILT_IN.items() if name in names or (EVERY in names and not lacks(each))]
    for remedy in (menu := [*menu, *own.values()]):
        if lacks(remedy):
            raise InputError(
                f"The remedy {remedy.name} needs {lacks(remedy)}. Add that, or leave it out of --remedies."
            )
    return menu, [name for name in trainable if name in names or EVERY in names]


def _check_options(detections: Any, options: AuditOptions) -> None:
    if detections is None and options.model.model is None:
        raise InputError("There is nothing to fix. Give detections after the labels, or --model and --images.")
    check_sources(detections, options)
    if options.settings.scores:
        raise InputError("--score has several values. Give one: the threshold of the model to fix, which is the first.")
    if options.settings.resamples < FEWEST_RESAMPLES:
        raise InputError(f"A remedy is judged by its confidence interval. Give --resamples {FEWEST_RESAMPLES} or more.")


def _check_false_positives_known(labels: Labels, plan: EvaluationPlan, runs: Sequence[Detections]) -> None:
    why = "A remedy is judged at equal false positives per image, and"
    if plan.settings.partial_labels:
        raise InputError(f"{why} {labels.origin} boxes only some people. Give labels that box everyone.")
    if partial_runs := [run.name for run in runs if run.skips_uncounted]:
        raise InputError(f"{why} {partial_runs[0]} did not run on every image. Run it with `pi-mmdet predict`.")


def _check_out(options: AuditOptions, inputs: Sequence[str]) -> None:
    if options.output.out is not None:
        with overwriting(options.output.overwrite):
            OutputFolder(Path(options.output.out), "fix", inputs).check([FIX_FILE, TABLE_FILE, PAGE_FILE])
