"""An audit's tables and figures as files for a paper."""

import io
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from pi_mmdet.core.metrics import overall_metric
from pi_mmdet.core.result import Result
from pi_mmdet.render.plotting import FIGURE_FORMATS, figure_files, plain_label
from pi_mmdet.render.table import Table
from pi_mmdet.render.table_files import TABLE_FORMATS, table_files
from pi_mmdet.report.figures import curves
from pi_mmdet.report.figures.bar_figures import error_figure, forest_figure
from pi_mmdet.report.figures.builds import build_figures
from pi_mmdet.report.figures.curve_figures import panel_figure
from pi_mmdet.report.figures.error_split import error_bars
from pi_mmdet.report.figures.forest import Forest
from pi_mmdet.report.figures.gaps import AuditForests
from pi_mmdet.report.gallery.pictures import PictureGallery, contact_sheet
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.tables.changes import builds_table, turnover_table
from pi_mmdet.report.tables.metrics import AuditTables
from pi_mmdet.report.tables.second_look import found_as_table
from pi_mmdet.report.tables.tracks import track_tables
from pi_mmdet.report.words.brief import gate_sentences
from pi_mmdet.report.words.terms import primary_name, titled

_FOREST_TITLES = {
    "verdict": "The gap in {primary}",
    "gap_by_slice": "The gap in {primary}, by slice",
    "raw_balanced_adjusted": "The gap in {overall}, measured in each way",
    "miss_rate_gaps": "The gap in miss rate",
    "model_changes": "The change from the first model",
}


def export_files(
    result: Result, gallery: PictureGallery | None, folder: Path, formats: Collection[str]
) -> dict[Path, str | bytes]:
    """Every table and figure that the audit has, in the chosen formats, ready for `atomic.write_files`."""
    lookup = Lookup(result)
    forests = AuditForests(result, lookup).every_forest()
    tables = AuditTables(result, lookup).every_table() + [_forest_table(result, forest) for forest in forests]
    tables += track_tables(result, lookup).values()
    tables += filter(None, [turnover_table(result), builds_table(result, lookup), found_as_table(result, lookup)])
    files: dict[Path, str | bytes] = {}
    for table in tables:
        files |= table_files(table, folder, [suffix for suffix in TABLE_FORMATS if suffix in formats])
    if figure_formats := [suffix for suffix in FIGURE_FORMATS if suffix in formats]:
        for name, figure in _figures(result, lookup, forests):
            files |= figure_files(figure, folder, name, figure_formats)
    if "png" in formats and gallery is not None and gallery.pictures:
        sheet = io.BytesIO()
        contact_sheet(gallery).save(sheet, "PNG")
        files[folder / "gallery.png"] = sheet.getvalue()
    return files


def _forest_table(result: Result, forest: Forest) -> Table:
    """The verdict's table may be pasted alone, so it must not read as an all-clear beside a finding or a gate."""
    table = forest.table()
    if forest.name != "verdict":
        return table
    notes = gate_sentences(result)
    if count := len(result.findings):
        notes.append(f"The audit also has {count:,} finding{'s' if count > 1 else ''}, in the table of findings.")
    return replace(table, notes=[*table.notes, *notes])


def _figures(result: Result, lookup: Lookup, forests: list[Forest]) -> Iterator[tuple[str, Figure]]:
    names = {"primary": primary_name(result), "overall": overall_metric(result.settings)}
    for forest in forests:
        yield forest.name, forest_figure(forest, titled(result, _FOREST_TITLES[forest.name].format(**names)))
    if bars := error_bars(result, lookup):
        yield "errors", error_figure(bars, titled(result, "The outcome for each group's people"))
    for name, title, figure in build_figures(result, lookup):
        figure.axes[0].set_title(titled(result, title), fontweight="bold", fontsize=9.5, loc="left")
        yield name, figure
    styles = curves.drawn_groups(result)
    for panel in curves.panels(result):
        name, title = panel.curve, titled(result, panel.kind.title)
        if len(result.runs) > 1:
            # A run's name may hold anything, so its files take its number.
            name, title = f"{name}_run{result.runs.index(panel.run) + 1}", f"{title}\n{plain_label(panel.run)}"
        yield name, panel_figure(panel, styles, title, result.names.group)
