"""`--train`: trains the remedies, and runs each one's model on the labels' images for `fix` to judge."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.option import flag_of, options_of, with_checked_options
from pi_mmdet.core.options import AuditOptions
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.fix.choosing import Weights
from pi_mmdet.fix.judging import Judge
from pi_mmdet.fix.training.options import TrainingOptions
from pi_mmdet.fix.training.remedies import TRAINING_REMEDIES
from pi_mmdet.fix.trying import Say, Trained
from pi_mmdet.io.overwriting import overwriting
from pi_mmdet.predict.loading import load_detector
from pi_mmdet.predict.pictures import find_pictures
from pi_mmdet.predict.running import run_model
from pi_mmdet.remedies.marks import mark_model
from pi_mmdet.shipped import find_config


def trainer_for(options: AuditOptions, training: TrainingOptions) -> "StudyTrainer | None":
    """None without `--train`."""
    training = with_checked_options(training)
    if training.train:
        return StudyTrainer(options, training)
    asked = [flag_of(name) for name, one in options_of(training).items() if getattr(training, name) != one.default]
    if asked := asked + [f"--remedies {name}" for name in options.fixing.remedies if name in _names()]:
        raise InputError(f"{asked[0]} is for the remedies that train. Add --train.")
    return None


class StudyTrainer:
    def __init__(self, options: AuditOptions, training: TrainingOptions) -> None:
        try:
            self._config = find_config(options.model.model if isinstance(options.model.model, str | Path) else "")
        except InputError:
            raise InputError("--train needs an MMDetection config as --model, with its --checkpoint.") from None
        if options.output.out is None:
            raise InputError("--train writes checkpoints, so it needs a folder. Give --out.")
        self._options, self._training, self._out = options, training, Path(options.output.out)
        self._work_dir, self.names = self._out / "training", _names()

    def check(self, labels: Labels) -> None:
        from pi_mmdet.fix.training.running import check_training

        checkpoint = self._options.model.checkpoint
        check_training(self._config, checkpoint, self._files(labels), self._work_dir, self._training)

    def __call__(self, labels: Labels, judge: Judge, wanted: Sequence[str], say: Say) -> Iterator[Trained]:
        from pi_mmdet.fix.training.running import export, train_remedies

        remedies = [each for each in TRAINING_REMEDIES if {each.name, each.family} & set(wanted)]
        say(f"Training {', '.join(each.name for each in remedies)}, and as many steps with no remedy")
        with overwriting(self._options.output.overwrite):
            trainings = train_remedies(
                self._config,
                self._options.model.checkpoint,
                remedies,
                attribute=judge.plan.settings.attribute or "",
                group=judge.worst,
                judged=self._files(labels),
                work_dir=self._work_dir,
                options=self._training,
            )
        runs: dict[str, Detections] = {}
        for each in trainings:
            trial = Trained(each.name, f"{each.label}.", None, reason=each.reason)
            if each.config and each.checkpoint and each.control not in (None, *runs):
                trial = replace(trial, reason="Its plain training failed, so there is nothing to compare it with.")
            elif each.config and each.checkpoint:
                say(f"Trying {each.name}")
                # Named by its training's key, so that another run here cannot replace the weights of an earlier fix.
                files = export(each.config, each.checkpoint, self._out / "models" / each.checkpoint.parent.name)
                try:
                    runs[each.name], weights = self._run(*files, labels)
                    trial = replace(trial, run=runs[each.name], control=runs.get(each.control or ""), weights=weights)
                except InputError as error:
                    trial = replace(trial, reason=f"The trained model cannot be judged: {error}")
            yield trial

    def _run(self, config: Path, checkpoint: Path, labels: Labels) -> tuple[Detections, Weights]:
        """What is judged is the very pair of files that is handed back."""
        options, settings = replace(self._options.model, model=config, checkpoint=checkpoint), self._options.settings
        detector = load_detector(options, settings.classes)
        (run,) = run_model(replace(options, model=detector), labels, str(settings.images), settings.classes)
        return run, Weights(config, checkpoint, mark_model(detector))

    def _files(self, labels: Labels) -> list[Path]:
        model = self._options.model
        pictures, _ = find_pictures(labels, str(self._options.settings.images), model.ignore_exif, model.pixel_range)
        return [each.frame.path for each in pictures]


def _names() -> list[str]:
    return list(dict.fromkeys(name for each in TRAINING_REMEDIES for name in (each.family, each.name)))
