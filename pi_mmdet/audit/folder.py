"""Writes an audit's folder, and removes an earlier audit's files so that nobody takes them for part of this one."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from pi_mmdet.audit.file import audit_text, read_audit
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.listed import LISTED_COLUMNS
from pi_mmdet.core.result import Result
from pi_mmdet.core.settings import Settings
from pi_mmdet.formats.about import read_about
from pi_mmdet.io.atomic import as_bytes
from pi_mmdet.io.outputs import OutputFolder
from pi_mmdet.io.raw_file import PathLike
from pi_mmdet.report.tables.findings import findings_frame
from pi_mmdet.report.views.markdown import summary_markdown

AUDIT_FILE = "audit.json"
PAGE_FILE = "report.html"
SUMMARY_FILE = "summary.md"
EXPORT_FOLDER = "export"
#: `redraw` leaves these as they are.
_DATA_FILES = (
    AUDIT_FILE,
    *(f"{name}.csv" for name in ("results", "comparisons", "successive", "findings", "pairs", *LISTED_COLUMNS)),
)


@dataclass(frozen=True)
class Redrawn:
    """What `redraw` wrote, and why any image is not in the gallery."""

    page: Path
    exported: list[Path]
    problems: list[str]


def check_audit_folder(folder: PathLike, settings: Settings, inputs: Collection[PathLike]) -> None:
    """Refuse a folder before the audit runs, for the files that every audit with these settings writes."""
    names = [AUDIT_FILE, "results.csv", PAGE_FILE, SUMMARY_FILE, *(f"{name}.csv" for name in settings.listed)]
    OutputFolder(Path(folder), "audit", inputs).check(names)


def write_audit(result: Result, out_dir: str | Path) -> Path:
    """Write `audit.json`, `results.csv`, `report.html`, `summary.md` and the other tables: all, or none.

    `comparisons.csv`, `successive.csv`, `findings.csv` and `pairs.csv` are written where they have a row.

    Returns:
        The page's path.
    """
    from pi_mmdet.io.spreadsheet import csv_text
    from pi_mmdet.report.gallery.pictures import build_gallery
    from pi_mmdet.report.views.page import page_html

    folder, audit = Path(out_dir), audit_text(result)
    files: dict[Path, str | bytes] = {
        folder / AUDIT_FILE: audit,
        folder / "results.csv": csv_text(result.results),
        folder / PAGE_FILE: page_html(result, build_gallery(result)),
        folder / SUMMARY_FILE: summary_markdown(result),
    }
    tables = {"comparisons": result.comparisons, "findings": findings_frame(result), "pairs": result.pairs}
    tables["successive"] = result.successive
    tables = {name: table for name, table in tables.items() if not table.empty}
    tables |= {name: table for name in LISTED_COLUMNS if (table := getattr(result, name)) is not None}
    files |= {folder / f"{name}.csv": csv_text(table) for name, table in tables.items()}
    inputs = [source.path for source in result.sources]
    OutputFolder(folder, "audit", inputs).write(files, edition=_sha256(audit))
    return folder / PAGE_FILE


def redraw(
    result: Result,
    out_dir: str | Path,
    *,
    stored: Path | None = None,
    images: str | Path | None = None,
    gallery: bool = True,
    formats: Collection[str] = (),
    about: PathLike | None = None,
) -> Redrawn:
    """Write the page and the summary, and under `export/` the tables and figures in `formats`.

    Args:
        stored: the file that `result` was read from. Earlier exports from it are kept.
        images: where the audit's images are now.
        gallery: False leaves the pictures of people out.
        about: a description of the model and the data, in place of the audit's own.
    """
    from pi_mmdet.report.gallery.pictures import build_gallery
    from pi_mmdet.report.views.exports import export_files
    from pi_mmdet.report.views.page import page_html

    folder, audit = Path(out_dir), audit_text(result)
    if (folder / AUDIT_FILE).is_file() and audit_text(read_audit(folder / AUDIT_FILE)) != audit:
        raise InputError(
            f"{folder} holds another audit, and this page would be mistaken for its report. Choose another --out."
        )
    output = OutputFolder(folder, "audit", list(filter(None, (stored, about))))
    output.check([PAGE_FILE, SUMMARY_FILE])
    if about is not None:
        facts, sources = read_about(about)
        result = replace(
            result, about=facts, sources=(*(one for one in result.sources if one.role != "about"), *sources)
        )
    if images is not None:
        result = replace(result, settings=replace(result.settings, images=str(images)))
    if not gallery:
        result = replace(result, settings=replace(result.settings, gallery=0))
    pictures = build_gallery(result)
    if pictures is not None and not pictures.pictures and pictures.problems:
        raise InputError(
            f"No picture of the gallery can be drawn. {pictures.problems[0]} "
            "Give --images with the folder that holds the images now, or --no-gallery."
        )
    exports = export_files(result, pictures, folder / EXPORT_FOLDER, formats) if formats else {}
    edition = _sha256(stored.read_bytes() if stored else audit)
    pages = {folder / PAGE_FILE: page_html(result, pictures), folder / SUMMARY_FILE: summary_markdown(result)}
    output.write({**pages, **exports}, edition, keep=_DATA_FILES)
    return Redrawn(folder / PAGE_FILE, list(exports), list(pictures.problems if pictures else ()))


def _sha256(content: str | bytes) -> str:
    return hashlib.sha256(as_bytes(content)).hexdigest()
