"""Time and memory of each label reader at one size and at ten times that size, beside the COCO reader.

    python tools/benchmarks/readers.py [--images 500] [--repeats 3]

The labels are the synthetic scene of the tests. Time is the least CPU time of the repeats, and memory is the peak that
tracemalloc sees in another run. The exit status is 1 if a reader grows by more than twelve times.
"""

import argparse
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from pi_mmdet.formats import load_labels

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.formats.scene import WRITERS, Scene, coco

GROWTH, MOST_GROWTH = 10, 12


def seconds(labels: Path, images: Path, runs: int) -> float:
    started = time.process_time()
    for _ in range(runs):
        load_labels(labels, images=images)
    return (time.process_time() - started) / runs


def peak_megabytes(labels: Path, images: Path) -> float:
    tracemalloc.start()
    load_labels(labels, images=images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=500, help="the smaller size")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    scenes = [Scene(images=options.images * factor) for factor in (1, GROWTH)]
    print(f"{len(scenes[0].rows):,} and {len(scenes[1].rows):,} synthetic people")
    print(f"{'format':12} {'seconds':>8} {'growth':>7} {'MB':>7} {'growth':>7}")
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, size) for size in ("small", "large")]
        images = [scene.write_images(folder / "images") for scene, folder in zip(scenes, folders, strict=True)]
        for name, writer in {"coco": coco, **WRITERS}.items():
            small, large = zip(map(writer, scenes, folders), images, strict=True)
            # Both sizes are timed in turn and for equally long, so that other load affects them alike.
            times = [(seconds(*small, GROWTH), seconds(*large, 1)) for _ in range(options.repeats)]
            short, long = map(min, zip(*times, strict=True))
            low, high = peak_megabytes(*small), peak_megabytes(*large)
            print(f"{name:12} {long:8.2f} {long / short:7.1f} {high:7.1f} {high / low:7.1f}", flush=True)
            worst = max(worst, long / short, high / low)
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
