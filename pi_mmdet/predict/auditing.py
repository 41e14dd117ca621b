"""The public `pi_mmdet.audit`: the audit of saved detections, with a model to run as well or instead.

It stands above `pi_mmdet.auditing`, because a model may need the MMDetection plugins, and their metric audits.
"""

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pi_mmdet.auditing as auditing
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.formats.readers.detections.saved_detections import SIGNATURE
from pi_mmdet.io.overwriting import check_file, overwriting
from pi_mmdet.io.raw_file import PathLike


def audit(
    labels: Any,
    detections: Any = None,
    *,
    model: Any = None,
    checkpoint: PathLike | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    ignore_exif: bool = False,
    fresh: bool = False,
    **options: Any,
) -> auditing.AuditResult:
    """With `model`, which is a function or what `pi-mmdet predict` takes, the model is run on the labelled `images`.
    It is then the only run, or the last after `detections`, and `out` also gets its `detections.json`.
    """
    if model is None:
        if checkpoint or device or batch_size or ignore_exif or fresh:
            raise InputError("--checkpoint, --device, --batch-size, --ignore-exif and --fresh need --model. Add it.")
        if detections is None:
            raise InputError("There is nothing to audit. Give detections after the labels, or --model and --images.")
        return auditing.audit(labels, detections, **options)

    from pi_mmdet.predict.running import ModelOptions, run_model
    from pi_mmdet.predict.saving import save

    if options.get("images") is None:
        raise InputError("--model needs --images, the folder that holds the labelled images.")
    if detections is None and (options.get("box_format") or options.get("box_scale") is not None):
        raise InputError("--box-format and --box-scale describe a detection file, and not --model. Leave them out.")
    saved = None if options.get("out") is None else Path(options["out"], "detections.json")
    chosen = ModelOptions(model, checkpoint, device, batch_size, options.get("person_ids"), ignore_exif, fresh)

    def predict(truth: Labels, settings: Settings) -> list[Detections]:
        (found,) = run_model(chosen, truth, options["images"], settings.classes)
        return [save(saved, found, truth) if saved else found]

    with overwriting(options.get("overwrite", False)):
        if saved:
            _check_output(saved, detections)
        return auditing.audit(labels, detections, predict=predict, **options)


def _check_output(saved: Path, detections: Any) -> None:
    given = (
        detections.values()
        if isinstance(detections, Mapping)
        else detections
        if isinstance(detections, list | tuple)
        else [detections]
    )
    check_file(saved, SIGNATURE, [each for each in given if isinstance(each, str | os.PathLike)])


def _describe_every_option() -> None:
    """`help()`, notebooks and editors then show the options that `**options` passes on."""
    own, shared = inspect.signature(audit), inspect.signature(auditing.audit).parameters
    passed_on = [each for name, each in shared.items() if name not in (*own.parameters, "predict")]
    vars(audit)["__signature__"] = own.replace(parameters=[*list(own.parameters.values())[:-1], *passed_on])
    audit.__doc__ = f"{inspect.getdoc(auditing.audit)}\n\n{inspect.getdoc(audit)}"


_describe_every_option()
