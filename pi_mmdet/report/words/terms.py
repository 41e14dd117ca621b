"""The labels and fixed lines of a report."""

from typing import get_args

from pi_mmdet.core.metrics import (
    AP,
    AR,
    BACKGROUND_FPPI,
    BAP,
    DROPPED,
    FOUND_LATE,
    METRICS,
    MISS_RATE,
    NEVER_FOUND,
    duration,
    primary_metric,
)
from pi_mmdet.core.resampled import Resampled
from pi_mmdet.core.result import ErrorKind, Grade, Result, Status, Verdict
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.vocabulary import DS, LS, OWN_IMAGES, SHARED_IMAGES, SKIN_TONE
from pi_mmdet.report.evidence import is_inconclusive, score_of

SYNTHETIC = "Synthetic data: these scenes were generated, and the results say nothing about real people."
NO_CLIPS = (
    "These images are frames of video, and their clips could not be found. Name them with --cluster, or give "
    "--cluster image if the images are independent."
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
    NEVER_FOUND: "tracks never found",
    FOUND_LATE: "tracks found late",
    DROPPED: "tracks dropped",
}
_CLAIMS = {
    MISS_RATE: "is missed more often",
    BACKGROUND_FPPI: "has more background false positives",
    NEVER_FOUND: "is more often never found",
    FOUND_LATE: "is found late more often",
    DROPPED: "is dropped more often",
}
STATUS_WORDS: dict[Status, str] = {
    "gap": "Gap",
    "no_evidence": "No evidence",
    "too_few": "Too few",
    "not_tested": "Not tested",
}
ERROR_WORDS: dict[ErrorKind, str] = {kind: METRICS[kind].label for kind in get_args(ErrorKind)}
OUTCOME_WORDS = {"missed": "Missed", "loose": "Loose box", "found": "Found"}
CAUSE_WORDS = {"undetected": "No detection", "low_score": "Low score"}
GRADE_WORDS: dict[Grade, str] = {"tight": "right at IoU 0.75", "loose": "right only at 0.5", "wrong": "wrong"}
PROTOCOL_WORDS = {
    OWN_IMAGES: "each group is scored on the images that hold one of its people, as in the authors' code",
    SHARED_IMAGES: "every group is scored on the images that hold a person of any group, as in the paper's text",
}


def claim(metric: str) -> str:
    """What is true of the group that a gap in this metric serves worse, before "than"."""
    return _CLAIMS.get(metric, "is served worse")


def defined_in_frames(metric: str, settings: Settings) -> str:
    """What a sentence about late or dropped tracks means. It is empty for any other metric."""
    frames = duration(settings.within, settings)
    late, dropped = f"Late means not in the first {frames}.", f"Dropped means found, and then missed for {frames}."
    return {FOUND_LATE: late, DROPPED: dropped}.get(metric, "")


def metric_label(result: Result, name: str) -> str:
    return METRICS[name].label_for(result.settings) if name in METRICS else name


def metric_meaning(result: Result, name: str) -> str:
    """Where the runs have their own confidence thresholds, it names them all."""
    meaning = METRICS[name].meaning_for(result.settings)
    if len(set(result.settings.scores)) > 1 and "{score}" in METRICS[name].meaning:
        return f"{meaning} {thresholds(result)}"
    return meaning


def thresholds(result: Result) -> str:
    each = ", ".join(f"{score_of(result, run):g} for {run}" for run in result.runs)
    return f"Each model has its own confidence threshold: {each}."


def verdict_word(verdict: Verdict, settings: Settings) -> str:
    """ "No evidence" would mislead where the data could still hide a gap that matters."""
    return "Inconclusive" if is_inconclusive(verdict, settings) else STATUS_WORDS[verdict.status]


def intervals_clause(settings: Settings) -> str:
    return ", with 95% intervals" if settings.resamples else ""


def resampling(settings: Settings, resampled: Resampled) -> str:
    """What the confidence intervals rest on. It is empty where there are none."""
    if not settings.resamples or resampled.basis == "unknown" or resampled.count < 2:
        return ""
    count, unit = resampled.count, resampled.unit
    found = ", which were found from the frames' names and boxes" if resampled.basis == "found" else ""
    sentence = f"The confidence intervals resample {count:,} {unit}{found}."
    if resampled.is_clustered and count > 3:
        sentence += f" A failure in fewer than about 3 in {count:,} {unit} may not have been seen."
    return sentence


def cautions(result: Result) -> list[str]:
    """What a reader must know before any number."""
    return ([SYNTHETIC] if result.settings.synthetic else []) + [caveat.text for caveat in result.caveats]


def of_run(result: Result, run: str, text: str) -> str:
    """A sentence or a heading that names its run where there are several."""
    return ": ".join(filter(None, (run if len(result.runs) > 1 else "", text)))


def subject(result: Result) -> str:
    runs = " and ".join(result.runs) if len(result.runs) < 3 else f"{len(result.runs)} models"
    return f"Audit of {runs}, grouped by {result.settings.attribute}" if result.groups else f"Audit of {runs}"


def named_model(result: Result) -> str:
    """The model's name and version, where `--about` gives them under their usual names."""
    facts = {name.lower().replace("_", " ").removeprefix("model "): text for name, text in result.about.items()}
    name = facts.get("model") or facts.get("name")
    return f"{name} {facts.get('version', '')}".strip() if name else ""


def about_label(name: str) -> str:
    """`intended_use` as `Intended use`."""
    return name[:1].upper() + name[1:].replace("_", " ")


def primary_name(result: Result) -> str:
    """The verdict's metric, for a sentence."""
    return METRIC_NAMES[primary_metric(result.settings)]


def is_about_skin_tone(result: Result) -> bool:
    return any(trait.attribute == SKIN_TONE for level in result.names.groups.values() for trait in level.traits)


def group_meanings(result: Result) -> dict[str, str]:
    """What the paper's abbreviations stand for, where the audit uses them."""
    return {LS: "lighter skin", DS: "darker skin"} if is_about_skin_tone(result) else {}


def captioned(result: Result, caption: str) -> str:
    """A caption that names synthetic data and any earlier method, since a table or figure may be read alone."""
    marks = [f"By the {caveat.label}." for caveat in result.caveats]
    return " ".join([caption, *marks, "Synthetic data." if result.settings.synthetic else ""]).rstrip()


def titled(result: Result, title: str) -> str:
    """The same for a figure's title."""
    marks = [caveat.label for caveat in result.caveats] + (["synthetic"] if result.settings.synthetic else [])
    return f"{title} ({'; '.join(marks)})" if marks else title
