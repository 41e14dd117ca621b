"""`pi-mmdet audit`."""

import argparse
import atexit
import gc
from pathlib import Path

from pi_mmdet.cli import GATE_FAILED
from pi_mmdet.cli.model_options import MODEL_HELP, add_model_options
from pi_mmdet.cli.notes import print_notes
from pi_mmdet.cli.overwrite import add_overwrite
from pi_mmdet.cli.report import ABOUT_HELP, VERBOSE_HELP
from pi_mmdet.core.settings import SETUPS, Settings
from pi_mmdet.core.vocabulary import PROTOCOLS, SKIN_TONE

EXAMPLE = """\
pi-mmdet audit labels.json detections.json --groups skin_tone.csv --by occluded,time_of_day --out audit
pi-mmdet audit labels.json old.json new.json --attribute age --adjust box_size --max-gap 5 --out audit"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "labels",
        metavar="LABELS",
        help="ground truth: COCO, BDD100K, YOLO, VOC, CVAT, MOT, CrowdHuman, Open Images, FACET or FHIBE",
    )
    detections = parser.add_argument(
        "detections", nargs="+", metavar="DETECTIONS", help="one file per model; later ones are compared with the first"
    )
    # `nargs="*"` would refuse files that come after a flag.
    detections.required = False
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="the folder for report.html, summary.md and the data files"
    )

    parser.add_argument("--about", metavar="FILE", help=ABOUT_HELP)
    parser.add_argument("--verbose", action="store_true", help=VERBOSE_HELP)

    model = parser.add_argument_group("a model to run on --images, in place of DETECTIONS or after them")
    model.add_argument("--model", metavar="MODEL", help=MODEL_HELP)
    add_model_options(model)

    add = parser.add_argument_group("who is compared").add_argument
    add(
        "--groups",
        action="append",
        default=[],
        metavar="FILE",
        help="a table of people's groups; may be given more than once",
    )
    add(
        "--attribute",
        metavar="A",
        help=f"the attribute that defines the groups; A+B intersects two (default: {SKIN_TONE})",
    )
    add("--reference", metavar="GROUP", help="the group that others are subtracted from (default: the largest)")
    add(
        "--classes",
        default=",".join(Settings.classes),
        metavar="A,B",
        help="the classes that count as people (default: %(default)s)",
    )
    add(
        "--by",
        action="append",
        default=[],
        metavar="A,B",
        help="attributes to slice by. A numeric one is cut into 3 bins, A/4 into 4, and A@30@60 at 30 and 60",
    )
    add(
        "--adjust",
        action="append",
        default=[],
        metavar="A,B",
        help="confounders to adjust for, by giving every group the same mix of them",
    )
    add("--discover", action="store_true", help="search the attributes and their pairs for where a gap is widest")

    add = parser.add_argument_group("how it is measured").add_argument
    add("--partial-labels", action="store_true", help="only some people are boxed: report recall and miss rates alone")
    add(
        "--setup",
        choices=SETUPS,
        help="who counts for the log-average miss rate, as in CityPersons (default: everyone)",
    )
    add(
        "--target-miss-rate",
        type=float,
        metavar="POINTS",
        help="choose the highest confidence threshold at which every group's miss rate is under this",
    )
    add(
        "--protocol",
        choices=PROTOCOLS,
        default=Settings.protocol,
        help="the images on which each group's AP is computed (default: %(default)s)",
    )
    add(
        "--resamples",
        type=int,
        default=Settings.resamples,
        help="bootstrap resamples; 0 gives values without confidence intervals (default: %(default)s)",
    )
    add("--seed", type=int, default=Settings.seed, help="the random seed of the resamples (default: %(default)s)")
    add(
        "--cluster",
        metavar="A",
        help="resample together the images that share this attribute's value; `image` resamples single images "
        "(default: videos, if named)",
    )
    add(
        "--score",
        type=float,
        default=Settings.score,
        help="the confidence threshold of the miss rate (default: %(default)s)",
    )
    add("--iou", type=float, default=Settings.iou, help="the IoU threshold of the miss rate (default: %(default)s)")
    add(
        "--fppi",
        type=float,
        default=Settings.fppi,
        help="false positives per image for miss_rate_at_fppi (default: %(default)s)",
    )
    add(
        "--max-detections",
        type=int,
        default=Settings.max_detections,
        metavar="N",
        help="detections per image that the paper's AP reads; other metrics read them all (default: %(default)s)",
    )

    add = parser.add_argument_group("release gates, which judge the whole confidence interval and exit 1").add_argument
    add("--max-gap", type=float, metavar="POINTS", help="the widest gap in bAP or miss rate between any two groups")
    add("--max-miss-rate", type=float, metavar="POINTS", help="the highest miss rate of any group")
    add("--max-drop", type=float, metavar="POINTS", help="the most that any group may lose against the first run")

    add = parser.add_argument_group("pictures").add_argument
    add("--images", metavar="DIR", help="adds the gallery, and the attributes brightness and contrast")
    add(
        "--gallery",
        type=int,
        default=Settings.gallery,
        metavar="N",
        help="how many people the gallery shows (default: %(default)s)",
    )
    add(
        "--no-gallery",
        dest="gallery",
        action="store_const",
        const=0,
        help="keep pictures of people off the page; implies --no-people",
    )
    add("--no-people", dest="people", action="store_false", help="leave out people.csv and false_positives.csv")
    add("--synthetic", action="store_true", help="mark every output as made from generated data")

    add = parser.add_argument_group("where a file is ambiguous").add_argument
    add("--tone-scale", choices=("fitzpatrick", "monk"), help="the scale of numeric skin tones")
    add("--image-ids", metavar="FILE", help="the COCO file that numbered the detections' images")
    add("--person-ids", metavar="ID,ID", help="the class ids or names that are people in the detections")
    add("--box-format", metavar="FORMAT", help="the detections' boxes: xywh, xyxy, xyxy-inclusive or cxcywh")
    add(
        "--box-scale",
        metavar="SCALE",
        help="what multiplies the detections' boxes: `2`, `1280/1333`, `1280,720` for x and y, `normalised` for each "
        "image's own size, or `resized=1333,800` for images that were scaled to fit those sides",
    )
    add_overwrite(parser)


def run(args: argparse.Namespace) -> int:
    # Searching numba's and pandas' objects for cycles, as they load and again at exit, takes over half a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)

    from pi_mmdet.predict.auditing import audit
    from pi_mmdet.report import terminal_text

    options = {name: value for name, value in vars(args).items() if name not in ("command", "verbose")}
    options.update(by=",".join(args.by), adjust=",".join(args.adjust))
    result = audit(**options)
    print_notes(result.notes)
    print(terminal_text(result, verbose=args.verbose))
    print(f"\nReport: {Path(args.out, 'report.html')}")
    return 0 if result.passed else GATE_FAILED
