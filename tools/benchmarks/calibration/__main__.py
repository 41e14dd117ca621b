"""Check the audit on worlds whose truth is known. Prints a Markdown table, and exits 1 if a target is missed.

Gaps are in points. A true gap lies between the best and the worst group, on one large draw.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats import load_labels, read_detections
from tools.benchmarks.calibration.catalogue import SYNTHETIC, Case, real_cases
from tools.benchmarks.calibration.real_worlds import RealData
from tools.benchmarks.calibration.trials import true_gaps

COLUMNS = ["Name", "World", "Truth", "True gap: bAP, miss rate", "Verdicts", "Raw AP gap", "bAP gap", "Result (target)"]


def cases(real_files: list[str] | None) -> dict[str, Case]:
    if not real_files:
        return SYNTHETIC
    labels = load_labels(real_files[0])
    return SYNTHETIC | real_cases(RealData(labels, read_detections(real_files[1], labels)))


def run(args: argparse.Namespace, name: str) -> tuple[list[str], bool]:
    """A world's row of the table, and whether it met its targets."""
    case = cases(args.real)[name]
    trials = case.audit(range(args.first_seed, args.first_seed + args.draws), args.resamples)
    truth, gaps = case.truth, true_gaps(case.draw)
    is_wide_enough = max(gaps) >= truth.least_gap
    row = [
        f"`{name}`",
        case.description,
        truth.text,
        "{:.1f}, {:.1f}".format(*gaps) + ("" if is_wide_enough else f" (at least {truth.least_gap:g}: MISSED)"),
        str(len(trials.tested)),
        *(f"{trials.mean_points(gap):+.1f} ± {trials.spread_points(gap):.1f}" for gap in ("AP_shared", "bAP")),
        "; ".join(target.describe(trials.tested[target.name]) for target in truth.targets),
    ]
    return row, is_wide_enough and all(target.is_met(trials.tested[target.name]) for target in truth.targets)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give 1 or more")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", "--worlds", type=positive, default=500, help="audits of each world")
    parser.add_argument("--resamples", type=positive, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="run these worlds alone")
    parser.add_argument("--jobs", type=positive, default=1, help="worlds to run at once")
    parser.add_argument(
        "--real", "--lots", nargs=2, metavar=("LABELS", "DETECTIONS"), help="add the worlds that regroup these files"
    )
    args = parser.parse_args()
    try:
        known = cases(args.real)
    except InputError as error:
        parser.error(str(error))
    if unknown := [name for name in args.only or () if name not in known]:
        hint = "" if args.real else " Worlds named real need --real."
        parser.error(f"--only {unknown[0]} is no world. Choose from: {', '.join(known)}.{hint}")

    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|", flush=True)
    all_met = True
    with ProcessPoolExecutor(args.jobs) as pool:
        for row, met in pool.map(partial(run, args), args.only or known):
            print("|", " | ".join(row), "|", flush=True)
            all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
