"""The jobs that a study's outputs need, each once, and the reason for each cell that no job can fill."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.metrics import AR, PRIMARY
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.study.jobs import PASSES, Job
from pi_mmdet.study.planning import keys, schema
from pi_mmdet.study.planning.data import DataSet, DataSetCache
from pi_mmdet.study.planning.design import StudyDesign, Variant, splits_of
from pi_mmdet.study.planning.digests import FileDigests
from pi_mmdet.study.planning.recipe import Recipe, Schedule
from pi_mmdet.study.planning.training import training_job

#: The checkpoint that tables score.
LAST = -1

#: At most 100 detections per image, of about 130 bytes each.
_BYTES_PER_IMAGE = 13_000


@dataclass(frozen=True)
class Need:
    """One slice of one pass of inference."""

    job: Job
    data: DataSet
    slice: str


class Plan:
    """Reads the data and the configs. It writes nothing, and downloads nothing.

    Args:
        data_root: where the study's own synthetic data lies, if it has any.
    """

    def __init__(
        self, design: StudyDesign, work_dir: Path, digests: FileDigests, data_root: Path | None = None
    ) -> None:
        self.design, self.work_dir = design, work_dir
        self._digests, self._data_sets = digests, DataSetCache(digests)
        self._jobs: dict[Path, Job] = {}
        self._passes: dict[tuple[Variant, str, int | None, int], tuple[Job, DataSet]] = {}
        self._data: dict[tuple[Variant, str], DataSet] = {}
        #: Why the data cannot be read, by model and split; None stands for the training set.
        self._unreadable: dict[tuple[Variant, str | None], str] = {}

        outputs = design.study.outputs
        used = dict.fromkeys(variant for output in outputs.values() for variant in design.variants_of(output))
        self.recipes = {variant: Recipe(design, variant, data_root) for variant in used}
        for output in outputs.values():
            for variant in design.variants_of(output):
                for split in splits_of(output):
                    self._open(variant, split)
        for name, output in outputs.items():
            try:
                self._check_metrics(output)
                self._check_rows(output)
            except InputError as error:
                raise InputError(f"{design.path}: outputs.{name}: {error}") from None
        self.needs = {name: list(self._needs_of(name, output)) for name, output in outputs.items()}

    @property
    def data_sets(self) -> list[DataSet]:
        return list(dict.fromkeys(self._data.values()))

    @cached_property
    def synthetic(self) -> bool:
        return any(data.labels.is_synthetic for data in self.data_sets)

    def data_of(self, variant: Variant, split: str) -> DataSet | None:
        return self._data.get((variant, split))

    def groups(self, variants: Sequence[Variant], split: str) -> list[str]:
        """The reference first; `all` where there are none, or the data cannot be read."""
        sets = [data for variant in variants if (data := self.data_of(variant, split))]
        return list(dict.fromkeys(group for data in sets for group in data.layout().groups)) or [ALL]

    def gap_metric(self, output: schema.Scores | schema.Changes) -> str:
        """The metric whose gap a table shows and tests: the one that decides an audit's verdict."""
        return AR if self._partial_data(output) else PRIMARY

    def schedule(self, variant: Variant) -> Schedule:
        return self.recipes[variant].schedule

    def caption(self, output: schema.AnyOutput) -> str:
        return (output.caption or f"{output.title}.") + (" (Synthetic data.)" if self.synthetic else "")

    def basis(self, output: schema.Scores | schema.Changes) -> list[str]:
        """A note that names a table's data, protocol and seeds. Every export has it, whatever the caption says."""
        variants, split, slices = self.design.variants_of(output), output.split, _slices_of(output)
        everyone = isinstance(output, schema.Scores) and output.everyone
        within = f", within {slices[0]}" if len(slices) == 1 and slices[0] != ALL else ""
        rows: dict[str, list[str]] = {}
        for variant in variants:
            if data := self.data_of(variant, split):
                layout = data.layout()
                who = "every person" if everyone or not layout.groups else f"the {layout.settings.protocol} protocol"
                text = f"{split} ({data.source.labels.name}){within}, with {who}."
                if layout.settings.resamples and not everyone:
                    text += f" Intervals resample {layout.unit}."
                rows.setdefault(text, []).append(variant.title)
        notes = [
            f"{'; '.join(titles)}: scored on {text}" if len(rows) > 1 else f"Scored on {text}"
            for text, titles in rows.items()
        ]
        if any(variant.model.train for variant in variants):
            seeds = len(self.design.study.seeds)
            notes.append(f"The study trains each model with {seeds} seed{'s' if seeds > 1 else ''}.")
        return [" ".join(notes)] if notes else []

    def obstacle(self, variant: Variant, split: str, within: str = ALL) -> str:
        """Why no job can give these values, or an empty string if one can."""
        return (
            self._unreadable_data(variant, split)
            or self._data[variant, split].lacks(within)
            or self.recipes[variant].lacking_checkpoint
        )

    def inference(self, variant: Variant, split: str, seed: int | None, checkpoint: int) -> tuple[Job, DataSet]:
        """The pass over one checkpoint of a model that has no obstacle, and what it is scored against."""
        if variant.model.train and checkpoint == len(self.schedule(variant).steps) - 1:
            checkpoint = LAST
        if (key := (variant, split, seed, checkpoint)) not in self._passes:
            self._passes[key] = self._plan_inference(*key)
        return self._passes[key]

    def jobs(self, outputs: Iterable[str]) -> list[Job]:
        """What these outputs need, each training before its passes."""
        passes = [need.job for name in outputs for need in self.needs[name]]
        return list(dict.fromkeys(job for each in passes for job in (each.training, each) if job))

    def trainings_of(self, variant: Variant) -> list[Job]:
        passes = (job for (each, *_), (job, _) in self._passes.items() if each is variant)
        return list(dict.fromkeys(job.training for job in passes if job.training))

    def warnings(self, outputs: Iterable[str]) -> list[str]:
        """Each reason for empty cells or withheld verdicts, once, with the outputs that it affects."""
        touched: dict[str, dict[str, None]] = {}
        for name in outputs:
            output = self.design.study.outputs[name]
            problems = [f"cannot be filled in full: {reason.rstrip('.')}" for reason in self._obstacles_of(output)]
            if isinstance(output, schema.Scores | schema.Changes):
                for data, within in dict.fromkeys((need.data, need.slice) for need in self.needs[name]):
                    if small := ", ".join(data.too_few(within)):
                        place = "" if within == ALL else f" in {within}"
                        problems.append(f"has too few people{place} for a verdict: {small}")
            for problem in problems:
                touched.setdefault(problem, {})[output.title] = None
        of_labels = dict.fromkeys(text for data in self.data_sets for text in data.warnings)
        return [*(f"{', '.join(titles)} {problem}." for problem, titles in touched.items()), *of_labels]

    def require_data(self, outputs: Iterable[str]) -> None:
        """Stop before the first job if these outputs' data cannot be read."""
        for output in (self.design.study.outputs[name] for name in outputs):
            for variant, split in product(self.design.variants_of(output), splits_of(output)):
                if reason := self._unreadable_for(output, variant, split):
                    raise InputError(f"{output.title}: {reason}")

    def _open(self, variant: Variant, split: str) -> None:
        recipe = self.recipes[variant]
        try:
            dataset = recipe.for_inference(split)["test_dataloader"]["dataset"]
            self._data[variant, split] = self._data_sets.data_set(dataset, recipe.audit_options)
        except InputError as error:
            self._unreadable[variant, split] = str(error)
        if variant.model.train:
            try:
                self._data_sets.training_set(recipe.config["train_dataloader"]["dataset"])
            except InputError as error:
                self._unreadable[variant, None] = str(error)

    def _partial_data(self, output: schema.AnyOutput) -> DataSet | None:
        variants, splits = self.design.variants_of(output), splits_of(output)
        sets = (self.data_of(variant, split) for variant in variants for split in splits)
        return next((data for data in sets if data and data.is_partial), None)

    def _check_metrics(self, output: schema.AnyOutput) -> None:
        undefined = [metric for metric in getattr(output, "metrics", ()) if metric not in schema.RECALL_METRICS]
        if undefined and (data := self._partial_data(output)):
            raise InputError(
                f"{undefined[0]} counts false positives, which are unknown because "
                f"{data.source.labels.name} boxes only some people. Give this output "
                f"metrics={list(schema.RECALL_METRICS)}."
            )

    def _unreadable_data(self, variant: Variant, split: str) -> str:
        return self._unreadable.get((variant, split)) or self._unreadable.get((variant, None), "")

    def _unreadable_for(self, output: schema.AnyOutput, variant: Variant, split: str) -> str:
        """Counting a split's people needs no training set."""
        if isinstance(output, schema.Counts):
            return self._unreadable.get((variant, split), "")
        return self._unreadable_data(variant, split)

    def _obstacles_of(self, output: schema.AnyOutput) -> Iterable[str]:
        for variant in self.design.variants_of(output):
            for split in splits_of(output):
                if isinstance(output, schema.Counts):
                    reasons = [self._unreadable_for(output, variant, split)]
                else:
                    reasons = [self.obstacle(variant, split, within) for within in _slices_of(output)]
                yield from filter(None, reasons)

    def _check_rows(self, output: schema.AnyOutput) -> None:
        """Refuse an output whose rows would not show what their names suggest."""
        variants = self.design.variants_of(output)
        for variant in variants:
            for split in splits_of(output):
                self.recipes[variant].check_split(split)
        if not isinstance(output, schema.Scores | schema.Changes):
            return
        samples: dict[str, str] = {}
        results: dict[Job, list[str]] = {}
        for variant in (each for each in variants if not self.obstacle(each, output.split)):
            job, data = self.inference(variant, output.split, self.design.seeds_of(variant)[0], LAST)
            samples.setdefault(data.sample_key, variant.name)
            results.setdefault(job, []).append(variant.name)
        if len(samples) > 1:
            raise InputError(
                f"{' and '.join(samples.values())} have different labels or audit options, so their scores cannot be "
                "compared. Give them the same in the study's `splits` and `audit`, or give each an output of its own."
            )
        if names := next((names for names in results.values() if len(names) > 1), None):
            raise InputError(
                f"{' and '.join(names)} would show one result, because the options in which they differ have no "
                "effect. Correct the options, or keep one of them."
            )

    def _needs_of(self, name: str, output: schema.AnyOutput) -> Iterable[Need]:
        if isinstance(output, schema.Counts):
            return
        for variant in self.design.variants_of(output):
            data = self.data_of(variant, output.split)
            if isinstance(output, schema.Scores) and output.everyone and data and data.skips_uncounted:
                raise InputError(
                    f"{self.design.path}: outputs.{name}: `everyone` needs every image, and the split "
                    f"'{output.split}' has skip_uncounted. Turn one of them off."
                )
            seeds = self.design.seeds_of(variant)[: 1 if isinstance(output, schema.Examples) else None]
            curve = isinstance(output, schema.TrainingCurve)
            for within in (each for each in _slices_of(output) if not self.obstacle(variant, output.split, each)):
                for seed in seeds:
                    for checkpoint in range(len(self.schedule(variant).steps)) if curve else [LAST]:
                        yield Need(*self.inference(variant, output.split, seed, checkpoint), within)

    def _plan_training(self, variant: Variant, seed: int) -> Job:
        job = training_job(variant.name, self.recipes[variant], seed, self.work_dir, self._data_sets, self._digests)
        return self._jobs.setdefault(job.folder, job)

    def _plan_inference(self, variant: Variant, split: str, seed: int | None, checkpoint: int) -> tuple[Job, DataSet]:
        recipe = self.recipes[variant]
        # Only groups are plotted against the training step, and most images hold nobody in one.
        skips = checkpoint != LAST and bool(self._data[variant, split].layout().groups)
        config = recipe.for_inference(split, skip_uncounted=skips)
        data = self._data_sets.data_set(config["test_dataloader"]["dataset"], recipe.audit_options)
        if seed is None:
            training, weights, name = None, recipe.checkpoint, variant.name
            identity = keys.checkpoint_key(weights, self._digests)
            parent = self.work_dir / "pretrained" / identity
        else:
            training = self._plan_training(variant, seed)
            weights, parent = training.checkpoints[checkpoint], training.folder
            identity = Path(weights).stem
            name = f"{variant.name} seed {seed}" + ("" if checkpoint == LAST else f" {identity}")
        images = len(data.labels.images)
        job = Job(
            kind="inference",
            name=f"run {name} on {split}",
            folder=parent / PASSES / keys.inference_key(config, identity, data.images_key),
            config=config,
            checkpoints=(weights,),
            work=images,
            disk_bytes=images * _BYTES_PER_IMAGE,
            training=training,
            inputs=self._digests.by_path([*(each.path for each in data.labels.sources), "" if training else weights]),
        )
        return self._jobs.setdefault(job.folder, job), data


def _slices_of(output: schema.AnyOutput) -> Sequence[str]:
    return output.slices if isinstance(output, schema.Scores) else [ALL]
