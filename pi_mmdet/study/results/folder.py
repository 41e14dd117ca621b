"""The files of a study's results, and how they are told from the user's."""

from collections.abc import Iterable
from pathlib import Path

from pi_mmdet.io.outputs import OutputFolder

_SUFFIXES = {"tables": ("md", "csv", "tex"), "figures": ("svg", "pdf", "png", "jpg")}


def output_folder(work_dir: Path) -> OutputFolder:
    return OutputFolder(work_dir, "study")


def check_folder(work_dir: Path, outputs: Iterable[str]) -> None:
    """Refuse a folder before the jobs run, for every file that these outputs may have."""
    names = [f"{part}/{name}.{suffix}" for name in outputs for part in _SUFFIXES for suffix in _SUFFIXES[part]]
    output_folder(work_dir).check(["results.csv", "report.html", *names])
