"""`pi-mmdet doctor`."""

import argparse

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.vocabulary import SKIN_TONE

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
    parser.add_argument(
        "--attribute", help=f"for a folder, the attribute that defines the groups (default: {SKIN_TONE})"
    )


def run(args: argparse.Namespace) -> int:
    from pi_mmdet.diagnosis import check_data, check_ops, check_versions

    problems = 0
    for title, results in (
        ("Versions", check_versions()),
        ("Ops and devices", check_ops()),
        ("Data", check_data(args.data, args.attribute)),
    ):
        print(title)
        for result in results:
            print(f"  {result.level:8}{result.text}", flush=True)
            problems += result.level == "problem"
    if problems:
        raise InputError(f"{problems} of the checks above found a problem.")
    return 0
