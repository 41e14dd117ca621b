"""How an audit of video grows: ten times the frames may cost at most twelve times the CPU time and the memory.

    python -m tools.benchmarks.tracks

The synthetic labels have tracks, and there are two runs, so that every track and every change is listed. The audit is
measured from loaded tables to its written folder. Start-up and compiling are left out, since they would flatter it.
"""

import argparse
import tempfile
import time
import tracemalloc
from dataclasses import replace

import numpy as np

from pi_mmdet import audit
from tools.benchmarks.calibration.track_worlds import TrackWorld
from tools.benchmarks.calibration.worlds import ATTRIBUTE

MOST_GROWTH = 12


def cost(world: TrackWorld, repeats: int) -> tuple[float, float]:
    """The least CPU seconds, and the peak of allocated megabytes."""
    labels, first = world.draw(0)
    second = replace(first, scores=first.scores * np.random.default_rng(1).uniform(0.8, 1, len(first.scores)))

    def once() -> float:
        with tempfile.TemporaryDirectory() as out:
            start = time.process_time()
            result = audit(labels, {"old": first, "new": second}, attribute=ATTRIBUTE, synthetic=True, out=out)
            assert result.tracks is not None and len(result.tracks) == 2 * sum(world.sizes)
            return time.process_time() - start

    seconds = min(once() for _ in range(repeats))
    tracemalloc.start()
    once()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--videos", type=int, default=40, help="videos of 100 frames in the smaller set")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    small = TrackWorld((6 * args.videos, 2 * args.videos), args.videos, frames=100)
    larger = {
        "more videos": replace(small, sizes=(60 * args.videos, 20 * args.videos), videos=10 * args.videos),
        "longer videos": replace(small, frames=1000),
    }
    seconds, memory = cost(small, args.repeats + 1)
    print(f"{100 * args.videos:,} frames: {seconds:.2f} s, {memory:.0f} MB")
    worst = 0.0
    for name, world in larger.items():
        own_seconds, own_memory = cost(world, args.repeats)
        growth = own_seconds / seconds, own_memory / memory
        print(f"Ten times, as {name}: {own_seconds:.2f} s ({growth[0]:.1f}x), {own_memory:.0f} MB ({growth[1]:.1f}x)")
        worst = max(worst, *growth)
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    raise SystemExit(main())
