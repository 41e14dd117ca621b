"""The options that say how an audit's inputs are read and where it is written, and all of its options together."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.option import Number, Option, PathLike, Section, as_names, option, options_of, with_checked_options
from pi_mmdet.core.settings import Settings


@dataclass(frozen=True)
class OutputOptions:
    out: PathLike | None = option(None, Section.OUTPUT, "the folder for the page and the data files", metavar="DIR")
    overwrite: bool = option(
        False, Section.OUTPUT, "let the outputs replace an input, or a file that this command did not write"
    )
    about: PathLike | Mapping[str, Any] | None = option(
        None,
        Section.OUTPUT,
        "a YAML, JSON, TOML or text file with the model's name, version and intended use, and the data's origin",
        metavar="FILE",
    )


@dataclass(frozen=True)
class LabelOptions:
    """Each of these is a keyword of `load_labels`."""

    groups: Any = option((), Section.WHO, "a table of people's groups, or several", metavar="FILE", repeats=True)
    tone_scale: str | None = option(
        None, Section.LABELS, "the scale of numeric skin tones: fitzpatrick or monk", metavar="SCALE"
    )
    assume: tuple[str, ...] = option(
        (),
        Section.LABELS,
        "settle a doubt about the input that stopped the command; the error gives the name to use",
        metavar="NAME,NAME",
        annotation="Names",
        prepare=as_names,
        repeats=True,
    )


@dataclass(frozen=True)
class DetectionOptions:
    """Each of these is a keyword of `read_detections`."""

    image_ids: Any = option(
        None, Section.DETECTIONS, "the COCO file that numbered the detections' images", metavar="FILE"
    )
    person_ids: Any = option(
        None,
        Section.DETECTIONS,
        "the numbers or names of the detector's classes that are people",
        unset="found by name",
        metavar="ID,ID",
    )
    box_format: str | None = option(
        None, Section.DETECTIONS, "the detections' boxes: xywh, xyxy, xyxy-inclusive or cxcywh", metavar="FORMAT"
    )
    box_scale: Any = option(
        None,
        Section.DETECTIONS,
        "what multiplies the detections' boxes: `2`, `1280/1333`, `1280,720` for x and y, `normalised` for each "
        "image's own size, or `resized=1333,800` for images that were scaled to fit those sides",
        metavar="SCALE",
    )
    score_scale: str | None = option(
        None,
        Section.DETECTIONS,
        "what scores that are not from 0 to 1 are: percent, logit, or raw, which leaves them on the scale of --score",
        metavar="SCALE",
    )


@dataclass(frozen=True)
class ModelOptions:
    """How a model is run. docs/predict.md describes the kinds of model."""

    model: Any = option(
        None,
        Section.MODEL,
        "hf://owner/model or a folder that transformers saved, torchvision://name, package.module:function, "
        "or an MMDetection config",
        metavar="MODEL",
    )
    checkpoint: PathLike | None = option(
        None, Section.MODEL, "the weights of a config, a torchvision model or a function", metavar="FILE"
    )
    device: str | None = option(None, Section.MODEL, "cpu, cuda, cuda:1 or mps", unset="a CUDA GPU where there is one")
    batch_size: int | None = option(
        None,
        Section.MODEL,
        "how many images of one size run together",
        unset="8 on a GPU, else 1",
        metavar="N",
        number=Number(int, lambda count: count >= 1, "a whole number, 1 or more"),
    )
    amp: bool = option(False, Section.MODEL, "run in bfloat16 on a CPU that has it, and in mixed precision on a GPU")
    fresh: bool = option(False, Section.MODEL, "forget this model's cached detections")
    ignore_exif: bool = option(False, Section.IMAGES, "the boxes were drawn without rotating images by their EXIF tags")
    pixel_range: str | None = option(
        None,
        Section.IMAGES,
        "the pixel values that are black and white, in 16-bit or floating-point images",
        metavar="LOW,HIGH",
    )
    #: The options of these names among the `DetectionOptions`.
    person_ids: Any = None
    score_scale: str | None = None


def _remedies(given: Any) -> tuple[Any, ...]:
    """Names, and from Python also a user's own remedies."""
    listed = given if isinstance(given, list | tuple) else () if given is None else [given]
    return tuple(one for each in listed for one in (as_names(each) if isinstance(each, str) else [each]))


@dataclass(frozen=True)
class FixOptions:
    fix: Any = option(
        None, Section.FIX, "apply the remedy and the threshold of this fix.json, from `pi-mmdet fix`", metavar="FILE"
    )
    remedies: tuple[Any, ...] = option(
        (),
        Section.FIX,
        "the remedies that `pi-mmdet fix` tries; one of your own is FILE.py:CLASS, and must be named with --fix too",
        unset="all",
        metavar="A,B",
        annotation="Any",
        prepare=_remedies,
    )


@dataclass(frozen=True)
class AuditOptions:
    """All that `pi_mmdet.audit` takes beside the labels and the detections."""

    output: OutputOptions = field(default_factory=OutputOptions)
    labels: LabelOptions = field(default_factory=LabelOptions)
    settings: Settings = field(default_factory=Settings)
    model: ModelOptions = field(default_factory=ModelOptions)
    detections: DetectionOptions = field(default_factory=DetectionOptions)
    fixing: FixOptions = field(default_factory=FixOptions)

    @classmethod
    def of(cls, **given: Any) -> AuditOptions:
        """The checked options, from keywords that `OPTIONS` lists."""
        if unknown := sorted(given.keys() - OPTIONS.keys()):
            raise TypeError(f"An audit has no option {unknown[0]}.")
        parts = {
            name: type(part)(**{each.name: given[each.name] for each in fields(part) if each.name in given})
            for name, part in vars(cls()).items()
        }
        settings = parts.pop("settings").checked()
        # Only a threshold on the scores' own scale can lie outside 0 to 1.
        if not all(0 <= score <= 1 for score in settings.scores or [settings.score]):
            if (scale := given.get("score_scale")) not in (None, "raw"):
                raise InputError(f"--score-scale {scale} gives scores from 0 to 1. Give a --score in that range.")
            parts |= {name: replace(parts[name], score_scale="raw") for name in ("detections", "model")}
        return cls(settings=settings, **{name: with_checked_options(part) for name, part in parts.items()})

    def changed(self, *sections: Section) -> dict[str, Any]:
        """The options of these sections that are not at their defaults."""
        values = {name: getattr(part, name) for part in vars(self).values() for name in options_of(part)}
        values["score"] = self.settings.scores or self.settings.score
        return {
            name: values[name] for name, one in in_sections(*sections).items() if not _is(values[name], one.default)
        }


def in_sections(*sections: Section) -> dict[str, Option]:
    return {name: one for name, one in OPTIONS.items() if one.section in sections}


def _is(value: Any, default: Any) -> bool:
    """A DataFrame or an array cannot be compared with a default."""
    return type(value) is type(default) and (not value if default == () else value == default)


_DECLARED = [one for part in vars(AuditOptions()).values() for one in options_of(part).values()]
#: Every option by its name, section by section.
OPTIONS = {one.name: one for section in Section for one in _DECLARED if one.section is section}
_OF_FIX = (Section.WHO, Section.HOW, Section.MODEL, Section.LABELS, Section.IMAGES, Section.DETECTIONS)
#: Those that `pi-mmdet fix` takes.
FIX_OPTIONS = frozenset({*in_sections(*_OF_FIX), "out", "overwrite", "images", "gallery", "remedies"})
