"""Applies a `fix.json` to a model or to saved detections."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from pi_mmdet.core.arrays import Floats
from pi_mmdet.core.doubts import SAME_MODEL, Doubt, checked_assumptions, settle
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.option import PathLike
from pi_mmdet.core.options import AuditOptions, ModelOptions
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Detections, Labels, Note
from pi_mmdet.formats.pixels import as_rgb
from pi_mmdet.predict.checks import on_one_score_scale
from pi_mmdet.predict.detector import Detector, Found, fingerprint_of
from pi_mmdet.predict.loading import load_detector
from pi_mmdet.predict.running import Alteration, run_model
from pi_mmdet.remedies.contract import Boxes, DetectionRemedy, ImageRemedy, Remedy
from pi_mmdet.remedies.file import FixFile, damaged, read_fix_file
from pi_mmdet.remedies.logistic import are_raw
from pi_mmdet.remedies.marks import image_keys, is_same_model, is_same_run, names_model
from pi_mmdet.remedies.menu import BUILT_IN, fuses, own_remedies
from pi_mmdet.remedies.steps import PeopleModel, apply_step, detect_with


@dataclass(frozen=True)
class Fix:
    """A fix that is ready to apply. `where` is what messages call it, and `assumed` holds the values of `--assume`."""

    file: FixFile
    remedies: tuple[Remedy, ...]
    where: str
    assumed: Collection[str] = ()

    @classmethod
    def asked_for(cls, options: AuditOptions) -> "Fix | None":
        if options.fixing.fix is None and options.fixing.remedies:
            raise InputError("--remedies names the remedies of a --fix. Add that, or choose one with `pi-mmdet fix`.")
        return None if options.fixing.fix is None else cls.of(options.fixing.fix, options)

    @classmethod
    def of(cls, given: Any, options: AuditOptions) -> "Fix":
        """From a `fix.json`, its folder, or the result of `pi_mmdet.fix`."""
        own = options.fixing.remedies
        if isinstance(given, str | os.PathLike):
            where = str(Path(given, "fix.json") if Path(given).is_dir() else given)
            file = read_fix_file(where)
        elif isinstance(getattr(given, "file", None), FixFile):
            file, where, own = given.file, "The fix", own or given.own_remedies
        else:
            raise InputError(f"The fix is a {type(given).__name__}. Give a fix.json, or the result of pi_mmdet.fix.")
        if file.status != "improved":
            raise InputError(f"{where} holds no remedy, since none was shown to help. Leave out --fix.")
        known, remedies = BUILT_IN | own_remedies(own), []
        for step in file.steps:
            if step.remedy not in known:
                raise InputError(
                    f"{where} needs the remedy {step.remedy!r:.50}, which is not built in, and a fix never loads code. "
                    "If it is yours, name it with --remedies FILE.py:CLASS."
                )
            kind = type(known[step.remedy])
            if lacking := [name for name in kind.__struct_fields__ if name not in step.settings]:
                raise damaged(where, f"{step.remedy} has no `{lacking[0]}`")
            try:
                remedies.append(msgspec.convert(step.settings, kind))
            except msgspec.ValidationError as error:
                raise damaged(where, error) from None
        if any(map(fuses, remedies)) != (len(file.runs) > 1):
            raise damaged(where, "its steps and its runs disagree")
        return cls(file, tuple(remedies), where, checked_assumptions(options.labels.assume))

    def settings(self, given: Settings) -> Settings:
        """An audit's settings at the fix's threshold. With one for each run, the last is the fixed run's."""
        asked, own = (given.scores or (given.score,))[-1], self.file.threshold
        if asked != own and (given.scores or asked != Settings.score):
            raise InputError(
                f"{self.where} was shown to work at --score {own:g}, and not {asked:g}. Leave out --score, or run "
                f"`pi-mmdet fix` again with --score {asked:g}."
            )
        return given if given.scores else replace(given, score=own)

    def on_saved(self, runs: Sequence[Detections], labels: Labels, classes: Sequence[str]) -> list[Detections]:
        """The runs, with the fix's own in place of the last, or of the last few that it fuses."""
        if self.file.checkpoint or any(isinstance(each, ImageRemedy) for each in self.remedies):
            raise InputError(
                f"{self.where} ({self.file.remedy}) changes how the model runs. Give --model and --images."
            )
        others, used = self.split(runs, len(self.file.runs))
        names = [mark.name for mark in self.file.runs]
        if sorted(run.name for run in used) == sorted(names):
            used.sort(key=lambda run: names.index(run.name))
        return [*others, self._finished(used, labels, self._checked(used, 0, labels, classes), classes)]

    def split(self, runs: Sequence[Detections], count: int) -> tuple[list[Detections], list[Detections]]:
        """The runs that stay as they are, and the last `count`, which the fix takes."""
        if len(runs) < count:
            names = ", ".join(mark.name for mark in self.file.runs)
            raise InputError(f"{self.where} fuses {len(self.file.runs)} runs ({names}). Give each to `pi-mmdet audit`.")
        return list(runs[: len(runs) - count]), list(runs[len(runs) - count :])

    def on_model(
        self,
        options: ModelOptions,
        labels: Labels,
        folder: PathLike,
        classes: Sequence[str],
        alterations: Sequence[Alteration] = (),
        *,
        partners: Sequence[Detections] = (),
        check: bool = True,
    ) -> list[Detections]:
        """As `run_model`, with the fix. `partners` are the saved runs that it fuses with the model's."""
        self.split(partners, len(self.file.runs) - 1)
        notes = self._checked(partners, 1, labels, classes)
        plain, model = self.checked_model(options, classes)

        def detect(images: Sequence[Image.Image]) -> list[Found]:
            found = (detect_with(self.remedies, model, image) for image in images)
            return [Found.of(each.corners, each.scores) for each in found]

        steps = [each for each in self.remedies if isinstance(each, ImageRemedy)]
        wrapped = replace(
            plain,
            detect=detect,
            fingerprint=plain.fingerprint
            and fingerprint_of(plain.fingerprint, steps, classes, options.person_ids, self.file.score_scale),
            classes={},
            is_identified=plain.is_identified and all(each.name in BUILT_IN for each in steps),
        )
        runs = run_model(replace(options, model=wrapped), labels, folder, classes, alterations, check=check)
        model.check_classes()
        if not check and 0 <= self.file.threshold <= 1:
            runs = on_one_score_scale(runs, options.score_scale)
        first = self._finished([runs[0], *partners], labels, notes, classes if check else None)
        return [first, *(replace(self.applied([run]), name=run.name) for run in runs[1:])]

    def as_function(self, options: ModelOptions, classes: Sequence[str]) -> Callable[[Image.Image], dict[str, Floats]]:
        self.split((), len(self.file.runs) - 1)
        _, model = self.checked_model(options, classes)

        def fixed(image: Image.Image) -> dict[str, Floats]:
            if not isinstance(image, Image.Image):
                raise InputError(f"A fixed model takes one PIL image, and was given a {type(image).__name__}.")
            found = Boxes.of_run(self.applied([detect_with(self.remedies, model, as_rgb(image, None)).as_run()]))
            return {"boxes": found.corners, "scores": found.scores}

        return fixed

    def checked_model(self, options: ModelOptions, classes: Sequence[str]) -> tuple[Detector, PeopleModel]:
        detector, mark = load_detector(options, classes), self.file.model
        detector = replace(detector, batch_size=options.batch_size or detector.batch_size)
        if mark and not is_same_model(mark, detector):
            other = "other weights of it" if mark.name == detector.name else detector.name
            advice = "Run `pi-mmdet fix` on this model."
            if self.file.checkpoint:
                advice = f"Give the --model {self.file.config} and the --checkpoint {self.file.checkpoint} beside it."
            doubt = Doubt(
                f"{self.where} was made for another model: {mark.name}, and not {other}. {advice}", SAME_MODEL
            )
            detector = replace(detector, notes=(*detector.notes, *settle([doubt], self.assumed)))
        elif not mark:
            detector = replace(detector, notes=(*detector.notes, *self._by_name(0, detector.name, True)))
        return detector, PeopleModel(detector, classes, options.person_ids, self.file.score_scale)

    def applied(self, runs: Sequence[Detections]) -> Detections:
        """The run after the remedies of detections, with its scores moved so that `cut` falls on the threshold."""
        run, cut, threshold = runs[0], float(self.file.cut or 0), self.file.threshold
        for remedy in self.remedies:
            if isinstance(remedy, DetectionRemedy):
                try:
                    run = apply_step(remedy, [run, *runs[1:]])
                except ValueError as error:
                    raise error if isinstance(error, InputError) else damaged(self.where, error) from None
        if 0 < cut < 1 and 0 < threshold < 1 and not are_raw(run.scores):
            moved = np.interp(run.scores, (0, cut, 1), (0, threshold, 1))
        else:
            moved = run.scores - cut + threshold
        # Rounding must not take a detection across the threshold.
        moved = np.where(run.scores >= cut, moved.clip(min=threshold), moved.clip(max=np.nextafter(threshold, -np.inf)))
        is_bounded = 0 < threshold <= 1 and not are_raw(run.scores)
        return replace(run, name=f"{run.name} + {self.file.remedy}", scores=moved.clip(0, 1) if is_bounded else moved)

    def _finished(
        self, runs: Sequence[Detections], labels: Labels, notes: list[Note], classes: Sequence[str] | None
    ) -> Detections:
        """`classes` is None where nothing is measured, so that it does not matter which images chose the fix."""
        run = self.applied(runs)
        said = [
            Note(f"{self.where} ({self.file.remedy}) was applied. Its confidence threshold is {self.file.threshold:g}.")
        ]
        keys = image_keys(labels, classes) if classes else {}
        if seen := len(keys.keys() & set(self.file.chosen_on.split())):
            text = (
                f"{seen:,} of these {len(keys):,} images with people were used to choose the fix, so the results may "
                "flatter it. Confirm it on other images."
            )
            said.append(Note(text, "warning"))
        inherited = dict.fromkeys(note for each in runs for note in each.notes)
        return replace(
            run,
            notes=(*inherited, *notes, *said),
            sources=tuple(source for each in runs for source in each.sources),
            skips_uncounted=any(each.skips_uncounted for each in runs),
        )

    def _checked(self, runs: Sequence[Detections], first: int, labels: Labels, classes: Sequence[str]) -> list[Note]:
        """Refuse saved runs of other models than the fix's runs from number `first` on."""
        keys, notes = image_keys(labels, classes) if runs else {}, []
        for place, run in enumerate(runs, first):
            if run.name.endswith(f" + {self.file.remedy}"):
                raise InputError(f"{run.name} has this fix already. Leave out --fix, or give the unchanged detections.")
            mark = self.file.runs[place]
            is_same = is_same_run(mark, run, keys)
            if is_same is None:
                notes += self._by_name(place, run.name, names_model(run))
            elif not is_same:
                text = (
                    f"{self.where} was made for another model: on the same images, {run.name} has other detections "
                    f"than {mark.name} had. Give the runs in the same order, or run `pi-mmdet fix` on these."
                )
                notes += settle([Doubt(text, SAME_MODEL)], self.assumed)
        return notes

    def _by_name(self, place: int, name: str, is_models_name: bool) -> list[Note]:
        mark = self.file.runs[place]
        if mark.name == name:
            return []
        if mark.names_model and is_models_name:
            text = (
                f"{self.where} was made for another model: {mark.name}, and not {name}. Run `pi-mmdet fix` on this one."
            )
            return settle([Doubt(text, SAME_MODEL)], self.assumed)
        return [Note(f"{self.where} was made for {mark.name}, and {name} is taken to be the same model.")]
