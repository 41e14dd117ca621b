"""Time and memory of the detection readers, and of labels in memory, at one size and at ten times that size.

    python tools/benchmarks/detection_readers.py [--images 200] [--repeats 3]

The method is that of readers.py. The checks against the labels are left out: they sample a fixed number of images,
and would hide a reader's growth.
"""

import argparse
import json
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pi_mmdet.formats import load_labels
from pi_mmdet.formats.readers.detections.detection_files import read_detection_source
from pi_mmdet.formats.readers.shared import in_memory

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.formats import test_detection_formats as files
from tests.formats.test_in_memory import as_frames, as_lists

GROWTH, MOST_GROWTH = 10, 12


def readers(images: int, folder: Path) -> dict[str, Callable[[], Any]]:
    def save(name: str, content: Any) -> Path:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return folder / name

    street = files.video(0, images)
    paths = {
        "coco": save("results.json", street.results()),
        **{name: files.text_folder(street, files.LINES[name], save, name) for name in ("pose", "score second")},
        "mot": save("det.txt", files.mot_text(street)),
        "inferencer": files.inferencer_folder(street, save),
        "csv": save("rows.csv", files.table(street).to_csv()),
    }
    found: dict[str, Callable[[], Any]] = {name: partial(read_detection_source, path) for name, path in paths.items()}
    for name, (labels, detections) in {"arrays": as_lists(street, np.array), "frame": as_frames(street)}.items():
        found[f"{name} labels"] = partial(load_labels, labels, classes=["5"])
        found[name] = partial(in_memory.read_detections, detections, load_labels(labels, classes=["5"]))
    return found


def seconds(read: Callable[[], Any], runs: int) -> float:
    started = time.process_time()
    for _ in range(runs):
        read()
    return (time.process_time() - started) / runs


def peak_megabytes(read: Callable[[], Any]) -> float:
    tracemalloc.start()
    read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=200, help="the smaller size")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"{'format':14} {'seconds':>8} {'growth':>7} {'MB':>7} {'growth':>7}")
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (readers(options.images * factor, Path(scratch, str(factor))) for factor in (1, GROWTH))
        for name in small:
            times = [(seconds(small[name], GROWTH), seconds(large[name], 1)) for _ in range(options.repeats)]
            short, long = map(min, zip(*times, strict=True))
            low, high = peak_megabytes(small[name]), peak_megabytes(large[name])
            print(f"{name:14} {long:8.2f} {long / short:7.1f} {high:7.1f} {high / low:7.1f}", flush=True)
            worst = max(worst, long / short, high / low)
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
