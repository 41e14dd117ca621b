"""What an audit cannot say, for the page and for summary.md."""

from pi_mmdet.core.result import Result
from pi_mmdet.report.words.terms import is_about_skin_tone


def limits(result: Result) -> list[str]:
    said = []
    if result.settings.synthetic:
        said.append("The data is synthetic. It shows how the audit works, and nothing about real people.")
    said.append(
        "A verdict is not a safety certificate. It covers these images and these labelled people, and not other "
        "places, cameras or conditions."
    )
    if len(result.groups) > 1:
        tone = " Skin tone as a labeller perceived it is not race, and it varies with the light and the camera."
        said += [
            "“No evidence” does not mean “no gap”: a gap of any size inside the interval remains possible.",
            "A gap does not name its cause. Groups may differ in ways that nobody recorded, and adjusting covers only "
            "what was recorded.",
            "Groups are labels that came with the data, and may be wrong."
            + (tone if is_about_skin_tone(result) else ""),
        ]
    said.append(
        f"Confidence intervals cover the sampling of {result.resampled.unit}. They do not cover errors in the ground "
        "truth, or how a model would change if it were trained again."
    )
    return said
