"""A study's config, read and checked, with each grid expanded into its variants."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.study.planning import schema
from pi_mmdet.study.planning.keys import RUNNER_KEYS
from pi_mmdet.study.planning.schema import DEFAULT_SPLIT, AnyOutput, Changes, Counts, Label, Model, Scores, Study

_NAME = re.compile(r"\w[\w-]*", re.ASCII)


@dataclass(frozen=True, eq=False)
class Variant:
    """One model at one point of its grid, named like `weighted/alpha=5`. `options` are applied in order."""

    name: str
    label: tuple[str, ...]
    model: Model
    options: tuple[Mapping[str, Any], ...]

    @property
    def title(self) -> str:
        return " ".join(self.label)


@dataclass(frozen=True)
class StudyDesign:
    path: Path
    study: Study
    variants: Mapping[str, Variant]
    splits: Mapping[str, Mapping[str, Any]]

    @property
    def title(self) -> str:
        return self.study.title or self.path.stem

    def select(self, names: Iterable[str]) -> list[Variant]:
        """The named variants, each once. A model's name stands for its whole grid."""
        chosen = []
        for name in names:
            found = [variant for key, variant in self.variants.items() if name in (key, key.split("/")[0])]
            if not found:
                raise InputError(f"there is no model '{name}'. Choose from: {', '.join(self.variants)}.")
            chosen += found
        return list(dict.fromkeys(chosen))

    def one(self, name: str) -> Variant:
        first, *others = self.select([name])
        if others:
            raise InputError(f"'{name}' is a grid, and one model is needed. Name one, such as '{first.name}'.")
        return first

    def variants_of(self, output: AnyOutput) -> list[Variant]:
        if isinstance(output, Changes):
            return list(dict.fromkeys([self.one(output.baseline), *self.select(output.models)]))
        return self.select(output.models) if isinstance(output, Scores) else [self.one(output.model)]

    def seeds_of(self, variant: Variant) -> Sequence[int | None]:
        return self.study.seeds if variant.model.train else [None]

    def output_names(self, only: Sequence[str]) -> list[str]:
        """The outputs that `--only` names, by key or by title; all of them without it."""
        known = {_squeezed(output.title): name for name, output in self.study.outputs.items()}
        known |= {_squeezed(name): name for name in self.study.outputs}
        for name in only:
            if _squeezed(name) not in known:
                raise InputError(f"{self.path} has no output '{name}'. Choose from: {', '.join(self.study.outputs)}.")
        chosen = {known[_squeezed(name)] for name in only}
        return [name for name in self.study.outputs if name in chosen or not only]


def as_columns(label: Label) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label


def splits_of(output: AnyOutput) -> tuple[str, ...]:
    return output.splits if isinstance(output, Counts) else (output.split,)


def make_design(path: Path, content: Mapping[str, Any]) -> StudyDesign:
    """Check the content of a study's config. None drops an inherited model, split or output."""
    if "models" not in content and "model" in content:
        raise InputError(f"{path} is a model's config, not a study's. Name it under `models`, as docs/study.md shows.")
    if key := next((key for key in content if key in RUNNER_KEYS and key != "work_dir"), None):
        raise InputError(
            f"{path}: `{key}` is a key of a model's config, not of a study's. To set it for every model, write "
            f"options.{key} in its place."
        )
    # Names that start with an underscore are the config's own variables.
    sections = {key: value for key, value in content.items() if not key.startswith("_")}
    for key, kind in (("models", Model), ("splits", dict[str, Any]), ("outputs", AnyOutput)):
        if isinstance(entries := sections.get(key), Mapping):
            sections[key] = {
                name: _convert(path, f"{key}.{name}", entry, kind, name)
                for name, entry in entries.items()
                if entry is not None
            }
    study: Study = _convert(path, "", sections, Study)
    if len(set(study.seeds)) < len(study.seeds):
        raise InputError(f"{path}: `seeds` repeats a seed, which would count one training twice. List each once.")
    if not study.outputs:
        raise InputError(
            f"{path}: `outputs` is empty, so there is nothing to run. Add a table, as docs/study.md shows."
        )
    _check_published(path, study)
    titled = {name: msgspec.structs.replace(out, title=out.title or name) for name, out in study.outputs.items()}
    study = msgspec.structs.replace(study, outputs=titled)
    variants = {variant.name: variant for name in study.models for variant in _expand_grid(path, study, name)}
    design = StudyDesign(path, study, variants, {DEFAULT_SPLIT: {}, **study.splits})
    for name, output in study.outputs.items():
        try:
            _check_output(design, output)
        except InputError as error:
            raise InputError(f"{path}: outputs.{name}: {error}") from None
    return design


