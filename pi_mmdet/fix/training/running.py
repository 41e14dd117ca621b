"""Trains the remedies as one study, which resumes, and runs where studies run."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import torch
from mmengine.config import Config
from mmengine.runner import CheckpointLoader

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.option import PathLike
from pi_mmdet.fix.training.options import TrainingOptions
from pi_mmdet.fix.training.overlap import refuse_overlap
from pi_mmdet.fix.training.plain import fine_tuning, regrouped, starting_config
from pi_mmdet.fix.training.remedy import Settings, TrainingRemedy
from pi_mmdet.io.atomic import replacing, write_files
from pi_mmdet.io.outputs import OutputFolder
from pi_mmdet.plugins.running.configuration import blaming_config, parse_options
from pi_mmdet.study.jobs import Job
from pi_mmdet.study.own_code import refuse_changed_code
from pi_mmdet.study.planning.data import DataSetCache, build_dataset, image_entries, leaves_of
from pi_mmdet.study.planning.recipe import Recipe
from pi_mmdet.study.planning.schema import Executor
from pi_mmdet.study.planning.training import training_job
from pi_mmdet.study.running import claimed, finish_jobs, load_design

#: More training alone may be the fix, and no remedy must get the credit for that.
PLAIN = TrainingRemedy("plain", "More training, with no remedy", lambda config, target: None)
STUDY_FILE = "study.py"


@dataclass(frozen=True)
class Trained:
    """One remedy with one seed. It has a config and a checkpoint, or else the `reason` why not.

    Attributes:
        control: the name of the plain training with the same seed and steps; None for that training itself.
    """

    name: str
    label: str
    control: str | None
    config: Path | None = None
    checkpoint: Path | None = None
    reason: str = ""


def check_training(
    config: PathLike, checkpoint: PathLike | None, judged: Sequence[Path], work_dir: Path, options: TrainingOptions
) -> None:
    """Raise now, before the other remedies have taken their time, what `train_remedies` would raise."""
    start = starting_config(config, checkpoint)
    dataset = build_dataset(start["train_dataloader"]["dataset"])
    fine_tuning(start, len(dataset), _executor(options.train_executor).devices, options)
    with claimed(work_dir.resolve()) as digests:
        refuse_overlap(_image_files(dataset), judged, digests)
        digests.save()


def train_remedies(
    config: PathLike,
    checkpoint: PathLike | None,
    remedies: Sequence[TrainingRemedy],
    *,
    attribute: str,
    group: str,
    judged: Sequence[Path],
    work_dir: Path,
    options: TrainingOptions,
) -> list[Trained]:
    """Fine-tune a checkpoint with each remedy, and with none. What is done already is not done again.

    Args:
        attribute, group: what the audit compares, and its worst-served group.
        judged: the files of all the images that choose or judge a remedy.

    Raises:
        InputError: the config cannot be trained, or its training set holds one of the `judged` images.
    """
    work_dir, executor = work_dir.resolve(), _executor(options.train_executor)
    original = starting_config(config, checkpoint)
    start, target = regrouped(original, attribute, group)
    with claimed(work_dir) as digests:
        # The checkpoint has seen the original's images, and another attribute may bring in others.
        sets = [build_dataset(each["train_dataloader"]["dataset"]) for each in (original, start)]
        refuse_overlap([file for each in sets for file in _image_files(each)], judged, digests)
        plain = fine_tuning(start, len(sets[-1]), executor.devices, options)

        remedies, configs, reasons = [PLAIN, *remedies], {}, {}
        for remedy in remedies:
            try:
                with blaming_config("It cannot change this config"):
                    remedy.change(changed := copy.deepcopy(plain), target)
                configs[_key(remedy)] = changed
            except InputError as error:
                reasons[remedy.name] = str(error)
        design = load_design(_write_study(work_dir, configs, executor, options.train_seeds))
        jobs: dict[tuple[str, int], Job] = {}
        data = DataSetCache(digests)
        for remedy in (each for each in remedies if each.name not in reasons):
            try:
                recipe = Recipe(design, design.one(_key(remedy)), None)
                for seed in design.study.seeds:
                    jobs[remedy.name, seed] = training_job(remedy.name, recipe, seed, work_dir, data, digests)
            except InputError as error:
                if remedy is PLAIN:
                    raise
                reasons[remedy.name] = str(error)
        digests.save()
        refuse_changed_code(jobs.values())
        finish_jobs({job.folder: job for job in jobs.values()}.values(), executor, work_dir)

    trained = []
    for seed in design.study.seeds:
        suffix, named = (f",seed={seed}", f", seed {seed}") if options.train_seeds > 1 else ("", "")
        for remedy in remedies:
            control = None if remedy is PLAIN else PLAIN.name + suffix
            each = Trained(remedy.name + suffix, remedy.label.replace("{group}", group) + named, control)
            if reason := reasons.get(remedy.name) or _failure(job := jobs[remedy.name, seed]):
                trained.append(replace(each, reason=reason))
            else:
                written = work_dir / design.one(_key(remedy)).model.config
                trained.append(replace(each, config=written, checkpoint=Path(job.checkpoints[-1])))
    return trained


def export(config: Path, checkpoint: Path, folder: Path) -> tuple[Path, Path]:
    """Write a config and its weights alone. The config names these weights, and not those it started from."""
    config_file, weights_file = folder / config.name, folder / f"{config.stem}.pth"
    stored = CheckpointLoader.load_checkpoint(str(checkpoint), "cpu", logger="silent")
    with replacing(weights_file) as scratch, scratch.open("wb") as file:
        torch.save({key: stored[key] for key in ("meta", "state_dict")}, file)
    settings = Config.fromfile(config).to_dict() | {"load_from": "{{ fileDirname }}/" + weights_file.name}
    write_files({config_file: Config(settings).pretty_text})
    return config_file, weights_file


def _image_files(dataset: Any) -> list[Path]:
    return [Path(info["img_path"]) for leaf in leaves_of(dataset) for info in image_entries(leaf)]


def _failure(job: Job) -> str:
    if not job.done:
        return f"Its training failed: {str(job.error).rstrip('.')}. The log is log.txt in trainings/{job.folder.name}."
    if not Path(job.checkpoints[-1]).is_file():
        return f"Its checkpoint is gone. Delete the folder trainings/{job.folder.name} to train it again."
    return ""


def _key(remedy: TrainingRemedy) -> str:
    """A model's name in a study."""
    return re.sub(r"\W", "_", remedy.name, flags=re.ASCII)


