"""The registered metric: `pi_mmdet.audit` on the detections of one pass of inference."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import METRICS

from pi_mmdet.audit.api import audit
from pi_mmdet.audit.folder import check_audit_folder
from pi_mmdet.audit.result import AuditResult
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.metrics import AP, AP50, AP75, AP_OWN, AP_SHARED, BAP, MISS_RATE
from pi_mmdet.core.option import options_of
from pi_mmdet.core.options import AuditOptions
from pi_mmdet.core.settings import GATES, Settings
from pi_mmdet.core.tables import Detections, Labels, Note
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.formats.about import read_about
from pi_mmdet.formats.labels.source import PathLike, as_names
from pi_mmdet.grouping.factors import PHOTOMETRIC, read_factor
from pi_mmdet.grouping.plan import EvaluationPlan, make_plan
from pi_mmdet.measures.analysis.gates import needs_every_image
from pi_mmdet.plugins.data.log import log_notes
from pi_mmdet.plugins.evaluation.baseline import BASELINE, CANDIDATE, read_baseline, refuse_to_overwrite
from pi_mmdet.plugins.evaluation.detections_metric import PersonDetections
from pi_mmdet.plugins.evaluation.ground_truth import Prediction
from pi_mmdet.plugins.evaluation.subset import (
    on_images,
    only_images,
    without_whole_set_values,
)
from pi_mmdet.plugins.evaluation.tested_checkpoint import tested_checkpoint
from pi_mmdet.report import terminal_text
from pi_mmdet.report.scalars import GATE_PASSED, logged_value_names, logged_values

#: The slices of the paper's Tables 5 and 7.
DEFAULT_SLICES = ("occluded", "time_of_day")
DEFAULT_ITEMS = (AP, AP50, AP75, AP_OWN, AP_SHARED, BAP, MISS_RATE)
_SOURCE_OPTIONS = ("attribute", "tone_scale", "assume", "person_classes", "model_classes", "out_dir", "prefix")
_AUDIT_OPTIONS = (*(name for name in options_of(Settings) if name not in ("attribute", "classes")), "about")


@METRICS.register_module()
class GroupedCocoMetric(PersonDetections):
    """COCO's AP for each group of people, the gap, and its verdict, for any detector.

    It prints the audit's table, writes the audit's files beside the detections, and returns values named like
    `inequity/LS/AP75`.

    Args:
        baseline: an earlier model's `detections.json`. The audit compares the two, and `max_drop` needs it. What is
            returned, the gate's outcome included, is still about the model that is being evaluated.
        metric_items: the metrics of `results.csv` that are returned for the whole set, and so logged.
        slice_items: the same for each slice.
        **options: those of `PersonDetections`, and those of `pi_mmdet.audit`, such as `protocol` and `resamples`.
            `by` is by default occlusion and time of day, where the labels have them.

    Attributes:
        result: the latest audit, on the first rank.
    """

    def __init__(
        self,
        ann_file: PathLike | None = None,
        groups: PathLike | Sequence[PathLike] | None = None,
        *,
        baseline: PathLike | None = None,
        metric_items: Sequence[str] = DEFAULT_ITEMS,
        slice_items: Sequence[str] = (AP, f"{AP}75"),
        **options: Any,
    ) -> None:
        if unknown := sorted(options.keys() - {*_SOURCE_OPTIONS, *_AUDIT_OPTIONS}):
            raise InputError(
                f"GroupedCocoMetric has no option {', '.join(unknown)}. Where it replaces an inherited metric, add "
                "_delete_=True. Its options are: ann_file, groups, baseline, metric_items, slice_items, "
                f"{', '.join((*_SOURCE_OPTIONS, *_AUDIT_OPTIONS))}."
            )
        super().__init__(ann_file, groups, **{name: options.pop(name) for name in _SOURCE_OPTIONS if name in options})
        self._items = as_names(metric_items), as_names(slice_items)
        self._options = {name: value for name, value in options.items() if value is not None}
        self._options.update(
            {name: as_names(self._options[name]) for name in ("by", "adjust") if name in self._options}
        )
        if "max_drop" in self._options and not baseline:
            raise InputError(
                "GroupedCocoMetric's max_drop needs a model to compare with. Add baseline='PATH/detections.json', the "
                "file that testing the earlier model wrote to its WORK_DIR/audit."
            )
        self._baseline_file = Path(baseline).expanduser() if baseline else None
        self._baseline: Detections | None = None
        self.result: AuditResult | None = None

    def check_options(self) -> None:
        super().check_options()
        plan = self._plan(self._options)
        plan.settings.check_run_count(2 if self._baseline_file else 1)
        read_about(self._options.get("about"))
        if folder := self.known_folder():
            check_audit_folder(folder, plan.settings, [source.path for source in self.truth.labels.sources])
        for gate in plan.settings.gates:
            if self._skips_images and needs_every_image(gate, plan):
                text = f"The gate {gate} needs every image, and cannot pass. Set the dataset's skip_uncounted=False."
                log_notes([Note(text, "warning")])
        if self._baseline_file:
            refuse_to_overwrite(self._baseline_file, self.folder())
            self._baseline = read_baseline(self._baseline_file, self.truth)
            log_notes(self._baseline.notes)

    @property
    def _skips_images(self) -> bool:
        return self.truth.skips_uncounted and not self.truth.grouping.counted_images.all()

    @property
    def slices_by_light(self) -> bool:
        return any(map(_needs_pixels, self._options.get("by", ())))

    def logged_names(self) -> dict[str, bool]:
        """The name of each value that an evaluation of the whole set will return, and whether it is a gap."""
        plan = self._plan({"by": self._default_slices(self.truth.labels), **self._options})
        groups = [*([] if self.truth.skips_uncounted else [ALL]), *plan.groups]
        names = logged_value_names([each.name for each in plan.slices], groups, plan.gaps, plan.settings, *self._items)
        return {f"{self.prefix}/{name}": is_gap for name, is_gap in names.items()}

    def _plan(self, options: Mapping[str, Any]) -> EvaluationPlan:
        source = self.truth.source
        settings = AuditOptions.of(attribute=source.attribute, classes=source.person_classes, **options).settings
        by, adjust = (
            tuple(spec for spec in specs if not _needs_pixels(spec)) for specs in (settings.by, settings.adjust)
        )
        return make_plan(self.truth.labels, replace(settings, by=by, adjust=adjust))

    def compute_metrics(self, results: list[Prediction]) -> dict[str, float]:
        detections = self.save_detections(results)
        labels, runs, notes = self._evaluated_part(detections, results)
        if not self.truth.grouping.counted_images[[each.image for each in results]].any():
            log_notes([*notes, Note("Nobody in these images is counted, so there is nothing to audit.", "warning")])
            return {GATE_PASSED: 0.0} if self._options.keys() & GATES else {}

        source = self.truth.source
        defaults = {"by": self._default_slices(labels), "images": self.truth.image_folder(results[0])}
        options = {**defaults, **self._options}
        result = audit(labels, runs, attribute=source.attribute, classes=source.person_classes, **options)
        told = {*labels.notes, *(note for run in runs for note in run.notes)}
        if self.truth.skips_uncounted:
            result = without_whole_set_values(result)
        self.result = replace(
            result,
            # That the earlier model fails a gate is no reason to hold back its successor.
            gates=tuple(gate for gate in result.gates if gate.run != BASELINE),
            notes=tuple(dict.fromkeys([*detections.notes, *notes, *result.notes])),
            sources=(*result.sources, *tested_checkpoint(self.loop)),
        )
        page = self.result.save(self.folder())

        log_notes(note for note in self.result.notes if note not in told)
        known = dict.fromkeys(result.results["metric"])
        if absent := [item for items in self._items for item in items if item not in {*known, *DEFAULT_ITEMS}]:
            log_notes([Note(f"{absent[0]} is not logged: the audit's metrics are {', '.join(known)}.", "warning")])
        log_notes([Note(f"\n\n{terminal_text(self.result)}\n\nReport: {page}\n")])
        self._forget_logged_values()
        return logged_values(self.result, *self._items)

    def _evaluated_part(
        self, detections: Detections, results: Sequence[Prediction]
    ) -> tuple[Labels, list[Detections], list[Note]]:
        """The people of an image that the model never saw must not count as missed. The baseline's run comes first."""
        labels = self.truth.labels
        rows = np.array([each.image for each in results], np.int64)
        runs = [detections]
        if self._baseline is not None:
            runs = [on_images(self._baseline, rows), replace(detections, name=CANDIDATE)]
        if len(rows) == len(labels.images):
            return labels, runs, []
        runs = [replace(run, skips_uncounted=self._skips_images) for run in runs]
        if self.truth.skips_uncounted and np.isin(np.flatnonzero(self.truth.grouping.counted_images), rows).all():
            text = "Left out, as they need every image: 'all', miss_rate_at_fppi and background false positives."
            return labels, runs, [Note(text)]
        runs = [replace(run, image=np.searchsorted(rows, run.image)) for run in runs]
        text = f"The model ran on only {len(rows):,} of the {len(labels.images):,} images, and this audit scores those."
        return only_images(labels, rows), runs, [Note(text)]

    def _default_slices(self, labels: Labels) -> tuple[str, ...]:
        plan = make_plan(labels, Settings(self.truth.source.attribute, self.truth.source.person_classes))
        grouped_by = plan.factor.attributes if plan.factor else ()
        people = plan.people
        counted = plan.grouped if plan.groups else people.countable
        present = (name for name in DEFAULT_SLICES if name in labels.attribute_names and name not in grouped_by)
        return tuple(name for name in present if read_factor(name, labels, people, counted).sizes(counted).any())

    def _forget_logged_values(self) -> None:
        """mmengine logs a running mean of any scalar with `time` or `loss` in its name, such as `time_of_day=night`."""
        if loop := self.loop:
            history = loop.runner.message_hub.log_scalars
            for key in [key for key in history if key.startswith((f"val/{self.prefix}/", f"test/{self.prefix}/"))]:
                del history[key]


def _needs_pixels(spec: str) -> bool:
    """Brightness and contrast do not exist until the audit has opened the images."""
    return any(name in spec.lower() for name in PHOTOMETRIC)