def _convert(path: Path, where: str, content: Any, kind: Any, name: str = "study") -> Any:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(f"{path}: {where}: a name may hold only letters, digits, _ and -. Rename it.")
    try:
        return msgspec.convert(content, kind)
    except msgspec.ValidationError as error:
        message = str(error).replace("`$.", "`").replace("Object ", "it ")
        raise InputError(f"{path}: {where or 'the study'}: {message}. docs/study.md lists the keys.") from None


def _expand_grid(path: Path, study: Study, name: str) -> list[Variant]:
    model = study.models[name]
    if model.train and model.checkpoint:
        raise InputError(
            f"{path}: models.{name} has a checkpoint, and would be trained too. Add train=False to score the "
            "checkpoint, or give it as options=dict(load_from=...) to start from it."
        )
    _refuse_repeats(f"{path}: models.{name}: the grid", (axis.option for axis in model.grid.values()))
    variants = []
    for values in itertools.product(*(axis.values for axis in model.grid.values())):
        settings = list(zip(model.grid, model.grid.values(), values, strict=True))
        suffix = ",".join(f"{key}={_shown(value)}" for key, _, value in settings)
        place = ", ".join(f"{axis.label or key} = {_shown(value)}" for key, axis, value in settings)
        label = (*as_columns(model.label), place) if model.label else (place or name,)
        options = (study.options, model.options, {axis.option: value for _, axis, value in settings})
        variants.append(Variant(f"{name}/{suffix}".rstrip("/"), tuple(filter(None, label)), model, options))
    _refuse_repeats(f"{path}: models.{name}: the grid", (variant.name for variant in variants))
    return variants


def _refuse_repeats(where: str, names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{where} repeats {repeated[0]}. List each once.")


def _check_published(path: Path, study: Study) -> None:
    for name, table in (study.published.tables if study.published else {}).items():
        _refuse_repeats(f"{path}: published.tables.{name}: `columns`", table.columns)
        for row, values in table.rows.items():
            if len(values) != len(table.columns):
                raise InputError(
                    f"{path}: published.tables.{name}: the row '{row}' must have a value for each of the "
                    f"{len(table.columns)} columns. Write '' where there is none."
                )


def _check_output(design: StudyDesign, output: AnyOutput) -> None:
    variants = design.variants_of(output)
    for key in ("metrics", "slices", "splits"):
        _refuse_repeats(f"`{key}`", getattr(output, key, ()))
    for metric in getattr(output, "metrics", ()):
        if metric not in schema.STUDY_METRICS:
            raise InputError(f"a study cannot show '{metric}'. Choose from: {', '.join(schema.STUDY_METRICS)}.")
    for split in splits_of(output):
        if split not in design.splits:
            raise InputError(f"there is no split '{split}'. Choose from: {', '.join(design.splits)}.")
    if isinstance(output, schema.TrainingCurve) and not variants[0].model.train:
        raise InputError(f"'{output.model}' is not trained here, so it has no training curve. Name another model.")
    if isinstance(output, Changes) and len(variants) < 2:
        raise InputError("there is nothing to compare with the baseline. Name another model.")
    if isinstance(output, Scores):
        for name in output.slices:
            if name != ALL and "=" not in name:
                raise InputError(f"'{name}' is not a slice. Write one like 'time_of_day=night', or 'all'.")


def _shown(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _squeezed(name: str) -> str:
    return name.replace(" ", "").lower()
