"""A study's results as files: the page, `results.csv`, and each table and figure for a paper."""

import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from pi_mmdet.io.spreadsheet import csv_text
from pi_mmdet.render.plotting import figure_address, figure_files
from pi_mmdet.render.table import Column, Table, TableCell, TableRow
from pi_mmdet.render.table_files import table_files
from pi_mmdet.render.templating import data_address, render
from pi_mmdet.report.words.terms import PARTIAL_LABELS
from pi_mmdet.study.planning import schema
from pi_mmdet.study.planning.plan import Plan
from pi_mmdet.study.results.cells import Cells, why_not_done
from pi_mmdet.study.results.changes import changes_table
from pi_mmdet.study.results.figures import training_curve
from pi_mmdet.study.results.folder import output_folder
from pi_mmdet.study.results.gallery import gallery
from pi_mmdet.study.results.sections import RESULT_COLUMNS, OutputSection
from pi_mmdet.study.results.tables import counts_table, scores_table

_BUILDERS: dict[type, Callable[[OutputSection, Any, Cells], None]] = {
    schema.Counts: counts_table,
    schema.Scores: scores_table,
    schema.Changes: changes_table,
    schema.TrainingCurve: training_curve,
    schema.Examples: gallery,
}


def build_sections(cells: Cells) -> list[OutputSection]:
    sections = [OutputSection(name, output) for name, output in cells.plan.design.study.outputs.items()]
    for section in sections:
        _BUILDERS[type(section.output)](section, section.output, cells)
    return sections


def write_results(sections: Sequence[OutputSection], cells: Cells) -> Path:
    """Write every output, whichever were asked for, so that the page is always the whole study. Return the page."""
    plan, folder = cells.plan, cells.plan.work_dir
    files: dict[Path, str | bytes] = {}
    pictures = {}
    for section in sections:
        if section.table:
            files |= table_files(section.table, folder / "tables")
        if section.chart:
            files |= figure_files(section.chart, folder / "figures", section.name)
            pictures[section.name] = figure_address(section.chart, crop=True)
        if section.picture:
            files[folder / "figures" / f"{section.name}.jpg"] = content = _jpeg(section.picture)
            pictures[section.name] = data_address(content, "image/jpeg")
    results = pd.DataFrame([row for section in sections for row in section.results], columns=RESULT_COLUMNS)
    results = results.astype({"step": "Int64", "people": "Int64"}).assign(synthetic=plan.synthetic)
    files[folder / "results.csv"] = csv_text(results)
    files[folder / "report.html"] = render(
        "study.html",
        folder=Path(__file__).with_name("templates"),
        synthetic=plan.synthetic,
        title=plan.design.title,
        status=status(plan),
        warnings=[*plan.warnings(plan.design.study.outputs), *cells.warnings],
        partial_labels=PARTIAL_LABELS if any(data.is_partial for data in plan.data_sets) else "",
        sections=sections,
        pictures=pictures,
        captions={section.name: plan.caption(section.output) for section in sections},
        **_provenance(plan),
    )
    output_folder(folder).write(files)
    return folder / "report.html"


def status(plan: Plan) -> str:
    jobs = plan.jobs(plan.design.study.outputs)
    done, failed = sum(job.done for job in jobs), sum(job.error is not None for job in jobs)
    if done == len(jobs):
        return f"All {done} jobs are done." if done != 1 else "Its one job is done."
    return f"{done} of {len(jobs)} jobs are done, and {failed or 'none'} failed. An empty cell says why it is empty."


def _provenance(plan: Plan) -> dict[str, Table]:
    study = plan.design.study
    layouts = [data.layout() for data in plan.data_sets]
    options: dict[str, list[Any]] = {"seeds": list(study.seeds), "resampled": [layout.unit for layout in layouts]}
    for name in ("attribute", "protocol", "resamples", "seed", "score", "iou", "max_detections"):
        options[f"audit: {name}"] = [getattr(layout.settings, name) for layout in layouts]
    settings = [(name, ", ".join(dict.fromkeys(map(str, values)))) for name, values in options.items()]
    sources = dict.fromkeys(source for data in plan.data_sets for source in data.labels.sources)
    jobs = [
        (job.name, str(job.folder.relative_to(plan.work_dir)), "done" if job.done else why_not_done(job, plan))
        for job in plan.jobs(study.outputs)
    ]
    return {
        "settings": _listing("Settings", ("Option", "Value"), settings),
        "inputs": _listing("Labels", ("File", "SHA-256"), ((Path(each.path).name, each.sha256) for each in sources)),
        "jobs": _listing("Jobs", ("Job", "Folder", "State"), jobs),
    }


def _listing(caption: str, titles: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    columns = [Column(title, numeric=False) for title in titles]
    return Table(caption.lower(), caption, columns, [TableRow([TableCell(str(text)) for text in row]) for row in rows])


def _jpeg(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=88)
    return content.getvalue()
