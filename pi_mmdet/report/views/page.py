"""An audit as one offline page."""

from dataclasses import asdict
from pathlib import Path

from pi_mmdet.core.metrics import AR, shown_in
from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render.templating import render
from pi_mmdet.report.evidence import gap_that_matters, primary_verdicts
from pi_mmdet.report.figures import curves
from pi_mmdet.report.figures.error_split import ERROR_COLOURS, error_bars
from pi_mmdet.report.figures.gaps import AuditForests
from pi_mmdet.report.gallery.filters import GalleryFilters
from pi_mmdet.report.gallery.pictures import PictureGallery
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.tables.findings import findings_table, pairs_table
from pi_mmdet.report.tables.metrics import AuditTables
from pi_mmdet.report.views.summary import named
from pi_mmdet.report.words import terms as wording
from pi_mmdet.report.words.answers import QUESTIONS, FirstScreen
from pi_mmdet.report.words.headline import statements, title_and_lead
from pi_mmdet.report.words.limits import limits
from pi_mmdet.report.words.names import DisplayNames
from pi_mmdet.report.words.next_steps import next_steps, placeholders

# These keep the page to a few megabytes, however many groups, slices and runs there are.
_LIMITS = {"rows": 300, "sentences": 60, "strata": 20, "groups": 12}
_MOST_FINDINGS = 30


def page_html(result: Result, gallery: PictureGallery | None) -> str:
    lookup = Lookup(result.results)
    bars = error_bars(result, lookup)
    screen, steps = FirstScreen(result, lookup), next_steps(result, lookup)
    return render(
        "audit.html",
        folder=Path(__file__).with_name("templates"),
        result=result,
        headline=title_and_lead(result, screen),
        statements=statements,
        screen=screen,
        questions=QUESTIONS,
        lookup=lookup,
        names=DisplayNames.of(result),
        steps=steps,
        placeholders=placeholders(result, steps),
        limits=limits(result),
        gap_that_matters=gap_that_matters(result.settings),
        filters=GalleryFilters(result, lookup),
        settings=result.settings,
        synthetic=result.settings.synthetic,
        words=wording,
        shown_in=shown_in,
        tables=AuditTables(result, lookup),
        forests=AuditForests(result, lookup),
        metrics=lookup.metrics,
        most=_LIMITS,
        findings=findings_table(result, _MOST_FINDINGS),
        pairs=pairs_table(result),
        lacking=list(dict.fromkeys(stratum for each in result.adjustments for stratum in each.lacking)),
        bars=bars,
        bar_colours=ERROR_COLOURS,
        charts=curves.panels(result),
        styles=curves.drawn_groups(result),
        small_groups={bar.group for bar in bars if bar.too_few},
        gallery=gallery,
        everyone=lookup.row(result.runs[0], ALL, AR),
        unsaid=[verdict for verdict in primary_verdicts(result) if verdict.sentence not in result.headline],
        slice_gaps=[verdict for verdict in result.verdicts if verdict.slice != ALL and verdict.status == "gap"],
        said=lambda finding: named(result, finding.run, finding.sentence),
        setting_values={name: _written(value) for name, value in asdict(result.settings).items()},
    )


def _written(setting: object) -> str:
    if isinstance(setting, tuple):
        return ", ".join(setting) or "none"
    if isinstance(setting, bool):
        return "yes" if setting else "no"
    return "none" if setting is None else str(setting)
