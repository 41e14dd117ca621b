"""The few sentences that stand for an audit in a terminal, a notebook or summary.md."""

from pi_mmdet.core.metrics import FPPI, MISS_RATE, MISS_RATE_AT_BASELINE_FPPI
from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.report.evidence import misses_most_people
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.changes import slide_sentences, turnover_sentences
from pi_mmdet.report.words.headline import MOST_MISSED, paragraphs
from pi_mmdet.report.words.terms import cautions, of_run, resampling
from pi_mmdet.report.words.tracks import track_sentences

# More sentences of one kind would push the verdict off the screen. They are all on the page.
_MOST_SENTENCES = 4


def opening(result: Result) -> list[list[str]]:
    """The verdict's paragraphs. A model that finds nobody has no gap either, so its misses come first."""
    before = cautions(result) + ([MOST_MISSED] if misses_most_people(result) else [])
    after = resampling(result.settings, result.resampled) if result.resampled.is_clustered else ""
    return [*([text] for text in before), *paragraphs(result), *([[after]] if after else [])]


def gate_sentences(result: Result) -> list[str]:
    """Those that did not pass come first."""
    gates = sorted(result.gates, key=lambda gate: gate.outcome == "passed")
    return [of_run(result, gate.run, gate.sentence) for gate in gates]


def explanations(result: Result) -> list[str]:
    changes = sorted(result.changes, key=lambda change: not change.levelled_down)
    adjustments = sorted(result.adjustments, key=lambda adjustment: adjustment.share_explained is None)
    return [
        *(of_run(result, threshold.run, threshold.sentence) for threshold in result.thresholds),
        *_first([of_run(result, item.run, item.sentence) for item in adjustments], "adjusted gaps"),
        *track_sentences(result),
        *_first(overall_changes(result), "models"),
        *turnover_sentences(result),
        *_first(slide_sentences(result), "slow changes"),
        *_first([change.sentence for change in changes], "changes"),
    ]


def overall_changes(result: Result) -> list[str]:
    """Each later run's change in everyone's miss rate, which false positives may have bought."""
    changes, baseline, sentences = Lookup(result, "comparisons"), result.runs[0], []

    def change(run: str, metric: str, unit: str) -> str:
        cell = changes.cell(run, ALL, metric)
        interval = f" (95% confidence interval {' to '.join(cell.interval)})" if cell.interval else ""
        return "" if cell.undefined else f"{cell.text}{unit}{interval}"

    for run in result.runs[1:]:
        parts = {
            f"From {baseline} to {run}, everyone's miss rate": change(run, MISS_RATE, " points"),
            f"At the false positives per image of {baseline}, it": change(run, MISS_RATE_AT_BASELINE_FPPI, " points"),
            "The number of false positives per image": change(run, FPPI, ""),
        }
        sentences.append(" ".join(f"{subject} changes by {amount}." for subject, amount in parts.items() if amount))
    return list(filter(None, sentences))


def _first(sentences: list[str], kind: str) -> list[str]:
    rest = len(sentences) - _MOST_SENTENCES
    return sentences if rest <= 1 else [*sentences[:_MOST_SENTENCES], f"{rest} more {kind} are in the report."]
