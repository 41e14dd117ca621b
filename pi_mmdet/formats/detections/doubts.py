"""The doubts that a poor model would raise too. They cannot stop an audit, so they keep its gates from passing."""

from collections.abc import Collection, Iterable

from pi_mmdet.core.doubts import ASSUMPTIONS, UNSETTLED, Doubt, answered, settle
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Detections, Note

POOR = "detector-is-poor"


class WeakDoubt(Doubt):
    """A sign of a mistake in the file that is also a sign of a poor model."""

    def __init__(self, text: str, assumption: str = POOR) -> None:
        super().__init__(text, assumption)


def settled(notes: Iterable[Note], assumed: Collection[str], *, never_stop: bool = False) -> list[Note]:
    """As `settle`, but weak doubts, and with `never_stop` all of them, become warnings with the topic `UNSETTLED`."""
    kept = []
    for note in answered(notes, assumed):
        if isinstance(note, Doubt) and (never_stop or isinstance(note, WeakDoubt)):
            way_out = f"No gate passes until --assume {note.assumption} says that {ASSUMPTIONS[note.assumption]}."
            note = Note(f"{note.text} {way_out}", "warning", topic=UNSETTLED)
        kept.append(note)
    return settle(kept, assumed)


def refuse_to_pass(runs: Iterable[Detections]) -> None:
    """Call this where an audit's gates would pass."""
    if doubts := [note.text for run in runs for note in run.notes if note.topic == UNSETTLED]:
        raise InputError(" ".join(doubts))
