"""An audit's inputs and options as the arguments of `pi-mmdet audit`, so that a report can give whole commands."""

import os
from pathlib import Path
from typing import Any

from pi_mmdet.core.option import Section
from pi_mmdet.core.options import OPTIONS, AuditOptions
from pi_mmdet.core.settings import FEWEST_RESAMPLES


def audit_arguments(
    labels: Any, detections: Any, options: AuditOptions, saved: Path | None, runs: int
) -> tuple[str, ...]:
    """The arguments that measure the same again, or none where an input was not a file.

    Args:
        options: as they were given, since a plan drops the `/4` of `age/4`.
        saved: where the detections of `options.model`, or the fixed ones, were written: the last of the `runs`.
    """
    files = [labels, *([] if detections is None else _as_list(detections))]
    if options.model.model is not None or options.fixing.fix is not None:
        files = [*files[:runs], saved]
    changed = options.changed(*(set(Section) - {Section.OUTPUT, Section.MODEL, Section.FIX}))
    # A follow-up audit asks its own questions, and has real intervals.
    changed = {name: value for name, value in changed.items() if not OPTIONS[name].judges}
    if options.settings.resamples < FEWEST_RESAMPLES:
        del changed["resamples"]
    if saved and files[1] is saved:
        for name in ("person_ids", "image_ids", "box_scale"):
            changed.pop(name, None)
    given = [*(("groups", table) for table in _as_list(changed.pop("groups", ()))), *changed.items()]
    values = [each for _, value in given for each in _as_list(value)]
    if not all(isinstance(each, str | os.PathLike) for each in files):
        return ()
    if not all(isinstance(each, str | int | float | os.PathLike) for each in values):
        return ()
    paths = [f"./{path}" if path.startswith("-") else path for path in map(os.fspath, files)]
    return (*paths, *(word for name, value in given for word in OPTIONS[name].arguments(value)))


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]
