"""`pi_mmdet.audit`. It loads nothing heavy until it is called.

`python -m tools.dev.options` writes its keywords and their descriptions from the options' declarations.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pi_mmdet.core.guest import as_guest
from pi_mmdet.core.option import Names, PathLike
from pi_mmdet.core.options import AuditOptions

if TYPE_CHECKING:
    from pi_mmdet.audit.result import AuditResult


def audit(
    labels: Any,
    detections: Any = None,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    about: PathLike | Mapping[str, Any] | None = None,
    groups: Any = (),
    attribute: Names | None = None,
    classes: Names = ("person", "pedestrian", "rider"),
    reference: str | None = None,
    score: float | Sequence[float] = 0.5,
    iou: float = 0.5,
    partial_labels: bool = False,
    cluster: str | None = None,
    resamples: int = 2000,
    seed: int = 0,
    synthetic: bool = False,
    by: Names = (),
    adjust: Names = (),
    discover: bool = False,
    protocol: str = "own-images",
    max_detections: int = 100,
    fppi: float = 0.1,
    setup: str | None = None,
    within: int = 5,
    fps: float | None = None,
    target_miss_rate: float | None = None,
    max_gap: float | None = None,
    max_miss_rate: float | None = None,
    max_drop: float | None = None,
    max_fppi: float | None = None,
    images: PathLike | None = None,
    gallery: int = 60,
    people: bool = True,
    model: Any = None,
    checkpoint: PathLike | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    amp: bool = False,
    fresh: bool = False,
    fix: Any = None,
    remedies: Any = (),
    tone_scale: str | None = None,
    assume: Names = (),
    ignore_exif: bool = False,
    pixel_range: str | None = None,
    image_ids: Any = None,
    person_ids: Any = None,
    box_format: str | None = None,
    box_scale: Any = None,
    score_scale: str | None = None,
) -> "AuditResult":
    """Test whether a detector serves some groups of people worse than others.

    The keywords are the flags of `pi-mmdet audit`. A list may stand for `A,B`, a DataFrame for a group table, a dict
    for `about`, and a function for `model`. A model is the only run, or the last after `detections`. Nothing is
    written without `out`.

    Args:
        labels: a path, loaded JSON, torchmetrics' list with a dict per image, or a DataFrame with a row per box.
        detections: any of the same; a list of those, to compare runs with the first; or a dict of them by name.
        out: the folder for the page and the data files.
        overwrite: let the outputs replace an input, or a file that this command did not write.
        about: a YAML, JSON, TOML or text file with the model's name, version and intended use, and the data's origin.
        groups: a table of people's groups, or several.
        attribute: the attribute that defines the groups; A+B intersects two. By default: skin_tone.
        classes: the classes that count as people.
        reference: the group that the others are subtracted from. By default: the largest.
        score: the confidence threshold of the miss rate: one for all runs, or one for each in their order.
        iou: the IoU threshold of the miss rate.
        partial_labels: only some people are boxed: report recall and miss rates alone.
        cluster: resample together the images that share this attribute's value; `image` resamples single images. By
            default: videos, whether named or found.
        resamples: bootstrap resamples; 0 gives values without confidence intervals.
        seed: the random seed of the resamples, and of anything else that is drawn.
        synthetic: mark every output as made from generated data.
        by: attributes to slice by. A numeric one is cut into 3 bins, A/4 into 4, and A@30@60 at 30 and 60.
        adjust: confounders to adjust for, by giving every group the same mix of them.
        discover: search the attributes and their pairs for where a gap is widest.
        protocol: the images on which each group's AP is computed.
        max_detections: detections per image that the paper's AP reads; other metrics read them all.
        fppi: the false positives per image of `miss_rate_at_fppi`.
        setup: who counts for the log-average miss rate, as in CityPersons. By default: everyone.
        within: a tracked person is `found_late` if not found within this many frames, and `dropped` if lost for as
            many.
        fps: the labelled frames per second, so that the report also gives frames as seconds.
        target_miss_rate: choose the highest confidence threshold at which every group's miss rate is under this.
        max_gap: the widest gap in bAP or miss rate between any two groups.
        max_miss_rate: the highest miss rate of any group.
        max_drop: the most that everyone, a group or a slice may lose against the first run.
        max_fppi: the most false positives per image.
        images: the folder of the labelled images, for a model, the gallery, and the attributes brightness and contrast.
        gallery: how many people the gallery shows; 0 also leaves out the files that list people.
        people: list each person and each false positive, as in people.csv.
        model: hf://owner/model or a folder that transformers saved, torchvision://name, package.module:function, or an
            MMDetection config.
        checkpoint: the weights of a config, a torchvision model or a function.
        device: cpu, cuda, cuda:1 or mps. By default: a CUDA GPU where there is one.
        batch_size: how many images of one size run together. By default: 8 on a GPU, else 1.
        amp: run in bfloat16 on a CPU that has it, and in mixed precision on a GPU.
        fresh: forget this model's cached detections.
        fix: apply the remedy and the threshold of this fix.json, from `pi-mmdet fix`.
        remedies: the remedies that `pi-mmdet fix` tries; one of your own is FILE.py:CLASS, and must be named with --fix
            too. By default: all.
        tone_scale: the scale of numeric skin tones: fitzpatrick or monk.
        assume: settle a doubt about the input that stopped the command; the error gives the name to use.
        ignore_exif: the boxes were drawn without rotating images by their EXIF tags.
        pixel_range: the pixel values that are black and white, in 16-bit or floating-point images.
        image_ids: the COCO file that numbered the detections' images.
        person_ids: the numbers or names of the detector's classes that are people. By default: found by name.
        box_format: the detections' boxes: xywh, xyxy, xyxy-inclusive or cxcywh.
        box_scale: what multiplies the detections' boxes: `2`, `1280/1333`, `1280,720` for x and y, `normalised` for
            each image's own size, or `resized=1333,800` for images that were scaled to fit those sides.
        score_scale: what scores that are not from 0 to 1 are: percent, logit, or raw, which leaves them on the scale of
            --score.

    Returns:
        The values, confidence intervals, verdicts and gates. In a notebook the result shows itself.

    Raises:
        InputError: an input or an option cannot be used. The message says how to fix it.

    Example:
        >>> targets = [{"boxes": [[10, 20, 60, 140], [80, 50, 120, 130]], "age": ["adult", "child"]}]
        >>> predictions = [{"boxes": [[11, 21, 60, 138]], "scores": [0.9]}]
        >>> result = audit(targets, predictions, attribute="age")
        >>> result.results.query("group == 'child' and metric == 'miss_rate'")["value"].item()
        1.0
    """
    given = {name: value for name, value in locals().items() if name not in ("labels", "detections")}
    with as_guest(runs_models=model is not None):
        from pi_mmdet.audit.running import run_audit

        return run_audit(labels, detections, AuditOptions.of(**given))
