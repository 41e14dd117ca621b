"""`pi-mmdet plan`."""

import argparse
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.metrics import primary_metric
from pi_mmdet.core.vocabulary import ALL

if TYPE_CHECKING:
    from pi_mmdet.audit.result import AuditResult

EXAMPLE = """\
pi-mmdet plan --gap 5
pi-mmdet plan audit/audit.json --gap 3"""
#: LS to DS in the paper's validation set.
PAPER_RATIO = 387 / 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audit", nargs="?", type=Path, metavar="AUDIT", help="an audit.json of your own data, or its folder")
    add(
        "--gap",
        type=float,
        default=5.0,
        metavar="POINTS",
        help="the gap that you want to be able to detect (default: %(default)s)",
    )
    add("--ratio", type=float, help=f"the ratio of the groups' sizes (default: the audit's, else {PAPER_RATIO})")
    add("--models", type=int, default=1, help="how many models the paper's bound covers (default: %(default)s)")
    add("--power", type=float, default=0.8, help="the probability of detecting the gap (default: %(default)s)")


def run(args: argparse.Namespace) -> int:
    from pi_mmdet.audit.result import AuditResult
    from pi_mmdet.measures.statistics.sample_size import people_by_bound

    _check(args)
    ratio, from_data = PAPER_RATIO, ["For an estimate from your own data, which is usually lower, name an audit.json."]
    if args.audit is not None:
        result = AuditResult.load(args.audit / "audit.json" if args.audit.is_dir() else args.audit)
        ratio, from_data = _from_audit(result, args)
    larger, smaller = people_by_bound(args.gap / 100, args.ratio or ratio, args.models)
    by_bound = (
        f"By the paper's bound, which holds for any detector: {larger:,} people in the larger group and {smaller:,} in "
        f"the smaller, at {args.ratio or ratio:.3g} to 1. The two groups' bounds then add up to the gap."
    )
    paragraphs = [f"Labelled people needed to show a gap of {args.gap:g} points.", by_bound, *from_data]
    print("\n\n".join(textwrap.fill(paragraph, 100) for paragraph in paragraphs))
    return 0


def _check(args: argparse.Namespace) -> None:
    for flag, fits, advice in (
        ("gap", 0.01 <= args.gap <= 100, "points from 0.01 to 100, such as 5"),
        (
            "ratio",
            args.ratio is None or 1 <= args.ratio <= 1e6,
            "the larger group's size over the smaller's, 1 or more",
        ),
        ("models", args.models >= 1, "1 or more"),
        ("power", 0.5 <= args.power < 1, "a probability from 0.5 to below 1"),
    ):
        if not fits:
            raise InputError(f"--{flag} {getattr(args, flag)} is out of range. Give {advice}.")


def _from_audit(result: "AuditResult", args: argparse.Namespace) -> tuple[float, list[str]]:
    """The most uneven pair's ratio, and a paragraph for each gap."""
    from pi_mmdet.core.names import gap_name
    from pi_mmdet.measures.statistics.sample_size import clusters_behind, correction_behind, people_by_error

    if len(result.groups) < 2 or not result.settings.resamples:
        raise InputError(
            f"{args.audit} has no gap with a confidence interval. Audit again, with two groups and with resamples."
        )
    rows = result.results[
        (result.results["slice"] == ALL) & (result.results["metric"] == primary_metric(result.settings))
    ]
    (reference, *others), paragraphs, ratios = result.groups, [], []
    data = "your synthetic data" if result.settings.synthetic else "your data"
    for run in result.runs:
        own = rows[rows["run"] == run].set_index("group")
        for other in others:
            gap, sizes = own.loc[gap_name(reference, other)], (int(own.people[reference]), int(own.people[other]))
            ratios.append(max(sizes) / min(sizes))
            start = f"From {data} ({run}; {sizes[0]:,} {reference} and {sizes[1]:,} {other} now):"
            if gap.too_few:
                paragraphs.append(f"{start} too few people to estimate from. Label more, or use the bound.")
                continue
            clusters = min(clusters_behind(gap.value, gap.low, gap.high, gap.standard_error), gap.clusters)
            groups = own.loc[[reference, other], ["value", "standard_error", "people", "clusters"]]
            needed = people_by_error(
                args.gap / 100,
                sizes,
                gap.standard_error,
                len(others),
                args.power,
                clusters=gap.clusters,
                effective_clusters=clusters,
                correction=correction_behind(groups.to_numpy().tolist(), clusters),
            )
            more = sum(needed) - sum(sizes)
            paragraphs.append(
                f"{start} {needed[0]:,} {reference} and {needed[1]:,} {other} would find it {args.power:.0%} of the "
                f"time. {f'That is {more:,} more people, in scenes like yours.' if more > 0 else 'You have enough.'}"
            )
    return max(ratios), paragraphs + [caveat.text for caveat in result.caveats]
