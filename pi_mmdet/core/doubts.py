"""Doubts about an input that could move a result. Each stops a command until the user says which reading holds."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.notes import Note

CROWDS_ARE_PEOPLE = "crowds-are-people"
CROWDS_ARE_CROWDS = "crowds-are-crowds"
CLASSES_ARE_RIGHT = "classes-are-right"
REPEATS_ARE_REAL = "repeats-are-real"
BOXES_ARE_RIGHT = "boxes-are-right"
NOBODY_IS_MISSING = "nobody-is-missing"
SAME_MODEL = "same-model"
SOME_GO_UNLABELLED = "some-go-unlabelled"
UNREAD_VOTES_ARE_VOID = "unread-votes-are-void"
LAST_VOTE_COUNTS = "last-vote-counts"
ITEMS_ARE_PEOPLE = "items-are-people"
EARLY_LABELS_WILL_DO = "early-labels-will-do"
FEW_VOTES_WILL_DO = "few-votes-will-do"
#: The `Note.topic` of a doubt that was let through as a warning, and that keeps gates from passing.
UNSETTLED = "unsettled doubt"
#: What each value of `--assume` says.
ASSUMPTIONS = {
    CROWDS_ARE_PEOPLE: "each box of a person class that is marked as a crowd is one person",
    CROWDS_ARE_CROWDS: "the labels' crowd and ignore flags are meant as they are",
    CLASSES_ARE_RIGHT: "the classes that are left out are not to be counted",
    REPEATS_ARE_REAL: "labels that seem to be there twice should each count",
    BOXES_ARE_RIGHT: "the labels' boxes are right as they are read",
    NOBODY_IS_MISSING: "the images and shapes that give no box hold nobody who should count",
    "all-images-ran": "the model ran on every labelled image, and found nothing where its file has nothing",
    "image-numbers-are-right": "the detections number the images as the labels do",
    "last-number-is-score": "each line of the detections ends in a score",
    "no-digits-are-lost": "numbers such as 1.5E+18 are as exact as they need to be",
    "rows-are-right": "a group table's rows that match a person name the right one, and the others can be left out",
    "tones-are-per-image": "a table's skin tone holds for everyone in the image",
    "fully-visible": "people with no `vis_ratio` are fully visible",
    "detector-is-poor": "boxes that barely fit the labels are the detector's own",
    SOME_GO_UNLABELLED: "those people can be left without a group",
    UNREAD_VOTES_ARE_VOID: "the votes that cannot be read can be left out",
    LAST_VOTE_COUNTS: "votes under one name on one item are one person's, of which the last counts",
    ITEMS_ARE_PEOPLE: "items that nearly match are different people",
    EARLY_LABELS_WILL_DO: "labels that may still change will do for now",
    FEW_VOTES_WILL_DO: "Dawid-Skene is to judge voters by the few votes that they have",
    SAME_MODEL: "it is the model that the fix was made for",
}


@dataclass(frozen=True, init=False)
class Doubt(Note):
    """A note that `settle` stops at. Its text names the cause, and the fix if the assumption does not hold."""

    assumption: str = ""

    def __init__(self, text: str, assumption: str) -> None:
        super().__init__(text, "warning")
        object.__setattr__(self, "assumption", assumption)


def checked_assumptions(names: str | Iterable[str] | None) -> frozenset[str]:
    """The names in a list, or in one string with commas between."""
    listed = ",".join([names] if isinstance(names, str) else map(str, names or ())).split(",")
    found = frozenset(filter(None, (name.strip().lower().replace("_", "-") for name in listed)))
    if unknown := found - ASSUMPTIONS.keys():
        raise InputError(f"--assume {min(unknown)!r} is unknown. Use any of: {', '.join(ASSUMPTIONS)}.")
    if {CROWDS_ARE_PEOPLE, CROWDS_ARE_CROWDS} <= found:
        raise InputError(f"--assume has both {CROWDS_ARE_PEOPLE} and {CROWDS_ARE_CROWDS}. Keep one.")
    return found


def answered(notes: Iterable[Note], assumed: Collection[str]) -> list[Note]:
    """The notes, with a plain one in place of each doubt that is assumed away."""
    return [
        Note(f"{note.text} As --assume {note.assumption} says, {ASSUMPTIONS[note.assumption]}.")
        if isinstance(note, Doubt) and note.assumption in assumed
        else note
        for note in notes
    ]


def settle(notes: Iterable[Note], assumed: Collection[str]) -> list[Note]:
    """As `answered`, but any doubts that remain are raised, all in one `InputError`."""
    notes = answered(notes, assumed)
    if doubts := [note for note in notes if isinstance(note, Doubt)]:
        texts = (f"{each.text} If {ASSUMPTIONS[each.assumption]}, pass --assume {each.assumption}." for each in doubts)
        raise InputError(" ".join(texts))
    return notes
