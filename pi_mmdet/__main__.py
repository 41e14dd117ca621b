"""`pi-mmdet` as a process of its own. A program that calls `cli.main` gets none of these settings."""

import atexit
import gc
import os
import sys

from pi_mmdet.cli import main


def run() -> int:
    if sys.argv[1:2] == ["audit"]:
        runs_model = any(word.startswith("--mod") for word in sys.argv)
        # Searching pandas' objects for cycles, as they load and again at exit, takes half a second. But a model's
        # tensors may lie in cycles, and must not wait as long.
        gc.set_threshold(50_000 if runs_model else 1_000_000)
        atexit.register(gc.freeze)
        if not runs_model:
            # The audit has threads of its own, and OpenBLAS's idle ones spin on the same cores.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return main()


if __name__ == "__main__":
    raise SystemExit(run())
