"""`pi-mmdet votes`."""

import argparse
from pathlib import Path

from pi_mmdet.annotate.choices import BUILT_IN_SCHEMES, MAJORITY, RULES
from pi_mmdet.cli.notes import print_notes
from pi_mmdet.cli.overwrite import add_overwrite
from pi_mmdet.core.vocabulary import DS, SKIN_TONE

_MERGE_EXAMPLE = """\
pi-mmdet votes merge tasks --out merged
pi-mmdet votes merge label_studio.json more_votes.csv --tasks tasks --rule dawid-skene --out merged"""
_COMPARE_EXAMPLE = "pi-mmdet votes compare merged groups/val.csv"
EXAMPLE = f"{_MERGE_EXAMPLE}\n{_COMPARE_EXAMPLE}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        epilog = "example:\n" + "\n".join(f"  {line}" for line in example.splitlines())
        added = actions.add_parser(
            name, help=summary, description=summary, epilog=epilog, formatter_class=parser.formatter_class
        )
        added.add_argument("--tone-scale", choices=("fitzpatrick", "monk"), help="the scale of numeric skin tones")
        return added

    merge = action("merge", "choose each item's label from its votes, and write the group table", _MERGE_EXAMPLE)
    add_overwrite(merge)
    add = merge.add_argument
    add("votes", nargs="+", type=Path, metavar="VOTES", help="task folders, Label Studio or MTurk exports, or tables")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder for groups.csv, consensus.csv and the quality report",
    )
    add("--tasks", action="append", default=[], type=Path, metavar="TASKS", help="the task folder; may be repeated")
    add(
        "--rule",
        choices=RULES,
        default=MAJORITY,
        help="the consensus rule; majority is the paper's two of three (default: %(default)s)",
    )
    add(
        "--min-votes",
        type=int,
        default=2,
        metavar="N",
        help="the minimum number of votes for a label (default: %(default)s)",
    )
    add(
        "--votes",
        type=int,
        dest="votes_per_item",
        metavar="N",
        help="the votes that each item waits for (default: what the labelling page or the export asked for)",
    )
    add("--scheme", help=f"{', '.join(BUILT_IN_SCHEMES)} or a TOML file: what answers mean (default: the tasks')")
    add("--assume", action="append", default=[], metavar="NAME,NAME", help="settle a doubt that stopped the command")
    add("--separate-voters", action="store_true", help="treat the same name in two files as two different people")
    add(
        "--resamples",
        type=int,
        default=2000,
        help="bootstrap resamples for the confidence intervals of kappa and alpha (default: %(default)s)",
    )
    add("--seed", type=int, default=0, help="the random seed of the bootstrap (default: %(default)s)")

    add = action("compare", "compare a group's share in two sets of labels", _COMPARE_EXAMPLE).add_argument
    add("first", type=Path, metavar="FIRST", help="a folder that `merge` wrote, or a group table")
    add("second", type=Path, metavar="SECOND", help="the folder or group table to compare it with")
    add("--attribute", default=SKIN_TONE, metavar="A", help="the column of the group tables (default: %(default)s)")
    add("--group", default=DS, help="the group whose share is compared (default: %(default)s)")


def run(args: argparse.Namespace) -> int:
    (_merge if args.action == "merge" else _compare)(args)
    return 0


def _merge(args: argparse.Namespace) -> None:
    from pi_mmdet.annotate.collecting import collect_votes
    from pi_mmdet.annotate.merging import GROUPS_NAME, check_folder, merge_votes
    from pi_mmdet.annotate.votes.quality.page import PAGE_NAME
    from pi_mmdet.annotate.votes.quality.summary import terminal_text

    poll = collect_votes(
        args.votes,
        args.tasks,
        scheme=args.scheme,
        tone_scale=args.tone_scale,
        separate_voters=args.separate_voters,
        votes=args.votes_per_item,
        assume=args.assume,
    )
    check_folder(args.out, args.votes)
    merged = merge_votes(poll, rule=args.rule, min_votes=args.min_votes, resamples=args.resamples, seed=args.seed)
    print_notes([*merged.quality.notes, *merged.save(args.out)])
    print(terminal_text(merged.quality))
    print(f"\nReport: {args.out / PAGE_NAME}")
    if merged.groups is not None:
        print(f"Group table, for --groups: {args.out / GROUPS_NAME}")


def _compare(args: argparse.Namespace) -> None:
    from pi_mmdet.annotate.comparing import compare_label_sets

    comparison = compare_label_sets(args.first, args.second, args.attribute, args.group, args.tone_scale)
    print_notes(comparison.notes)
    print(comparison)
