"""What `pi_mmdet.audit` returns: a result that can save, load, export and show itself."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pi_mmdet.audit.file import read_audit
from pi_mmdet.audit.folder import write_audit
from pi_mmdet.audit.listed_files import read_listed
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.listed import MISSED
from pi_mmdet.core.option import PathLike
from pi_mmdet.core.result import Result
from pi_mmdet.io.atomic import write_files
from pi_mmdet.io.overwriting import check_file, overwriting
from pi_mmdet.report import notebook_html, terminal_text
from pi_mmdet.report.views import coco


class AuditResult(Result):
    """The result of `pi_mmdet.audit`. `Result` describes its attributes."""

    def save(self, out: PathLike, *, overwrite: bool = False) -> Path:
        """Write `report.html`, `summary.md`, `audit.json` and the CSV files into a folder. Returns the page's path."""
        with overwriting(overwrite):
            return write_audit(self, Path(out))

    @staticmethod
    def load(path: PathLike) -> "AuditResult":
        """Read an `audit.json`, with the tables of people that were written beside it, such as `people.csv`."""
        result = read_audit(Path(path))
        return AuditResult(**vars(result) | read_listed(Path(path).parent, result))

    def export_coco(
        self,
        path: PathLike,
        *rows: pd.DataFrame,
        images: PathLike | None = None,
        image_size: Sequence[int] | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write rows of `people`, `changed`, `false_positives` or `unlabelled` as a COCO file for FiftyOne and CVAT.

        Args:
            rows: any selections from those tables. By default, the people whom the last run missed.
            images: the folder of images, by default the audit's. It gives their paths and sizes.
            image_size: the width and height of the images, where the labels do not give them.
        """
        if not rows:
            if (people := self.people) is None:
                raise InputError("This audit lists no people. Run it again, without people=False and gallery=0.")
            rows = (people[(people["outcome"] == MISSED) & (people["run"] == self.runs[-1])],)
        if images is None and self.settings.images and Path(self.settings.images).is_dir():
            images = self.settings.images
        check_images(images)
        with overwriting(overwrite):
            check_file(path, coco.SIGNATURE, [source.path for source in self.sources])
        folder = None if images is None else Path(images)
        write_files({Path(path): coco.coco_text(rows, folder, image_size, self.settings.synthetic, self.ignore_exif)})
        return Path(path)

    def __repr__(self) -> str:
        return terminal_text(self)

    def _repr_html_(self) -> str:
        return notebook_html(self)


def check_images(images: PathLike | None) -> None:
    if images is not None and not Path(images).is_dir():
        raise InputError(f"--images {images} is not a folder. Give the folder that holds the labelled pictures.")
