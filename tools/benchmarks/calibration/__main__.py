"""Check the audit on simulations whose truth is known. Prints a Markdown table, and exits 1 if a target is missed.

Gaps are in points. A true gap lies between the best and the worst group, on one large draw.
"""

import argparse
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.metrics import AP_SHARED, BAP
from pi_mmdet.formats import load_labels, read_detections
from tools.benchmarks.calibration.catalogue import SYNTHETIC, Case, real_cases
from tools.benchmarks.calibration.real_worlds import RealData
from tools.benchmarks.calibration.targets import Target, has_verdict
from tools.benchmarks.calibration.trials import true_gaps

COLUMNS = ["Name", "Simulation", "Truth", "Raw AP gap", "bAP gap", "Result (target)"]
#: A method must not meet its targets by withholding its verdicts.
LEAST_VERDICTS = 0.9


def cases(real_files: list[str] | None) -> dict[str, Case]:
    if not real_files:
        return SYNTHETIC
    labels = load_labels(real_files[0])
    return SYNTHETIC | real_cases(RealData(labels, read_detections(real_files[1], labels)))


def run(args: argparse.Namespace, name: str) -> tuple[list[str], bool]:
    """A simulation's row of the table, and whether it met its targets."""
    case = cases(args.real)[name]
    trials, truth = case.audit(range(args.first_seed, args.first_seed + args.draws), args.resamples), case.truth
    judged = trials.tested if truth.needs_verdict else trials.draws
    results = [(target.describe(judged[target.name]), target.is_met(judged[target.name])) for target in truth.targets]
    if not trials.draws["tested"].all():
        verdicts = Target("a verdict", has_verdict, LEAST_VERDICTS if truth.needs_verdict else -math.inf)
        results.append((verdicts.describe(trials.draws["tested"]), verdicts.is_met(trials.draws["tested"])))
    if truth.least_gap:
        gaps = true_gaps(case.draw)
        is_wide = max(gaps) >= truth.least_gap
        bound = f"at least {truth.least_gap:g}{'' if is_wide else ': MISSED'}"
        results.append((f"true gaps of {gaps[0]:.1f} in bAP and {gaps[1]:.1f} in miss rate ({bound})", is_wide))
    spreads = (
        "" if case.brief and gap == AP_SHARED else f"{trials.mean_points(gap):+.1f} ± {trials.spread_points(gap):.1f}"
        for gap in (AP_SHARED, BAP)
    )
    row = [f"`{name}`", case.description, truth.text, *spreads, "; ".join(text for text, _ in results)]
    return row, all(is_met for _, is_met in results)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give 1 or more")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=positive, default=500, help="audits of each simulation")
    parser.add_argument("--resamples", type=positive, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="run these simulations alone")
    parser.add_argument("--jobs", type=positive, default=1, help="simulations to run at once")
    parser.add_argument(
        "--real", nargs=2, metavar=("LABELS", "DETECTIONS"), help="add the simulations that regroup these files"
    )
    args = parser.parse_args()
    try:
        known = cases(args.real)
    except InputError as error:
        parser.error(str(error))
    if unknown := [name for name in args.only or () if name not in known]:
        hint = "" if args.real else " Simulations named real need --real."
        parser.error(f"--only {unknown[0]} is no simulation. Choose from: {', '.join(known)}.{hint}")

    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|", flush=True)
    all_met = True
    with ProcessPoolExecutor(args.jobs) as pool:
        for row, met in pool.map(partial(run, args), args.only or known):
            print("|", " | ".join(row), "|", flush=True)
            all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
