"""The values in a study's tables and plots, pooled over seeds. A missing value carries the reason."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.formats.image_names import examples
from pi_mmdet.io.progress import track
from pi_mmdet.measures.statistics.seeds import Pooled, ResampledValue, average, difference, pool_seeds
from pi_mmdet.study.jobs import Job
from pi_mmdet.study.planning.data import DataSet, slice_attributes
from pi_mmdet.study.planning.design import Variant
from pi_mmdet.study.planning.plan import LAST, Plan
from pi_mmdet.study.results.audits import CachedAudit, Score, audit_of

_UNDEFINED = Pooled(*[math.nan] * 5)


@dataclass(frozen=True)
class Where:
    """Which value of a model is meant. `checkpoint` counts a training's checkpoints from 0."""

    split: str
    group: str
    metric: str
    slice: str = ALL
    checkpoint: int = LAST


@dataclass(frozen=True)
class Reading:
    """One value of a table or a chart.

    Attributes:
        seeds: how many of the `planned` seeds it uses. A model that is not trained here counts as one.
        reason: why the value, or its interval, is undefined.
        lost: why a seed is missing, where one is.
    """

    pooled: Pooled = _UNDEFINED
    seeds: int = 0
    planned: int = 0
    people: int | None = None
    too_few: bool = False
    reason: str = ""
    lost: str = ""

    @property
    def defined(self) -> bool:
        return math.isfinite(self.pooled.value)


class Cells:
    """Audits each pass that is done, and reads values from the audits."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._audits: dict[tuple[Job, DataSet, tuple[str, ...]], CachedAudit | str] = {}
        needs = dict.fromkeys(need for needs in plan.needs.values() for need in needs if need.job.done)
        for need in track(needs, "Auditing"):
            self._audit(need.job, need.data, need.slice)

    @property
    def warnings(self) -> list[str]:
        """What the passes said of themselves, and why any could not be audited."""
        audits = {job: audit for (job, *_), audit in self._audits.items() if isinstance(audit, CachedAudit)}
        warned: dict[str, list[str]] = {}
        for job, audit in audits.items():
            for warning in audit.warnings:
                warned.setdefault(warning, []).append(job.name)
        texts = [f"In {examples(names)}: {warning}" for warning, names in warned.items()]
        return texts + list(dict.fromkeys(audit for audit in self._audits.values() if isinstance(audit, str)))

    def read(self, variant: Variant, where: Where) -> Reading:
        return self._pool([variant], where, average)

    def mean(self, variants: Sequence[Variant], where: Where) -> Reading:
        return self._pool(variants, where, average)

    def change(self, variant: Variant, baseline: Variant, where: Where) -> Reading:
        """Paired twice: each seed with the baseline's same seed, and each resample with the same resample."""
        return self._pool([variant, baseline], where, lambda pair: difference(*pair))

    def paired(self, variant: Variant, other: Variant, where: Where) -> Reading:
        """One side of a change: on the seeds that `other` has too."""
        if not variant.model.train:
            return self.read(variant, where)
        return self._pool([variant, other], where, lambda pair: pair[0])

    def _pool(
        self,
        variants: Sequence[Variant],
        where: Where,
        combine: Callable[[list[ResampledValue]], ResampledValue],
    ) -> Reading:
        design = self.plan.design
        seeds = next((design.seeds_of(variant) for variant in variants if variant.model.train), [None])
        whole, lost = [], ""
        for seed in seeds:
            found = [self._score(variant, seed if variant.model.train else None, where) for variant in variants]
            scores = [score for score in found if isinstance(score, Score)]
            if len(scores) == len(found):
                whole.append(scores)
            lost = lost or next((reason for reason in found if isinstance(reason, str)), "")
        if not whole:
            return Reading(planned=len(seeds), reason=lost)
        sets = [self.plan.data_of(variant, where.split) for variant in variants]
        if len({data.sample_key for data in sets if data}) > 1:
            return Reading(planned=len(seeds), reason="these models are scored on different labels, so do not pair")

        per_seed = [combine([score.estimate for score in scores]) for scores in whole]
        pooled, first = pool_seeds(per_seed), whole[0][0]
        if first.too_few or len(per_seed[0].sides) == 1:
            pooled = replace(pooled, p=math.nan)
        return Reading(pooled, len(whole), len(seeds), first.people, first.too_few, first.reason, lost)

    def _score(self, variant: Variant, seed: int | None, where: Where) -> Score | str:
        if obstacle := self.plan.obstacle(variant, where.split, where.slice):
            return obstacle
        job, data = self.plan.inference(variant, where.split, seed, where.checkpoint)
        if not job.done:
            given = job.error and not variant.model.train
            return why_not_done(job, self.plan) + (f". {self.plan.recipes[variant].how_to_supply}" if given else "")
        audit = self._audit(job, data, where.slice)
        if isinstance(audit, str):
            return audit
        return audit.scores.get((where.slice, where.group, where.metric), f"no {where.metric} for {where.group} here")

    def _audit(self, job: Job, data: DataSet, within: str) -> CachedAudit | str:
        key = job, data, slice_attributes(within)
        if key not in self._audits:
            try:
                self._audits[key] = audit_of(job, data, within)
            except InputError as error:
                self._audits[key] = f"the audit of {job.name} failed: {error}"
        return self._audits[key]


def why_not_done(job: Job, plan: Plan) -> str:
    for step in (job.training, job):
        if step and step.error:
            return f"{step.name} failed: {step.error.rstrip('.')}. Its log is {step.log.relative_to(plan.work_dir)}"
    return "not run yet"
