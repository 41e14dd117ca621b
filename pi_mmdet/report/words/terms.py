"""The labels and fixed lines of a report. What an audit concludes is worded in `sentences/`."""

import re
from typing import get_args

from pi_mmdet.core.metrics import AP, AR, BACKGROUND_FPPI, BAP, METRICS, MISS_RATE, primary_metric
from pi_mmdet.core.result import DEFINITION, ErrorKind, Grade, Result, Status
from pi_mmdet.core.vocabulary import ALL, DS, LS, OWN_IMAGES, SHARED_IMAGES, SKIN_TONE
from pi_mmdet.grouping.groups import display_name

SYNTHETIC = "Synthetic data: these scenes were generated, and the results say nothing about real people."
EARLIER_DEFINITION = (
    "These results are by the earlier definition of balanced AP, which charged every false positive to every group. "
    "It can show a gap that is not there, or hide one that is, and it made no findings on miss rates. Run the audit "
    "again before you rely on them."
)
PARTIAL_LABELS = (
    "Only some people are boxed in this ground truth, so a detection of anyone else is no false positive. The audit "
    "reports recall and miss rates alone, and average recall (AR) decides the verdict."
)
RAW_GAP_CAUTION = (
    "A raw AP gap depends on the sizes of the groups: every false positive counts against every group, which lowers "
    "the smaller group's AP more. The verdict rests on balanced AP."
)
#: How the metrics that a verdict, finding or gate can rest on read inside a sentence.
METRIC_NAMES = {
    AP: "AP",
    AR: "average recall",
    BAP: "balanced AP",
    MISS_RATE: "miss rate",
    BACKGROUND_FPPI: "background false positives",
}
STATUS_WORDS: dict[Status, str] = {
    "gap": "Gap",
    "no_evidence": "No evidence",
    "too_few": "Too few",
    "not_tested": "Not tested",
}
#: In place of "No evidence", where the data could still hide a gap that matters.
INCONCLUSIVE = "Inconclusive"
ERROR_WORDS: dict[ErrorKind, str] = {kind: METRICS[kind].label for kind in get_args(ErrorKind)}
GRADE_WORDS: dict[Grade, str] = {"tight": "right at IoU 0.75", "loose": "right only at 0.5", "wrong": "wrong"}
PROTOCOL_WORDS = {
    OWN_IMAGES: "each group is scored on the images that hold one of its people, as in the authors' code",
    SHARED_IMAGES: "every group is scored on the images that hold a person of any group, as in the paper's text",
}


def metric_label(result: Result, name: str) -> str:
    return METRICS[name].label_for(result.settings) if name in METRICS else name


def metric_meaning(result: Result, name: str) -> str:
    if name == BAP and is_earlier(result):
        return "Balanced AP: AP as it would be if the groups were of one size. Higher is better."
    return METRICS[name].meaning_for(result.settings)


def group_label(group: str) -> str:
    return "Everyone" if group == ALL else group


def group_in_sentence(result: Result, group: str) -> str:
    return "everyone" if group == ALL else display_name(result.settings.attribute, group)


def subject(result: Result) -> str:
    runs = " and ".join(result.runs) if len(result.runs) < 3 else f"{len(result.runs)} models"
    return f"Audit of {runs}" + f", grouped by {result.settings.attribute}" * bool(result.groups)


def named_model(result: Result) -> str:
    """The model's name and version, where `--about` gives them under their usual names."""
    facts = {name.lower().replace("_", " ").removeprefix("model "): text for name, text in result.about.items()}
    name = facts.get("model") or facts.get("name")
    return f"{name} {facts.get('version', '')}".strip() if name else ""


def about_label(name: str) -> str:
    """`intended_use` as `Intended use`."""
    return name[:1].upper() + name[1:].replace("_", " ")


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def slice_label(slice_name: str) -> str:
    """`occluded+hour=true+night` as `occluded = true and hour = night`."""
    if slice_name == ALL:
        return "Whole set"
    attribute, _, level = slice_name.partition("=")
    attributes, levels = attribute.split("+"), level.split("+")
    if len(attributes) != len(levels):
        return f"{attribute} = {level}"
    return " and ".join(map(" = ".join, zip(attributes, levels, strict=True)))


def primary_name(result: Result) -> str:
    """The verdict's metric, for a sentence."""
    return METRIC_NAMES[primary_metric(result.settings)]


def with_ranges(text: str) -> str:
    """The bin `12.5..40` as `12.5 to 40`."""
    return re.sub(r"(?<=\d)\.\.(?=-?\d)", " to ", text)


def group_meanings(result: Result) -> dict[str, str]:
    """What the paper's abbreviations stand for, where the audit uses them."""
    if SKIN_TONE not in (result.settings.attribute or ""):
        return {}
    return {name: meaning for name, meaning in ((LS, "lighter skin"), (DS, "darker skin")) if name in result.groups}


def is_earlier(result: Result) -> bool:
    """Whether the result is a stored one, from before the present definition of balanced AP."""
    return result.definition < DEFINITION


def captioned(result: Result, caption: str) -> str:
    """A caption that names synthetic data and the earlier definition, since a table or figure may be read alone."""
    earlier = " By the earlier definition of balanced AP." * is_earlier(result)
    return caption + earlier + " Synthetic data." * result.settings.synthetic
