"""A labelling's quality as sentences and tables, which the terminal and the page share."""

from collections.abc import Callable

from pi_mmdet.annotate.votes.consensus import DISCARDED, UNFINISHED
from pi_mmdet.annotate.votes.progress import Progress
from pi_mmdet.annotate.votes.quality.assessment import Interval, Quality
from pi_mmdet.annotate.votes.quality.left_out import COMPARED
from pi_mmdet.core.vocabulary import ALL, NO_GROUP, UNKNOWN
from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Table, TableCell, TableRow, value_cell
from pi_mmdet.render.text import to_text, wrapped

_TERMINAL_LABELLERS = 20
_WHO = {DISCARDED: "Discarded people", UNKNOWN: "People labelled unknown"}
_ASPECTS = dict(zip(COMPARED, ("size", "occlusion", "time of day"), strict=True))
_VERDICTS = {"differs": "differs", "no_evidence": "no evidence", "too_few": "too few"}


def _counted(number: int, one: str, several: str) -> str:
    return f"{number:,} {one if number == 1 else several}"


def progress_sentence(progress: Progress) -> str:
    """What `annotate status`, `votes merge` and the page all begin with."""
    votes = _counted(progress.votes, "vote is", "votes are")
    if progress.wanted is None:
        return f"{votes} in. The files do not say how many are wanted."
    if not progress.wanted:
        return f"{votes} in, and no more are wanted. Every item has all its votes."
    sentence = (
        f"{votes} in, and {_counted(progress.wanted, 'is', 'are')} still wanted. Of {progress.items:,} items, "
        f"{_counted(progress.items - progress.waiting, 'has all its', 'have all their')} votes and "
        f"{_counted(progress.waiting, 'is', 'are')} waiting."
    )
    if progress.stranded:
        sentence += f" {_counted(progress.stranded, 'item', 'items')} cannot finish until you invite more labellers."
    return sentence


def progress_table(progress: Progress, most: int | None = None) -> Table | None:
    """Each labeller's votes, or those of the `most` who have most left. None where the wanted votes are unknown."""
    if not progress.labellers or progress.wanted is None:
        return None
    rows = []
    for labeller in sorted(progress.labellers, key=lambda labeller: -labeller.wanted):
        state = "under way" if labeller.votes else "not started"
        state = "link revoked" if labeller.link is False else state if labeller.wanted else "done"
        cells = (labeller.name, numbers.count(labeller.votes), numbers.count(labeller.wanted), state)
        rows.append(TableRow([TableCell(text) for text in cells]))
    columns = [
        Column("Labeller", numeric=False),
        Column("Votes in"),
        Column("Still wanted"),
        Column("State", numeric=False),
    ]
    caption = "Votes by labeller. Still wanted: the waiting items that they have not voted on."
    shared = sum(labeller.wanted for labeller in progress.labellers) > progress.wanted
    notes = (
        ["Several labellers could give the same vote, so that column sums to more than is wanted."] if shared else []
    )
    table = Table("progress", caption, columns, rows, notes)
    return table if most is None else table.shortened(most, "quality.html")


def progress_text(progress: Progress, most: int | None = None) -> str:
    table = progress_table(progress, most)
    return "\n\n".join([wrapped(progress_sentence(progress)), *([to_text(table)] if table else [])])


def headline(quality: Quality) -> str:
    labelled = sum(quality.consensus.values())
    grouped = labelled - sum(quality.consensus[label] for label in NO_GROUP)
    return (
        f"{labelled:,} of {quality.items:,} items have a label: {grouped:,} in a group, {quality.unanimous:,} "
        f"unanimous. {_counted(quality.unfinished, 'needs', 'need')} more votes, and "
        f"{_counted(quality.discarded, 'is', 'are')} discarded."
    )


def count_table(quality: Quality) -> Table:
    """The paper's Table 1, with extra columns for the people that it leaves out."""
    totals = quality.consensus | {DISCARDED: quality.discarded, UNFINISHED: quality.unfinished}

    def row(name: str, counts: dict[str, int], strong: bool = False) -> TableRow:
        return TableRow(
            [TableCell(name), *(TableCell(numbers.count(counts[outcome])) for outcome in totals)], strong=strong
        )

    if len(quality.subsets) > 1:
        rows = [row(name or "(not in a task set)", counts) for name, counts in quality.subsets.items()]
        rows.append(row(ALL, totals, strong=True))
    else:
        rows = [row(next(iter(quality.subsets), "") or ALL, totals)]
    where = " in synthetic images" if quality.synthetic else ""
    caption = f"People by {quality.attribute}{where}, by the {quality.rule} rule."
    note = (
        "Discarded: no label won the vote. "
        f"Unfinished: no label yet, and the item waits for a vote or has fewer than {quality.min_votes} votes."
    )
    return Table("table1", caption, [Column("Subset", numeric=False), *map(Column, totals)], rows, [note])


