"""An audit's inputs and options as the arguments of `pi-mmdet audit`, so that a report can give whole commands."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from pi_mmdet.core.settings import FEWEST_RESAMPLES, GATES, Settings
from pi_mmdet.report.words.terms import flag

#: These ask a question of the results and change none of them, so a follow-up audit starts without them.
_QUESTIONS = (*GATES, "target_miss_rate", "discover")


def audit_arguments(
    labels: Any, detections: Any, groups: Any, settings: Settings, hints: Mapping[str, Any]
) -> tuple[str, ...]:
    """Empty where an input was not a file. `settings` are as given, since a plan drops the `/4` of `age/4`."""
    files, tables = [labels, *_as_list(detections)], _as_list(groups)
    is_number_or_name = (isinstance(hint, str | int | float | os.PathLike | None) for hint in hints.values())
    if not all(isinstance(each, str | os.PathLike) for each in (*files, *tables)) or not all(is_number_or_name):
        return ()
    defaults = asdict(Settings())
    changed = {name: value for name, value in asdict(settings).items() if value != defaults[name]}
    if settings.resamples < FEWEST_RESAMPLES:
        del changed["resamples"]
    words = [f"./{path}" if path.startswith("-") else path for path in map(os.fspath, files)]
    for name, value in [*(("groups", table) for table in tables), *changed.items(), *hints.items()]:
        if name in _QUESTIONS or value is None:
            continue
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
            continue
        text = ",".join(value) if isinstance(value, tuple) else str(value)
        words += [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]
    return tuple(words)


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]
