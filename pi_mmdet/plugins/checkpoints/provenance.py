"""What a checkpoint records about its training: its classes, its settings, and the input that it expects."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.plugins.data.class_names import plain_name

# These leave every shape as it is, so a mismatch shows only as a lower AP.
_SILENT_SETTING = re.compile(
    r"model\.(data_preprocessor\.(mean|std|bgr_to_rgb)|backbone\.style"
    r"|.*anchor_generator\.(scales|ratios|strides|octave_base_scale)"
    r"|.*bbox_coder\.target_(means|stds)|.*roi_extractor\.featmap_strides)"
)
#: Of those, the ones that fine-tuning cannot relearn, since a backbone's first stages are frozen.
BACKBONE_CONVENTION = re.compile(r"model\.(data_preprocessor\.bgr_to_rgb|backbone\.style)")
# These too change no shape, between Detectron's box conventions and MMDetection's.
_BOX_PART = re.compile(r"model\..*(anchor_generator|bbox_coder|roi_extractor)\.type")


def meta_of(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    meta = checkpoint.get("meta")
    return meta if isinstance(meta, dict) else {}


def trained_classes(checkpoint: Mapping[str, Any]) -> tuple[str, ...] | None:
    """The class names in a checkpoint of MMDetection 3 or 2, if it has them."""
    meta = meta_of(checkpoint)
    dataset = meta.get("dataset_meta") or {}
    names = dataset.get("classes") or dataset.get("CLASSES") or meta.get("CLASSES")
    return (names,) if isinstance(names, str) else tuple(map(str, names)) if names else None


def was_trained_without_masks(checkpoint: Mapping[str, Any]) -> bool:
    return (meta_of(checkpoint).get("dataset_meta") or {}).get("has_masks") is False


def same_classes(first: Sequence[str], second: Sequence[str]) -> bool:
    """Older COCO checkpoints write `traffic_light` for `traffic light`."""
    return list(map(plain_name, first)) == list(map(plain_name, second))


def require_classes(checkpoint: Mapping[str, Any], name: str, classes: Sequence[str]) -> None:
    trained = trained_classes(checkpoint)
    if trained and classes and not same_classes(trained, classes):
        raise InputError(
            f"The checkpoint {name} was trained on {_listed(trained)}, but the config has {_listed(classes)}. "
            "Use the config that it was trained with, or a `_coco` or `_detectron` config for a COCO model. To "
            "fine-tune it on these classes, train with `--cfg-options load_from=...` and without --resume."
        )


def input_mismatch(
    checkpoint: Mapping[str, Any], model_cfg: Mapping[str, Any], only: re.Pattern[str] | None = None
) -> str | None:
    """How the model reads its input, or decodes its boxes, differently from the checkpoint's own config."""
    trained = trained_settings(checkpoint)
    for key, now in flatten_settings(model_cfg, "model"):
        then = trained.get(key)
        is_silent = _SILENT_SETTING.fullmatch(key) or (_BOX_PART.fullmatch(key) and "Detectron" in f"{now} {then}")
        if is_silent and (not only or only.fullmatch(key)) and None not in (now, then) and then != now:
            return f"was trained with {key}={then}, but the config has {now}"
    return None


def trained_settings(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    return settings_in(meta_of(checkpoint).get("cfg"))


def settings_in(text: object) -> dict[str, Any]:
    """The values in a dumped config, by their `--cfg-options` path. The text is parsed, and never run."""
    try:
        statements = ast.parse(text).body if isinstance(text, str) else []
        return dict(
            setting
            for each in statements
            if isinstance(each, ast.Assign) and isinstance(each.targets[0], ast.Name)
            for setting in flatten_settings(_literal(each.value), each.targets[0].id)
        )
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}


def _literal(node: Any) -> Any:
    """`ast.literal_eval` that also reads `dict(...)`. Anything else is None."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "dict":
        # mmengine writes `dict({...})` where a key is not an identifier.
        return _literal(node.args[0]) if node.args else {each.arg: _literal(each.value) for each in node.keywords}
    if isinstance(node, ast.Dict):
        return {str(_literal(key)): _literal(value) for key, value in zip(node.keys, node.values, strict=True)}
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(each) for each in node.elts]
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None


def flatten_settings(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in nested settings, with its path as `--cfg-options` writes it."""
    is_list = isinstance(value, list | tuple)
    if isinstance(value, Mapping) or (is_list and any(isinstance(each, Mapping) for each in value)):
        for key, each in enumerate(value) if is_list else value.items():
            yield from flatten_settings(each, f"{path}.{key}" if path else str(key))
    else:
        yield path, _comparable(value)


def _comparable(value: Any) -> Any:
    return [_comparable(each) for each in value] if isinstance(value, list | tuple) else value


def _listed(classes: Sequence[str]) -> str:
    shown = ", ".join(classes[:10]) + (", ..." if len(classes) > 10 else "")
    return f"{len(classes)} {'class' if len(classes) == 1 else 'classes'} ({shown})"
