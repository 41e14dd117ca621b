"""Time whole `pi-mmdet audit` processes beside pycocotools, faster-coco-eval and hotcoco, on synthetic files.

Needs `pip install ".[benchmark]"`. Prints a Markdown table, and exits 1 if a target is missed or a peer disagrees.
"""

import argparse
import compileall
import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pi_mmdet

IMAGES, PEOPLE_PER_IMAGE, DETECTIONS_PER_IMAGE, GROUPED_SHARE = 10_000, 15, 100, 16_000 / 150_000
TIMES_OF_DAY = ("daytime", "night", "dawn/dusk")
WHOLE, BARE, CELLS = "audit, 2,000 resamples", "audit, `--resamples 0`", "hotcoco, the same 18 cells"
SMALL, FIRST = "audit, a hundredth of the work", "the same, as the first audit after an install"
TENFOLD, RELEASE = "audit, ten times the work", "release: "


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    gigabytes: float
    output: str


def write_work(folder: Path, images: int) -> None:
    """COCO labels and results in which every box is a person, which is the most work for an audit."""
    import msgspec
    import numpy as np

    random = np.random.default_rng(0)
    people = images * PEOPLE_PER_IMAGE
    image = np.sort(random.integers(images, size=people))

    def boxes(count: int) -> "np.ndarray":
        height = np.exp(random.uniform(3.2, 5.8, count))
        return np.column_stack([random.uniform(0, [1140, 380], (count, 2)), 0.4 * height, height])

    truth, occluded = boxes(people).round(2), random.random(people) < 0.4
    time_of_day = random.choice(TIMES_OF_DAY, images, p=[0.53, 0.39, 0.08])
    tone = np.full(people, "", "U2")
    grouped = random.choice(people, round(people * GROUPED_SHARE), replace=False)
    tone[grouped] = random.choice(["LS", "DS"], len(grouped), p=[0.78, 0.22])

    # Nine people in ten are found, and half of those twice; the rest of each image's hundred is clutter.
    first = np.flatnonzero(random.random(people) < 0.9)
    found = np.append(first, first[random.random(len(first)) < 0.5])
    is_first = np.arange(len(found)) < len(first)
    near = (
        truth[found]
        + random.normal(size=(len(found), 4)) * np.where(is_first, 0.06, 0.15)[:, None] * truth[found][:, [2, 3, 2, 3]]
    )
    stray = np.repeat(np.arange(images), DETECTIONS_PER_IMAGE - np.bincount(image[found], minlength=images))
    scores = np.append(random.beta(np.where(is_first, 4, 1), np.where(is_first, 2, 4)), random.beta(1, 8, len(stray)))
    owner, guesses = np.append(image[found], stray), np.vstack([near, boxes(len(stray))]).clip(min=1)
    order = np.lexsort((-scores, owner))

    folder.mkdir()
    frames = [
        {"id": row + 1, "file_name": f"synthetic-{row:06d}.jpg", "width": 1280, "height": 720, "time_of_day": hour}
        for row, hour in enumerate(time_of_day.tolist())
    ]
    annotations = [
        {"id": row + 1, "image_id": on + 1, "category_id": 1, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
        | {"attributes": {"occluded": hidden} | ({"skin_tone": group} if group else {})}
        for row, (on, box, hidden, group) in enumerate(
            zip(*(a.tolist() for a in (image, truth, occluded, tone)), strict=True)
        )
    ]
    labels = {"info": {}, "images": frames, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    (folder / "labels.json").write_bytes(msgspec.json.encode(labels))
    columns = (owner[order].tolist(), guesses[order].round(2).tolist(), scores[order].round(5).tolist())
    results = [
        {"image_id": on + 1, "category_id": 1, "bbox": box, "score": score}
        for on, box, score in zip(*columns, strict=True)
    ]
    (folder / "detections.json").write_bytes(msgspec.json.encode(results))

    every_image = np.ones(images, bool)
    slices = {"all": (every_image[image], every_image)}
    slices |= {f"occluded={str(flag).lower()}": (occluded == flag, every_image) for flag in (False, True)}
    slices |= {f"time_of_day={hour}": (time_of_day[image] == hour, time_of_day == hour) for hour in TIMES_OF_DAY}
    cells = {f"{name} all": cell for name, cell in slices.items()}
    for name, (admitted, _) in slices.items():
        for group in ("LS", "DS"):
            counted = admitted & (tone == group)
            cells[f"{name} {group}"] = counted, np.bincount(image[counted], minlength=images) > 0
    counted, scored = zip(*cells.values(), strict=True)
    np.savez(folder / "cells.npz", names=list(cells), counted=counted, images=scored)


def install(checkout: Path, folder: Path) -> Path:
    """A copy of the package as pip leaves it: with Python's bytecode, and with no kernel or template compiled."""
    shutil.copytree(checkout / "pi_mmdet", folder / "pi_mmdet", ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(folder, quiet=1)
    return folder


def run(command: list[str], folder: Path) -> Cost:
    """Python imports the package from `folder`, which also stands in for the user's cache."""
    environment = os.environ | dict.fromkeys(["PYTHONPATH", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(folder))
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *command], stdout=subprocess.PIPE, text=True, cwd=folder, env=environment
    ) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9, output)


def audit(folder: Path, resamples: int = 2000, out: str = "audit") -> list[str]:
    files = [str(folder / "labels.json"), str(folder / "detections.json"), "--out", str(folder / out)]
    return ["-m", "pi_mmdet", "audit", *files, "--by", "occluded,time_of_day", "--resamples", str(resamples)]


def peer(library: str, folder: Path, *flags: str) -> list[str]:
    return [str(Path(__file__).resolve().with_name("audit_peers.py")), library, str(folder), *flags]


def median(costs: list[Cost]) -> Cost:
    numbers = zip(*((cost.seconds, cost.cpu_seconds, cost.gigabytes) for cost in costs), strict=True)
    seconds, cpu_seconds, gigabytes = map(statistics.median, numbers)
    return Cost(seconds, cpu_seconds, gigabytes, costs[-1].output)


def time_processes(scratch: Path, repeats: int, is_whole: bool, release: Path | None) -> dict[str, Cost]:
    small, work, large = scratch / "small", scratch / "work", scratch / "large"
    # In another process, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as writer:
        sizes = {small: IMAGES // 100, work: IMAGES} | ({large: IMAGES * 10} if is_whole else {})
        list(writer.map(write_work, sizes, sizes.values()))
    ours = install(Path(pi_mmdet.__file__).parents[1], scratch / "ours")
    once = {FIRST: run(audit(small), ours)}
    in_turn = {WHOLE: (audit(work), ours), CELLS: (peer("hotcoco", work, "--cells"), ours)}
    if is_whole:
        in_turn |= {BARE: (audit(work, 0, "bare"), ours), "hotcoco, one AP": (peer("hotcoco", work), ours)}
    in_turn[SMALL] = audit(small), ours
    if release:
        theirs = install(release, scratch / "release")
        once[RELEASE + FIRST] = run(audit(small, out="release"), theirs)
        in_turn |= {
            RELEASE + name: (audit(folder, out="release"), theirs) for name, folder in ((WHOLE, work), (SMALL, small))
        }

    rounds = [{name: run(*process) for name, process in in_turn.items()} for _ in range(repeats)]
    costs = {}
    for name in in_turn:
        costs[name] = median([each[name] for each in rounds])
        if name.endswith(SMALL):
            costs[name.replace(SMALL, FIRST)] = once[name.replace(SMALL, FIRST)]
    if is_whole:
        costs |= {f"{name}, one AP": run(peer(name, work), ours) for name in ("faster-coco-eval", "pycocotools")}
        costs[TENFOLD] = run(audit(large), ours)
    return costs


def judge(costs: dict[str, Cost], work: Path) -> bool:
    """Print the costs and the targets, and say whether all are met."""
    whole, cells = costs[WHOLE], costs[CELLS]
    targets = {
        "The whole audit over hotcoco on the same cells": (whole.seconds / cells.seconds, 1.0),
        "Its peak GB": (whole.gigabytes, 1),
        "A hundredth of the work, in seconds": (costs[SMALL].seconds, 1),
        "The same as the first audit after an install": (costs[FIRST].seconds, 3),
    }
    for name, label in ((WHOLE, "The whole audit"), (SMALL, "A hundredth of the work"), (FIRST, "The first audit")):
        if RELEASE + name in costs:
            targets[f"{label} over the release's"] = (costs[name].seconds / costs[RELEASE + name].seconds, 1)
    if TENFOLD in costs:
        targets |= {
            "`--resamples 0` over hotcoco on the same cells": (costs[BARE].seconds / cells.seconds, 1),
            "The whole audit over one pycocotools pass": (whole.seconds / costs["pycocotools, one AP"].seconds, 0.25),
            "Growth in time at ten times the work": (costs[TENFOLD].seconds / whole.seconds, 12),
            "Growth in memory": (costs[TENFOLD].gigabytes / whole.gigabytes, 12),
        }

    print("| Process | Seconds | CPU seconds | Peak GB | Of hotcoco's 18 cells |\n|---|---|---|---|---|")
    for name, cost in costs.items():
        share = cost.seconds / cells.seconds
        print(f"| {name} | {cost.seconds:.2f} | {cost.cpu_seconds:.2f} | {cost.gigabytes:.2f} | {share:.2f} |")

    with (work / "audit" / "results.csv").open(encoding="utf-8-sig") as table:
        found = {
            f"{row['slice']} {row['group']}": row["value"] for row in csv.DictReader(table) if row["metric"] == "AP"
        }
    theirs = [json.loads(cost.output.splitlines()[-1]) for name, cost in costs.items() if "coco" in name]
    difference = max(abs(float(found[cell]) - ap) for aps in theirs for cell, ap in aps.items())
    targets["Largest difference from a peer's AP"] = (difference, 1e-9)
    print("\n| Target | Measured | At most |\n|---|---|---|")
    for name, (value, limit) in targets.items():
        print(f"| {name} | {value:.3g} | {limit:g}{'' if value <= limit else ': MISSED'} |")
    return all(value <= limit for value, limit in targets.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--repeats", type=int, help="of the quick processes, whose median is shown: 7, or 3 with --quick"
    )
    parser.add_argument("--quick", action="store_true", help="only the audits beside hotcoco's cells, in two minutes")
    parser.add_argument(
        "--release", type=Path, metavar="DIR", help="another checkout, which ours must be no slower than"
    )
    args = parser.parse_args()
    if args.release and not (args.release / "pi_mmdet").is_dir():
        parser.error(f"{args.release} has no folder pi_mmdet.")
    with tempfile.TemporaryDirectory() as scratch:
        repeats = args.repeats or (3 if args.quick else 7)
        costs = time_processes(Path(scratch), repeats, not args.quick, args.release)
        return 0 if judge(costs, Path(scratch, "work")) else 1


if __name__ == "__main__":
    sys.exit(main())
