"""`pi-mmdet doctor`."""

import argparse

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.vocabulary import PERSON_CLASSES, SKIN_TONE

EXAMPLE = """\
pi-mmdet doctor
pi-mmdet doctor /data/bdd100k
pi-mmdet doctor my_config.py"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        nargs="?",
        help="a folder in BDD100K's layout, or a config, to check (default: $BDD100K_ROOT, else data/bdd100k)",
    )
    add = parser.add_argument_group("for a folder (a config's dataset has its own keys)").add_argument
    add("--attribute", help=f"the attribute that defines the groups (default: {SKIN_TONE})")
    add("--classes", metavar="A,B", help=f"the classes that count as people (default: {','.join(PERSON_CLASSES)})")
    add("--tone-scale", choices=("fitzpatrick", "monk"), help="the scale of numeric skin tones")
    add("--assume", action="append", default=[], metavar="NAME,NAME", help="settle a doubt about the data")


def run(args: argparse.Namespace) -> int:
    from pi_mmdet.diagnosis import check_data, check_ops, check_versions

    problems = 0
    for title, results in (
        ("Versions", check_versions()),
        ("Ops and devices", check_ops()),
        (
            "Data",
            check_data(
                args.data, args.attribute, person_classes=args.classes, tone_scale=args.tone_scale, assume=args.assume
            ),
        ),
    ):
        print(title)
        for result in results:
            print(f"  {result.level:8}{result.text}", flush=True)
            problems += result.level == "problem"
    if problems:
        raise InputError(f"{problems} of the checks above found a problem.")
    return 0
