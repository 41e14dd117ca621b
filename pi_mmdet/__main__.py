"""`pi-mmdet` as a process of its own. A program that calls `cli.main` gets none of these settings."""

import atexit
import gc
import sys

from pi_mmdet.cli import main


def run() -> int:
    if sys.argv[1:2] == ["audit"]:
        # Searching numba's and pandas' objects for cycles, as they load and again at exit, takes over half a second.
        # A model's tensors may lie in cycles, and must not wait as long.
        gc.set_threshold(50_000 if any(word.startswith("--mod") for word in sys.argv) else 1_000_000)
        atexit.register(gc.freeze)
    return main()


if __name__ == "__main__":
    raise SystemExit(run())
