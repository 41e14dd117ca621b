"""Writes an audit's folder, and removes an earlier audit's files so that nobody takes them for part of this one."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.listed import LISTED_COLUMNS
from pi_mmdet.core.result import Result
from pi_mmdet.io.atomic import write_files
from pi_mmdet.report.findings import findings_frame
from pi_mmdet.report.listed_files import has_header

AUDIT_FILE = "audit.json"
PAGE_FILE = "report.html"
EXPORT_FOLDER = "export"


@dataclass(frozen=True)
class Redrawn:
    """What `redraw` wrote, and why any image is not in the gallery."""

    page: Path
    exported: list[Path]
    problems: list[str]


def write_audit(result: Result, out_dir: str | Path) -> Path:
    """Write `audit.json`, `results.csv`, `report.html` and the other tables: all, or none.

    `comparisons.csv`, `findings.csv` and `pairs.csv` are written where they have a row.

    Returns:
        The page's path.
    """
    from pi_mmdet.io.spreadsheet import csv_text
    from pi_mmdet.report.audit_file import audit_text
    from pi_mmdet.report.gallery import build_gallery
    from pi_mmdet.report.page import page_html
    from pi_mmdet.report.stale_exports import stale_files

    folder, audit = Path(out_dir), audit_text(result)
    files: dict[Path, str | bytes] = {
        folder / AUDIT_FILE: audit,
        folder / "results.csv": csv_text(result.results),
        folder / PAGE_FILE: page_html(result, build_gallery(result)),
    }
    stale = stale_files(folder / EXPORT_FOLDER, audit)
    tables = {"comparisons": result.comparisons, "findings": findings_frame(result), "pairs": result.pairs}
    for name, table in tables.items():
        path = folder / f"{name}.csv"
        if _has_header_of(table, path):
            stale.append(path)
        elif path.exists() and not table.empty:
            raise InputError(f"{path} was not written by an audit, and would be replaced. Move it, or change --out.")
        if not table.empty:
            files[path] = csv_text(table)
    earlier = folder / AUDIT_FILE
    is_same_audit = earlier.is_file() and earlier.read_bytes() == audit.encode()
    for name, columns in LISTED_COLUMNS.items():
        path, listed = folder / f"{name}.csv", getattr(result, name)
        if listed is not None and path.exists() and not has_header(path, columns):
            raise InputError(f"{path} was not written by an audit, and would be replaced. Move it, or change --out.")
        if listed is not None:
            files[path] = csv_text(listed)
        elif has_header(path, columns) and not is_same_audit:
            stale.append(path)
    _replace(files, stale)
    return folder / PAGE_FILE


def redraw(
    result: Result,
    out_dir: str | Path,
    *,
    stored: bytes | None = None,
    images: str | Path | None = None,
    gallery: bool = True,
    formats: Collection[str] = (),
) -> Redrawn:
    """Write the page alone, and under `export/` the tables and figures in `formats`: md, csv, tex, svg, pdf, png.

    Args:
        stored: the file that `result` was read from. Exports from it are kept, though an earlier release made them.
        images: where the audit's images are now.
        gallery: False leaves the pictures of people out.
    """
    from pi_mmdet.report.audit_file import audit_text, read_audit
    from pi_mmdet.report.exports import export_files
    from pi_mmdet.report.gallery import build_gallery
    from pi_mmdet.report.page import page_html
    from pi_mmdet.report.stale_exports import stale_files, with_list

    folder, audit = Path(out_dir), audit_text(result)
    if (folder / AUDIT_FILE).is_file() and audit_text(read_audit(folder / AUDIT_FILE)) != audit:
        raise InputError(
            f"{folder} holds another audit, and this page would be mistaken for its report. Choose another --out."
        )
    if images is not None:
        result = replace(result, settings=replace(result.settings, images=str(images)))
    if not gallery:
        result = replace(result, settings=replace(result.settings, gallery=0))
    pictures = build_gallery(result)
    if pictures is not None and not pictures.pictures:
        raise InputError(
            f"No picture of the gallery can be drawn. {pictures.problems[0]} "
            "Give --images with the folder that holds the images now, or --no-gallery."
        )
    exports = export_files(result, pictures, folder / EXPORT_FOLDER, formats) if formats else {}
    source = stored or audit
    files = with_list(exports, folder / EXPORT_FOLDER, source) if exports else {}
    _replace(files | {folder / PAGE_FILE: page_html(result, pictures)}, stale_files(folder / EXPORT_FOLDER, source))
    return Redrawn(folder / PAGE_FILE, list(exports), list(pictures.problems if pictures else ()))


def _replace(files: dict[Path, str | bytes], stale: list[Path]) -> None:
    write_files(files)
    for path in stale:
        if path not in files:
            path.unlink(missing_ok=True)


def _has_header_of(table: pd.DataFrame, path: Path) -> bool:
    """A file of that name with another header is the user's."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(1000).strip().split(",") == list(table.columns)
