"""An audit as one offline page: the first screen, and then `_sections`."""

from dataclasses import asdict
from pathlib import Path

from pi_mmdet.core.metrics import AR, NEVER_FOUND, TRACK_CURVES, shown_in
from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render.templating import render
from pi_mmdet.report import evidence
from pi_mmdet.report.figures import curves
from pi_mmdet.report.figures.error_split import ERROR_COLOURS, error_bars
from pi_mmdet.report.figures.gaps import AuditForests
from pi_mmdet.report.gallery.filters import GalleryFilters
from pi_mmdet.report.gallery.pictures import PictureGallery
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.tables import changes as change_tables
from pi_mmdet.report.tables.findings import findings_table, pairs_table
from pi_mmdet.report.tables.metrics import AuditTables
from pi_mmdet.report.tables.second_look import found_as_table
from pi_mmdet.report.tables.summary import groups_table
from pi_mmdet.report.tables.tracks import track_tables
from pi_mmdet.report.words import changes, headline, second_look, terms, tracks
from pi_mmdet.report.words.answers import QUESTIONS, FirstScreen
from pi_mmdet.report.words.brief import overall_changes
from pi_mmdet.report.words.limits import limits
from pi_mmdet.report.words.next_steps import Step, next_steps, placeholders

# These keep the page to a few megabytes, however many groups, slices and runs there are.
_MOST = {"rows": 300, "sentences": 60, "strata": 20, "groups": 12, "findings": 30}


def _sections(result: Result, steps: list[Step], gallery: PictureGallery | None) -> dict[str, str]:
    """The title of each section that this audit has, by its id. Its template is `templates/sections/ID.html`."""
    settings, has_gaps = result.settings, len(result.groups) > 1
    is_partial, is_adjusted = settings.partial_labels, bool(settings.adjust)
    measures = "The adjusted gap" if is_partial else "Raw, balanced, adjusted" if is_adjusted else "Raw and balanced"
    sections = [
        ("next", "What to try next", steps),
        ("about", "Model and data", result.about),
        ("people", "Who was counted", True),
        ("paper", "Average precision", not is_partial),
        ("slices", "The gap by slice", has_gaps and len(result.slices) > 1),
        ("gaps", measures, has_gaps and (is_adjusted or not is_partial)),
        ("pairs", "Other pairs of groups", len(result.pairs)),
        ("curves", "Recall" if is_partial else "Precision and recall", True),
        ("misses", "Misses", True),
        ("tracks", "People through time", (result.results["metric"] == NEVER_FOUND).any()),
        ("errors", "Kinds of error", True),
        ("confounders", "Confounders", len(result.confounders)),
        ("models", "Models compared", len(result.runs) > 1),
        ("builds", "From build to build", len(result.successive)),
        ("changed", "Who changed", result.turnover),
        ("labels", "The model or the label?", result.found_as or result.unlabelled_counts),
        ("gallery", "Gallery", gallery),
        ("method", "Method and limits", True),
        ("inputs", "Settings and inputs", True),
    ]
    return {name: title for name, title, is_shown in sections if is_shown}


def page_html(result: Result, gallery: PictureGallery | None) -> str:
    lookup = Lookup(result)
    bars, screen, steps = error_bars(result, lookup), FirstScreen(result, lookup), next_steps(result, lookup)
    return render(
        "audit.html",
        folder=Path(__file__).with_name("templates"),
        sections=_sections(result, steps, gallery),
        result=result,
        settings=result.settings,
        synthetic=result.settings.synthetic,
        names=result.names,
        has_gaps=len(result.groups) > 1,
        lookup=lookup,
        most=_MOST,
        words=terms,
        evidence=evidence,
        title=headline.title(result),
        paragraphs=headline.paragraphs(result),
        screen=screen,
        questions=QUESTIONS,
        steps=steps,
        placeholders=placeholders(result, steps),
        overall_changes=overall_changes(result),
        limits=limits(result),
        shown_in=shown_in,
        tables=AuditTables(result, lookup),
        forests=AuditForests(result, lookup),
        groups=groups_table(result, lookup, screen.runs, _MOST["groups"]),
        findings=findings_table(result, _MOST["findings"]),
        pairs=pairs_table(result),
        bars=bars,
        bar_colours=ERROR_COLOURS,
        charts=curves.panels(result),
        styles=curves.drawn_groups(result),
        small_groups={bar.group for bar in bars if bar.too_few},
        track_curves=TRACK_CURVES,
        track_words=tracks,
        track_tables=track_tables(result, lookup),
        change_words=changes,
        change_tables=change_tables,
        build_charts=_build_charts(result, lookup),
        label_words=second_look,
        found_as=found_as_table(result, lookup),
        gallery=gallery,
        filters=GalleryFilters(result, lookup),
        everyone=lookup.row(result.runs[0], ALL, AR),
        lacking=list(dict.fromkeys(stratum for each in result.adjustments for stratum in each.lacking)),
        slice_gaps=[verdict for verdict in result.verdicts if verdict.slice != ALL and verdict.status == "gap"],
        setting_values={name: _written(value) for name, value in asdict(result.settings).items()},
    )


def _build_charts(result: Result, lookup: Lookup) -> list[tuple[str, str]]:
    """Each chart's title and address. Only a run of builds pays for importing matplotlib."""
    if result.successive.empty:
        return []
    from pi_mmdet.render.plotting import figure_address
    from pi_mmdet.report.figures.builds import build_figures

    return [(title, figure_address(figure, crop=True)) for _, title, figure in build_figures(result, lookup)]


def _written(setting: object) -> str:
    if isinstance(setting, tuple):
        return ", ".join(map(str, setting)) or "none"
    if isinstance(setting, bool):
        return "yes" if setting else "no"
    return "none" if setting is None else str(setting)