def _executor(given: Mapping[str, Any] | Sequence[str]) -> Executor:
    settings = Config()
    settings.merge_from_dict(dict(given) if isinstance(given, Mapping) else parse_options(given))
    try:
        return msgspec.convert(settings.to_dict(), Executor)
    except msgspec.ValidationError as error:
        raise InputError(f"--train-executor cannot be used: {error}. docs/study.md lists the keys.") from None


def _write_study(work_dir: Path, configs: Mapping[str, Settings], executor: Executor, seeds: int) -> Path:
    """`pi-mmdet study` runs this file too, and then scores the same trainings by AP, over their seeds."""
    names = list(configs)
    outputs: Settings = {"scores": {"type": "scores", "models": names}}
    if len(names) > 1:
        outputs["changes"] = {"type": "changes", "models": names, "baseline": PLAIN.name}
    study = {
        "title": "The remedies that train",
        "work_dir": "{{ fileDirname }}",
        "seeds": list(range(seeds)),
        "executor": msgspec.to_builtins(executor),
        "models": {name: {"config": f"configs/{name}.py"} for name in names},
        "outputs": outputs,
    }
    files = {work_dir / "configs" / f"{name}.py": each for name, each in configs.items()} | {
        work_dir / STUDY_FILE: study
    }
    # yapf would take a second for each.
    texts: dict[Path, str | bytes] = {
        path: Config(each, format_python_code=False).pretty_text for path, each in files.items()
    }
    OutputFolder(work_dir, "fix --train").write(texts)
    return work_dir / STUDY_FILE
