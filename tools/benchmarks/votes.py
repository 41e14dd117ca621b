"""What a vote costs when one labeller is far ahead of the others, beside a vote at the start of a small task set.

    python tools/benchmarks/votes.py

A vote is what the store does for one request: it stores the answer, chooses the next items, and syncs the file.
"""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from pi_mmdet.annotate.server.store import VoteStore
from pi_mmdet.annotate.tasks.scheme import load_scheme

VOTES = 100


def milliseconds(store: VoteStore, voter: str) -> tuple[float, float]:
    """The median wall time and CPU time of a vote."""
    turn, wall, cpu = store.turn(voter), [], []
    for _ in range(VOTES):
        started, used = time.perf_counter(), time.process_time()
        with store.transaction():
            store.vote(voter, turn.queue[0], "LS")
            turn = store.turn(voter)
        wall.append(time.perf_counter() - started)
        cpu.append(time.process_time() - used)
    return 1000 * statistics.median(wall), 1000 * statistics.median(cpu)


def main() -> None:
    rows = []
    for items, ahead in ((200, 0), (50_000, 40_000)):
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(VoteStore(Path(folder, "votes.sqlite"), load_scheme("ls_ds"))) as store,
        ):
            store.offer([f"item{number}" for number in range(items)])
            with store.transaction():
                # Labellers work through the items in the store's own order.
                for item in store._column("SELECT item FROM items ORDER BY position LIMIT ?", ahead):
                    store.vote("ahead", item, "LS")
            rows.append((items, ahead, *milliseconds(store, "ahead")))
            if ahead:
                rows.append((items, 0, *milliseconds(store, "behind")))
    print("| Items | Votes ahead of the others | Wall, ms | CPU, ms | CPU, over the first row's |")
    print("|---:|---:|---:|---:|---:|")
    for items, ahead, wall, cpu in rows:
        print(f"| {items:,} | {ahead:,} | {wall:.1f} | {cpu:.2f} | {cpu / rows[0][3]:.1f} |")


if __name__ == "__main__":
    main()
