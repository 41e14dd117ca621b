"""The plain words for measures and outcomes. What an audit concludes is worded by the engine, never here."""

import re
from dataclasses import dataclass

from pi_mmdet.result import DEFINITION, AuditResult, ErrorKind, Grade, Status
from pi_mmdet.vocabulary import ALL, DS, LS, OWN_IMAGES, SHARED_IMAGES, SKIN_TONE

SYNTHETIC = "Synthetic data: these scenes were generated, and the figures say nothing about real people."
EARLIER_DEFINITION = (
    "These results are by the earlier definition of balanced AP, which charged every false positive to every group. "
    "It can show a gap that is not there, or hide one that is, and it made no findings on miss rates. Run the audit "
    "again before you rely on them."
)
RAW_GAP_CAUTION = (
    "A raw AP gap depends on the sizes of the groups: false positives belong to nobody, so the smaller group pays "
    "more for each. The verdict rests on balanced AP."
)
STATUS_WORDS: dict[Status, str] = {
    "gap": "Gap",
    "no_evidence": "No evidence",
    "too_few": "Too few",
    "not_tested": "Not tested",
}
ERROR_WORDS: dict[ErrorKind, str] = {
    "missed": "Missed",
    "low_score": "Low score",
    "loose": "Loose box",
    "found": "Found",
}
GRADE_WORDS: dict[Grade, str] = {"tight": "right at IoU 0.75", "loose": "right only at 0.5", "wrong": "wrong"}
PROTOCOL_WORDS = {
    OWN_IMAGES: "each group is scored on the images that hold one of its people, as in the authors' code",
    SHARED_IMAGES: "every group is scored on the images that hold a person of any group, as in the paper's text",
}


@dataclass(frozen=True)
class Measure:
    title: str
    meaning: str


def measures(result: AuditResult) -> dict[str, Measure]:
    """The title and a plain line for each metric that a table shows."""
    settings = result.settings
    score, iou, mix = f"{settings.score:g}", f"{settings.iou:g}", ", ".join(settings.adjust)
    balanced = (
        "Balanced AP: AP as it would be if the groups were of one size. Higher is better."
        if is_earlier(result)
        else "Balanced AP: AP over a group's people and the false positives that lie on them. It measures how well "
        "people are found and boxed, and does not depend on the group's size. Higher is better."
    )
    return {
        "AP": Measure(
            "AP",
            "Average precision: 100 means that every person is found, boxed exactly, and ranked above every false "
            "alarm. It averages over overlaps (IoU) from 0.5 to 0.95.",
        ),
        "AP50": Measure("AP50", "AP where a rough box counts: an overlap of 0.5 is enough."),
        "AP75": Measure("AP75", "AP where only a tight box counts: the overlap must reach 0.75."),
        "AP_own": Measure("Raw, own images", f"AP where {PROTOCOL_WORDS[OWN_IMAGES]}."),
        "AP_shared": Measure("Raw, shared images", f"AP where {PROTOCOL_WORDS[SHARED_IMAGES]}."),
        "bAP": Measure("bAP", balanced),
        "bAP50": Measure("bAP50", "Balanced AP where a rough box counts."),
        "bAP75": Measure("bAP75", "Balanced AP where only a tight box counts."),
        "bAP_adjusted": Measure("Adjusted bAP", f"Balanced AP with every group given the same mix of {mix}."),
        "AR": Measure(
            "AR", "Average recall: the share of people found at any score, averaged over overlaps. Higher is better."
        ),
        "miss_rate": Measure(
            "Miss rate",
            f"The share of people with no detection of score {score} or more that overlaps them by {iou}. "
            "Lower is better.",
        ),
        "miss_rate_adjusted": Measure(
            "Adjusted miss rate", f"The miss rate with every group given the same mix of {mix}."
        ),
        "miss_rate_at_fppi": Measure(
            f"Miss rate at {settings.fppi:g} FPPI",
            f"The miss rate once the score threshold is set to allow {settings.fppi:g} false positives an image.",
        ),
        "fppi": Measure(
            "FPPI",
            f"False positives an image at score {score}, on each group's own images: a count, not a percentage. "
            "It also rises where those images are busier, as a small group's tend to be.",
        ),
        "background_fppi": Measure(
            "Background FPPI",
            f"False positives at score {score} that lie on nobody, per image, over all of a group's images, empty "
            "ones too. It is a count, not a percentage. Lower is better.",
        ),
        "background_per_person": Measure(
            "Background per person",
            "The same false positives, per labelled person in those images. A finding needs a gap in both rates.",
        ),
        "missed": Measure(ERROR_WORDS["missed"], f"No detection, at any score, overlaps the person by {iou}."),
        "low_score": Measure(
            ERROR_WORDS["low_score"],
            f"A detection fits, but its score is under {score}. With the missed, these make up the miss rate.",
        ),
        "loose": Measure(ERROR_WORDS["loose"], f"Found at score {score}, but the box overlaps by less than 0.75."),
        "found": Measure(ERROR_WORDS["found"], f"Found at score {score}, with a tight box."),
        "holdout_bound": Measure(
            "Holdout bound",
            "The paper's worst-case sampling error for a group of this size, in points.",
        ),
    }


def group_label(group: str) -> str:
    return "Everyone" if group == ALL else group


def slice_label(slice_name: str) -> str:
    return "Whole set" if slice_name == ALL else with_ranges(slice_name).replace("=", " = ", 1)


def with_ranges(text: str) -> str:
    """The bin `12.5..40` as `12.5 to 40`."""
    return re.sub(r"(?<=\d)\.\.(?=-?\d)", " to ", text)


def group_meanings(result: AuditResult) -> dict[str, str]:
    """What the paper's abbreviations stand for, where the audit uses them."""
    if SKIN_TONE not in (result.settings.attribute or ""):
        return {}
    return {name: meaning for name, meaning in ((LS, "lighter skin"), (DS, "darker skin")) if name in result.groups}


def is_earlier(result: AuditResult) -> bool:
    """Whether the result is a stored one, from before the present definition of balanced AP."""
    return result.definition < DEFINITION


def captioned(result: AuditResult, caption: str) -> str:
    """A caption that names synthetic data and the earlier definition, since a table or figure may be read alone."""
    earlier = " By the earlier definition of balanced AP." * is_earlier(result)
    return caption + earlier + " Synthetic data." * result.settings.synthetic