def agreement_table(quality: Quality) -> Table:
    def four_digits(value: float | None, *, signed: bool = False) -> str:
        return numbers.decimal(value, 4, signed=signed)

    undefined = "it needs items with two votes, and more than one label in use"
    unbounded = "it needs resamples, 10 items and some disagreement"
    rows = [
        TableRow(
            [
                TableCell(name),
                _cell(value, interval, write=four_digits, reason=undefined if value is None else unbounded),
            ]
        )
        for name, value, interval in (
            ("Fleiss' kappa", quality.fleiss_kappa, quality.fleiss_kappa_interval),
            ("Krippendorff's alpha", quality.krippendorff_alpha, quality.krippendorff_alpha_interval),
        )
    ]
    caption = (
        f"Agreement in {quality.votes:,} votes: 0 is chance and 1 is perfect. The 95% confidence intervals come from "
        "a bootstrap over items."
    )
    return Table("agreement", caption, [Column("Measure", numeric=False), Column("Value")], rows)


def labeller_table(quality: Quality, most: int | None = None) -> Table:
    """Every labeller, or the `most` who voted most."""
    shown = sorted(quality.labellers, key=lambda labeller: -labeller.votes)[:most]
    reason = "too few items shared with others"
    rows = [
        TableRow(
            [
                TableCell(labeller.name),
                TableCell(numbers.count(labeller.votes)),
                _cell(labeller.agreement, labeller.agreement_interval, reason=reason),
                _cell(labeller.lean, labeller.lean_interval, signed=True, reason=reason),
                _cell(labeller.unknown_lean, labeller.unknown_lean_interval, signed=True, reason=reason),
            ]
        )
        for labeller in shown
    ]
    titles = ("Votes", "Agrees", f"{quality.lean_towards} lean", "Unknown lean")
    caption = (
        "Each labeller compared with the others on the same items, in percentage points. A lean is how much more "
        f"often they gave that label. The {quality.lean_towards} lean counts only votes for a group."
    )
    hidden = len(quality.labellers) - len(shown)
    notes = (
        ["About one confidence interval in 20 excludes 0 by chance."]
        if any(each.lean_interval for each in shown)
        else []
    )
    notes += [f"{hidden:,} more labellers are in quality.html."] if hidden else []
    return Table("labellers", caption, [Column("Labeller", numeric=False), *map(Column, titles)], rows, notes)


def left_out_table(quality: Quality) -> Table:
    rows = [
        TableRow(
            [
                TableCell(contrast.trait),
                TableCell(numbers.count(contrast.people)),
                value_cell(contrast.share),
                value_cell(contrast.grouped_share),
                value_cell(contrast.difference, contrast.low, contrast.high, signed=True),
                TableCell(_VERDICTS[contrast.verdict]),
            ],
            section=_WHO[contrast.who],
        )
        for contrast in quality.left_out
    ]
    columns = [Column("Trait", numeric=False), *map(Column, ("People", "Of them", "Of the grouped", "Difference"))]
    caption = (
        "The percentage of people with each trait. The verdicts are corrected for the number of rows, and the 95% "
        "confidence intervals are not."
    )
    return Table("left_out", caption, [*columns, Column("Verdict", numeric=False)], rows, section_title="Who")


def left_out_sentences(quality: Quality) -> list[str]:
    """Whether the discarded and the unknown differ from the people in a group, and what could not be tested."""
    sentences = []
    for who, people in ((DISCARDED, quality.discarded), (UNKNOWN, quality.consensus[UNKNOWN])):
        contrasts = [contrast for contrast in quality.left_out if contrast.who == who]
        if not contrasts:
            if people:
                sentences.append(f"{_WHO[who]} ({people:,}): comparing them needs their boxes, and people in a group.")
            continue
        findings: dict[str, list[str]] = {}
        for aspect, word in _ASPECTS.items():
            verdicts = {contrast.verdict for contrast in contrasts if contrast.aspect == aspect}
            findings.setdefault(next((v for v in _VERDICTS if v in verdicts), "absent"), []).append(word)
        phrases = {
            "differs": "they differ from the people in a group in {}",
            "no_evidence": "no evidence of a difference in {}",
            "too_few": "too few to compare in {}",
            "absent": "no record of {}",
        }
        parts = [phrase.format(", ".join(findings[key])) for key, phrase in phrases.items() if key in findings]
        warning = ""
        if differing := [contrast for contrast in contrasts if contrast.verdict == "differs"]:
            most = max(differing, key=lambda contrast: abs(contrast.difference))
            warning = (
                f" The widest gap is {most.trait}: {numbers.points(most.share)}% against "
                f"{numbers.points(most.grouped_share)}%. An audit of the groups says less about people like them."
            )
        sentences.append(f"{_WHO[who]} ({people:,}): {'; '.join(parts)}.{warning}")
    return sentences or ["Nobody was discarded or labelled unknown."]


def terminal_text(quality: Quality) -> str:
    tables = (count_table(quality), agreement_table(quality), labeller_table(quality, _TERMINAL_LABELLERS))
    progress = progress_text(quality.progress, _TERMINAL_LABELLERS)
    return "\n\n".join(
        [progress, wrapped(headline(quality)), *map(to_text, tables), *map(wrapped, left_out_sentences(quality))]
    )


def _cell(
    value: float | None,
    interval: Interval,
    *,
    reason: str,
    signed: bool = False,
    write: Callable[..., str] = numbers.points,
) -> TableCell:
    low, high = interval or (None, None)
    return value_cell(value, low, high, signed=signed, write=write, reason=reason)
