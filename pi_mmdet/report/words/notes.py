"""What the labels and the settings may hide, as notes for the user."""

from pi_mmdet.core.metrics import MISS_RATE_AT_BASELINE_FPPI, MISS_RATE_AT_FPPI
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.tables import Note
from pi_mmdet.grouping.plan import FEWEST_PEOPLE
from pi_mmdet.measures.analysis.blind_spots import BlindSpots
from pi_mmdet.measures.analysis.discovery import Search


def run_notes(run: str, spots: BlindSpots, settings: Settings) -> list[Note]:
    notes = []
    beyond = f"{spots.beyond_cap:,} detections are beyond the best {settings.max_detections:,} of their image"
    if spots.found_beyond_cap:
        text = (
            f"{beyond}, and they find {spots.found_beyond_cap:,} people whom the paper's AP therefore counts as "
            "missed. Raise --max-detections to count them. Every other measure reads all detections."
        )
        notes.append(Note(f"{run}: {text}", "warning"))
    elif spots.beyond_cap:
        notes.append(Note(f"{run}: {beyond}, so the paper's AP leaves them out. None of them finds a person."))
    if spots.fppi_unreached:
        text = f"false positives never exceed {settings.fppi:g} per image, so {MISS_RATE_AT_FPPI} uses every detection."
        notes.append(Note(f"{run}: {text}", topic=MISS_RATE_AT_FPPI))
    if spots.baseline_fppi_unreached:
        text = (
            f"even with every detection it has fewer false positives than the first run, so "
            f"{MISS_RATE_AT_BASELINE_FPPI} may be too high. Save its detections down to a lower score."
        )
        notes.append(Note(f"{run}: {text}", topic=MISS_RATE_AT_BASELINE_FPPI))
    if spots.all_below_threshold:
        text = f"no score reaches {settings.score:g}, so everyone is a miss at the operating point. Lower --score."
        notes.append(Note(f"{run}: {text}", "warning"))
    if unknown := spots.unknown_missed_more:
        text = (
            f"the {unknown.count:,} people whose {settings.attribute} is labelled unknown are missed more often than "
            f"the people in groups: {unknown.miss_rate:.1%} against {unknown.labelled_miss_rate:.1%}. If more of them "
            "belong to one group, the true gap may be larger than the one measured."
        )
        notes.append(Note(f"{run}: {text}", "warning"))
    return notes


def search_note(run: str, search: Search) -> Note:
    if not search.tried:
        text = (
            f"--discover had no slice to try: none has {FEWEST_PEOPLE} people of each group. Add attributes or people."
        )
        return Note(f"{run}: {text}", "warning")
    slices = len({(row.slice, row.group) for row in search.findings})
    outcome = f"{slices} of them" if slices else "none of them"
    return Note(f"{run}: --discover tried {search.tried:,} slices, and shows a wider gap than elsewhere in {outcome}.")
