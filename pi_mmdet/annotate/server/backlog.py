"""What one labeller has done and has left, kept in memory so that a vote never reads every item."""

from collections.abc import Collection, Iterator


class Backlog:
    """The positions of the items that still want a vote and have none from this labeller."""

    def __init__(self, positions: Collection[int], last_position: int, done: int) -> None:
        self.done = done
        self.left = len(positions)
        self._open = bytearray(last_position + 1)
        for position in positions:
            self._open[position] = True

    def mark(self, position: int, *, is_open: bool) -> None:
        self.left += is_open - self._open[position]
        self._open[position] = is_open

    def __iter__(self) -> Iterator[int]:
        position = -1
        while (position := self._open.find(True, position + 1)) >= 0:
            yield position
