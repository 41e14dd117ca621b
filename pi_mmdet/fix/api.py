"""`pi_mmdet.fix` and `pi_mmdet.with_fix`. They load nothing heavy until they are called."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pi_mmdet.core.guest import as_guest
from pi_mmdet.core.option import Section, options_of
from pi_mmdet.core.options import FIX_OPTIONS, AuditOptions, in_sections
from pi_mmdet.fix.training.options import TrainingOptions

if TYPE_CHECKING:
    from pi_mmdet.fix.result import FixResult

_WRAPPING_OPTIONS = frozenset({*in_sections(Section.MODEL), "classes", "person_ids", "assume", "remedies"})


def fix(labels: Any, detections: Any = None, **options: Any) -> "FixResult":
    """Try the remedies, and hand back one that is shown to help the worst-served group at no cost to the others.

    Args:
        labels: as for `pi_mmdet.audit`.
        detections: the run to fix, or a list or dict of runs, of which the later may be fused with the first. With a
            `model`, that is the one to fix.
        options: the flags of `pi-mmdet fix`, as `pi_mmdet.audit` takes them. `remedies` may list your own classes.

    Returns:
        The fields of `fix.json`, such as `status` and `remedy`, and the table `trials`. Only `out` writes files.

    Raises:
        InputError: an input or an option cannot be used. The message says how to fix it.
    """
    training = TrainingOptions(**{name: options.pop(name) for name in options_of(TrainingOptions) if name in options})
    checked = _checked("fix", options, FIX_OPTIONS)
    with as_guest(runs_models=checked.model.model is not None):
        from pi_mmdet.fix.running import run_fix
        from pi_mmdet.fix.training.trainer import trainer_for

        return run_fix(labels, detections, checked, trainer_for(checked, training))


def with_fix(model: Any, fix: Any, **options: Any) -> Callable[[Any], dict[str, Any]]:
    """The fixed model: a function from a PIL image to its people's `boxes` (x1, y1, x2, y2) and `scores`.

    Keep those whose score is at least the fix's `threshold`, which is the `score` that it was chosen at.

    Args:
        model: a function, or anything else that `--model` takes.
        fix: a `fix.json`, or the result of `pi_mmdet.fix`.
        options: those that describe the model, such as `checkpoint` and `device`, and your own `remedies`.
    """
    checked = _checked("with_fix", options | {"model": model}, _WRAPPING_OPTIONS)
    with as_guest():
        from pi_mmdet.remedies.applying import Fix

        return Fix.of(fix, checked).as_function(checked.model, checked.settings.classes)


def _checked(function: str, options: dict[str, Any], known: frozenset[str]) -> AuditOptions:
    if unknown := sorted(options.keys() - known):
        raise TypeError(f"{function}() got an unexpected keyword argument {unknown[0]!r}")
    return AuditOptions.of(**options)
